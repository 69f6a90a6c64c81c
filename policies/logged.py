"""A policy run again on a recording, with its memory carried through."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from policies.controller import Memory
from policies.depth import prepare_depth, sample_depth
from policies.observation import ObservationBuilder, newest_observation
from policies.runtime import Policy
from policies.steps import Intake, Steps, logged_intake, logged_steps, regular_intake, regular_steps, sensors_at
from recorder.errors import MissingChannel
from recorder.session import Depth, Session
from twin.attempts import Attempt
from twin.controller import Decision
from twin.robot import Robot

_TRIAL_STEPS, _SAVED_EVERY = 150, 100
_ALIKE, _ALIKE_MID_RUN = 0.02, 0.1
"""In the action's own units. Two different policies are further apart."""


@dataclass
class LoggedRun:
    """One row per policy step, filled in by `advance`."""

    policy: Policy
    robot: Robot
    steps: Steps
    observation: np.ndarray
    last_action: np.ndarray
    depth: Depth | None
    intake: Intake | None
    drove: bool = False
    """This policy's actions are the logged ones."""
    action: np.ndarray = field(init=False)
    target: np.ndarray = field(init=False)
    estimates: dict[str, np.ndarray] = field(init=False)

    def __post_init__(self) -> None:
        self.action, self.target = np.zeros((len(self.steps), 12), np.float32), np.zeros((len(self.steps), 12))
        self.estimates, self.done = {}, 0
        self._saved: dict[int, Memory | None] = {0: None}
        self._memory_before = lru_cache(16)(self._find_memory)  # Many twins start from the same step.

    @property
    def time(self) -> np.ndarray:
        return self.steps.time

    @property
    def state_time(self) -> np.ndarray:
        return self.steps.state_time

    @property
    def command(self) -> np.ndarray:
        return self.steps.command

    @property
    def depth_index(self) -> np.ndarray:
        """The frame last taken in, or -1 for a blind policy."""
        return self.intake.index if self.intake else np.full(len(self.steps), -1)

    def memory_at(self, time: float) -> Memory | None:
        """The controller's state just before the first step at or after `time`. None is a fresh start."""
        return self._memory_before(min(int(np.searchsorted(self.time, time - 1e-6)), len(self.steps) - 1))

    def _find_memory(self, step: int) -> Memory | None:
        start = max(saved for saved in self._saved if saved <= step)
        memory = self._rerun(self._saved[start], start, step)[1] if step > start else self._saved[start]
        if memory is None:
            return None
        every = self.policy.manifest.depth.every_steps if self.policy.manifest.depth else 1
        coming = np.flatnonzero(self.intake.new[step : step + every]) if self.intake else np.empty(0)
        until = int(coming[0]) if len(coming) else memory.steps_until_depth
        return replace(memory, last_action=self.last_action[step], steps_until_depth=until)

    def last_memory(self) -> Memory | None:
        return self._saved[self.done]

    def advance(self, stop: int) -> "LoggedRun":
        while self.done < min(stop, len(self.steps)):
            start, self.done = self.done, min(self.done + _SAVED_EVERY, stop, len(self.steps))
            decisions, self._saved[self.done] = self._rerun(self._saved[start], start, self.done)
            self._keep(slice(start, self.done), decisions)
        return self

    def actions_from(self, memory: Memory | None, start: int, stop: int) -> np.ndarray:
        return np.concatenate([decision.action for decision in self._rerun(memory, start, stop)[0]])

    def _rerun(self, memory: Memory | None, start: int, stop: int) -> tuple[list[Decision], Memory | None]:
        controller = self.policy.controller(self.robot, 1, memory)
        frames = self._frames(start, stop, fresh=memory is None or memory.frames is None)
        decisions = [controller.decide(self.observation[step, None], frames.get(step)) for step in range(start, stop)]
        return decisions, controller.memory()

    def _frames(self, start: int, stop: int, fresh: bool) -> dict[int, np.ndarray]:
        spec = self.policy.manifest.depth
        if not (spec and self.depth and self.intake):
            return {}
        steps = [step for step in range(start, stop) if self.intake.new[step] or (fresh and step == start)]
        counts, unit = self.depth.read(self.intake.index[steps].tolist()), np.float32(self.depth.metres_per_count)
        prepared = (prepare_depth(spec, sample_depth(spec, image[None]) * unit) for image in counts)
        return dict(zip(steps, prepared, strict=True))

    def _keep(self, rows: slice, decisions: list[Decision]) -> None:
        self.action[rows] = np.concatenate([decision.action for decision in decisions])
        self.target[rows] = np.concatenate([decision.target for decision in decisions])
        for name, first in decisions[0].estimates.items():
            if name not in self.estimates:
                self.estimates[name] = np.zeros((len(self.steps), first.size), np.float32)
            self.estimates[name][rows] = np.concatenate([decision.estimates[name] for decision in decisions])


def replay_logged(policy: Policy, robot: Robot, session: Session, attempt: Attempt) -> LoggedRun:
    """The policy that drove the robot runs on the observations that it logged, faults and all.

    Any other gets them rebuilt from the raw channels, with its last action derived from the target that was sent.
    """
    run, builder = as_logged(policy, robot, session, attempt), ObservationBuilder(policy.manifest, robot.joints)
    lacking = _lacking(builder, session, run.steps)
    if np.isfinite(run.observation).all():
        run.drove = _gives_logged_actions(run, builder, attempt)
        if run.drove or lacking:
            return run.advance(len(run.steps))
    if lacking:
        raise MissingChannel(f"the session has no {lacking}, nor observations of the width that {policy.name} takes")
    guest = _as_guest(policy, robot, session, attempt, run.steps, run.intake)
    guest.drove = guest.steps is run.steps and _gives_logged_actions(guest, builder, attempt)
    named = session.metadata.get("policy_sha256") == policy.sha256 and np.isfinite(run.observation).all()
    return (run if named and not guest.drove else guest).advance(max(len(run.steps), len(guest.steps)))


def _gives_logged_actions(run: LoggedRun, builder: ObservationBuilder, attempt: Attempt) -> bool:
    errors = abs(run.advance(_TRIAL_STEPS).action - logged_action(builder, run.steps))[: run.done].mean(1)
    return bool(np.median(errors[-(run.done // 3) :]) < (_ALIKE if attempt.memory_known else _ALIKE_MID_RUN))


def as_logged(policy: Policy, robot: Robot, session: Session, attempt: Attempt) -> LoggedRun:
    """Not yet advanced: on the log's own steps, frames and, if it has them, observations."""
    builder, steps = ObservationBuilder(policy.manifest, robot.joints), logged_steps(session, attempt)
    last_action = previous_action(builder, steps, logged_action(builder, steps), attempt)
    observation = newest_observation(policy.manifest.observation, steps.observation)
    steps = replace(steps, command=_command(builder, steps.command, observation))
    if observation is None:
        observation = rebuilt_observation(builder, session, steps, last_action)
    intake = None
    if spec := policy.manifest.depth:
        find_intake = regular_intake if steps.depth_frame is None else logged_intake
        intake = find_intake(session.need_depth(), steps, spec.every_steps)
    return LoggedRun(policy, robot, steps, observation, last_action, session.depth, intake)


def _as_guest(
    policy: Policy, robot: Robot, session: Session, attempt: Attempt, steps: Steps, intake: Intake | None
) -> LoggedRun:
    builder, spec = ObservationBuilder(policy.manifest, robot.joints), policy.manifest.depth
    if abs(steps.period_s / policy.period_s - 1) > 0.1:
        regular = regular_steps(session, steps.time[0], steps.time[-1], policy.period_s)
        row = np.searchsorted(steps.time, regular.time + 1e-6) - 1
        steps, intake = replace(regular, command=steps.command[row], action=steps.action[row]), None
    if spec and (intake is None or abs(intake.new.mean() * spec.every_steps - 1) > 0.1):
        intake = regular_intake(session.need_depth(), steps, spec.every_steps)
    sent = builder.action_of(steps.target)
    last_action = previous_action(builder, steps, np.where(np.isfinite(sent), sent, steps.action), attempt)
    observation = rebuilt_observation(builder, session, steps, last_action)
    return LoggedRun(policy, robot, steps, observation, last_action, session.depth, intake)


def logged_action(builder: ObservationBuilder, steps: Steps) -> np.ndarray:
    """Each step's clipped action: the logged one, or else what its target implies."""
    return builder.clip_action(np.where(np.isfinite(steps.action), steps.action, builder.action_of(steps.target)))


def previous_action(builder: ObservationBuilder, steps: Steps, action: np.ndarray, attempt: Attempt) -> np.ndarray:
    first = np.zeros((1, 12)) if attempt.memory_known else np.nan_to_num(builder.action_of(steps.previous_target[:1]))
    return np.vstack([first, action[:-1]])


def rebuilt_observation(builder: ObservationBuilder, session: Session, steps: Steps, last: np.ndarray) -> np.ndarray:
    """NaN in the terms that the session's channels cannot give."""
    return builder.build(sensors_at(session, steps.state_time), steps.command, last, np.arange(len(steps)))


def _lacking(builder: ObservationBuilder, session: Session, steps: Steps) -> str:
    """The channels without which the observations cannot be rebuilt."""
    sources = {
        "angular_velocity": ("imu", "gyro"),
        "gravity": ("imu", "quat_xyzw"),
        "roll_pitch": ("imu", "quat_xyzw"),
        "joint_position": ("joints", "position"),
        "joint_velocity": ("joints", "velocity"),
    }
    absent = {name: ".".join(source) for name, source in sources.items() if not session.has(*source)}
    if np.isnan(steps.command).any():
        absent["command"] = "policy.command or operator.command"
    if np.isnan(logged_action(builder, steps)).any():
        absent["last_action"] = "targets.position"
    return ", ".join(dict.fromkeys(absent[term.name] for term, _ in builder.layout if term.name in absent))


def _command(builder: ObservationBuilder, command: np.ndarray, observation: np.ndarray | None) -> np.ndarray:
    """A log without the command still holds it in its observations."""
    if observation is None or np.isfinite(command).all():
        return command
    command = np.zeros_like(command)
    for term, place in builder.layout:
        if term.name == "command":
            scale, values = builder.scale[place], observation[:, place] - builder.offset[place]
            command[:, term.components or slice(3)] += np.divide(values, scale, 0 * values, where=scale != 0)
    return command

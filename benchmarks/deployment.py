"""A deployment that drives the simulated robot, with hooks at which a fault can be planted."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from analysis.courses import course
from analysis.simulated import along_x, ordinary_robot, simulate_session
from policies.manifest import parse_manifest
from policies.runtime import Policy
from recorder.session import Session
from twin.controller import Decision, Sensors
from twin.robot import Robot
from twin.state import State


class Deployment:
    """A sound one. A fault replaces some of its hooks."""

    def __init__(self, policy: Policy, robot: Robot, seed: int, scratch) -> None:
        self.policy, self.robot, self.scratch, self.rng = policy, robot, scratch, np.random.default_rng(seed)
        self.seed, self.joint, self.onset = seed, int(self.rng.integers(12)), self.rng.uniform(1.2, 1.8)
        self.speed, self.seconds, self.period_s = self.rng.uniform(0.6, 1.0), 0.0, policy.period_s
        self.physics = {"action_delay_s": self.rng.uniform(0.002, 0.012), "payload_kg": self.rng.uniform(0, 2)}
        self.logs_every_target = False
        self.sense: Callable[[Sensors], Sensors] = lambda sensors: sensors
        self.see: Callable[[np.ndarray], np.ndarray] = lambda depth: depth
        self.send: Callable[[np.ndarray], np.ndarray] = lambda target: target
        self.is_due: Callable[[], bool] = lambda: True
        self.mend_log: Callable[[Session], Session] = lambda session: session

    def choose(self, *options):
        return options[self.seed % len(options)]

    def edit(self, change: Callable[[dict], object]) -> None:
        """Deploy with other settings than the manifest's."""
        entries = self.policy.manifest.model_dump(exclude_none=True)
        change(entries)
        self.policy = Policy(parse_manifest(entries, "the deployment"), self.policy.folder)

    @property
    def begun(self) -> bool:
        return self.seconds >= self.onset

    def run(self, seconds: float = 3.5) -> Session:
        self.inner, self.stepped, self.targets = self.policy.controller(self.robot, 1), [], []
        self.kp, self.kd, self.view = self.inner.kp, self.inner.kd, self.inner.view
        self.default_pose, self.depth_every_steps = self.inner.default_pose, self.inner.depth_every_steps
        self.due = True
        scene = course([("step", 0.15 if self.view else 0.02)]).scene
        parameters, depth_hz = ordinary_robot(self.robot, **self.physics), 30 if self.view else None
        session, _ = simulate_session(self.robot, self, scene, parameters, seconds, self._stick, depth_hz, self.seed)
        log, targets = session.channels["policy"], session.channels["targets"]
        self.start = log.time[0]
        sent = np.r_[np.ones(len(targets) - len(log), bool), np.logical_or(self.stepped, self.logs_every_target)]
        logs = {"policy": log.rows(np.array(self.stepped)), "targets": targets.rows(sent)}
        return self.mend_log(replace(session, channels=session.channels | logs))

    def _stick(self, seconds: float, state: State) -> np.ndarray:
        self.seconds, self.attitude = seconds, Rotation.from_quat(state.quat_xyzw)
        weave = 0.6 * np.sin(2 * seconds) * (seconds > 0.3)
        return along_x(self.speed, 0.3)(seconds, state) + np.array([0, 0, weave])

    def steps_until_depth(self) -> int:
        return self.inner.steps_until_depth() if self.due else 1

    def act(self, sensors: Sensors, command: np.ndarray, depth: np.ndarray | None) -> Decision:
        self.stepped.append(self.due)
        if self.due:
            self.sensors = sensors
            self.decision = self.inner.act(self.sense(sensors), command, None if depth is None else self.see(depth))
            self.targets.append(self.decision.target[0])
            self.sent = self.send(self.decision.target)
        # A network with no clip can run away, whereupon the operator stops it.
        self.due = self.is_due() and bool(abs(self.decision.action).max() < 1e3)
        return replace(self.decision, target=self.sent)

    def changed_from_onset(self, session: Session, channel: str, signal: str, change: Callable) -> Session:
        source = session.channels[channel]
        values, late = source[signal].copy(), source.time >= self.start + self.onset_s - 1e-4
        values[late] = change(values[late])
        return replace(
            session, channels=session.channels | {channel: replace(source, signals=source.signals | {signal: values})}
        )

    @property
    def onset_s(self) -> float:
        """When the first faulty step ran, since the policy's start."""
        return np.ceil(self.onset / self.period_s) * self.period_s

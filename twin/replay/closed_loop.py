"""A batch of twins under a policy, in a rebuilt scene, on rendered depth."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from recorder.errors import InputError
from twin.actuator import DelayLine
from twin.controller import Controller, View, sense
from twin.depth import as_d435i
from twin.parameters import Parameters
from twin.replay.operator import Operator
from twin.simulators.interface import Simulator
from twin.state import Reading, State, fallen

_STUCK_S, _PROGRESS_M, _WALK_MS = 2.5, 0.3, 0.4
_NUDGE_MS = 0.02
_JUDGED_EVERY = 4
_LOST_S, _LOADED_N = 0.3, 5.0


class Outcome(IntEnum):
    RUNNING = 0
    CLEARED = 1
    FELL = 2
    STUCK = 3
    LEFT_MAP = 4
    """It stood on ground that nothing had seen, which is neither success nor failure."""


@dataclass(frozen=True)
class Launch:
    time: float
    state: State
    """Of one robot."""
    target: np.ndarray
    """The joint target in force."""
    seconds: float
    lowest_ground: float
    """Of the way ahead. A twin whose base sinks below it is in a pit."""
    goal_xy: np.ndarray | None = None
    """Twins have cleared the obstacle once they pass the line through this point."""


@dataclass(frozen=True)
class Rollout:
    """Arrays are [count, steps, ...], with a row for the state that each policy step read."""

    time: np.ndarray
    reading: Reading
    estimates: dict[str, np.ndarray]
    observation: np.ndarray
    outcome: np.ndarray
    steps: np.ndarray
    """How many rows came before each twin's outcome. Its later rows mean nothing."""
    route_time: np.ndarray
    """How far along the route each twin got, on the recording's clock."""

    def cleared(self) -> np.ndarray:
        """For each twin that stayed on the map: whether it cleared the obstacle or, with no goal, kept going."""
        return self.outcome[self.outcome != Outcome.LEFT_MAP] <= Outcome.CLEARED

    def success(self) -> float | None:
        return float(self.cleared().mean()) if len(self.cleared()) else None


class _Camera:
    """Exposes each twin's frame its own `depth_age_s` before the policy takes it in."""

    def __init__(self, simulator: Simulator, controller: Controller, view: View, parameters: Parameters) -> None:
        self.simulator, self.controller, self.view, self.parameters = simulator, controller, view, parameters
        lags = np.round(parameters["depth_age_s"][:, 0] / controller.period_s).astype(int)
        self.twins_by_lag = {int(lag): lags == lag for lag in np.unique(lags)}
        self.first = simulator.depth(view)
        self.waiting: dict[int, np.ndarray] = {}

    def frame(self, step: int, rng: np.random.Generator) -> np.ndarray | None:
        until = self.controller.steps_until_depth()
        if due := [lag for lag in self.twins_by_lag if lag % self.controller.depth_every_steps == until]:
            images = self.simulator.depth(self.view)
            for lag in due:
                twins = self.twins_by_lag[lag]
                self.waiting.setdefault(step + lag, self.first.copy())[twins] = images[twins]
        return None if until else as_d435i(self.waiting.pop(step, self.first), self.parameters, rng)


class _Judge:
    def __init__(self, launch: Launch, count: int, period_s: float, known: Callable[[np.ndarray], np.ndarray]) -> None:
        self.launch, self.period_s, self.known = launch, period_s, known
        self.outcome, self.running = np.zeros(count, int), np.ones(count, bool)
        self.last_gain = np.tile(launch.state.position[:2], (count, 1))
        self.stalled_s, self.lost_s = np.zeros(count), np.zeros(count)

    def see(self, reading: Reading, feet: np.ndarray, command: np.ndarray) -> None:
        xy = reading.position[:, :2]
        gained = np.linalg.norm(xy - self.last_gain, axis=1) > _PROGRESS_M
        self.last_gain[gained] = xy[gained]
        ordered = np.linalg.norm(command[:, :2], axis=1)
        self.stalled_s = np.where(gained, 0, self.stalled_s + self.period_s * np.minimum(ordered / _WALK_MS, 1))
        loaded = np.linalg.norm(reading.foot_force, axis=-1) > _LOADED_N
        on_known = (loaded & self.known(feet[..., :2])).any(1)
        self.lost_s = np.where(on_known, 0, self.lost_s + self.period_s * loaded.any(1))
        verdicts = {
            Outcome.FELL: fallen(reading, self.launch.lowest_ground),
            Outcome.CLEARED: self._past_goal(xy),
            Outcome.LEFT_MAP: self.lost_s > _LOST_S,
            Outcome.STUCK: self.stalled_s > _STUCK_S,
        }
        for outcome, met in verdicts.items():
            self.outcome[self.running & met] = outcome
            self.running &= ~met

    def _past_goal(self, xy: np.ndarray) -> np.ndarray:
        goal = self.launch.goal_xy
        return np.zeros(len(xy), bool) if goal is None else (xy - goal) @ (goal - self.launch.state.position[:2]) > 0


def _set_down(simulator: Simulator, state: State) -> State:
    """Lift a measured state clear of the rebuilt ground, which may differ from the real one by millimetres."""
    feet = state.feet(simulator.robot)
    sunk = simulator.scene.ground_below(feet) - feet[:, 2] + simulator.robot.foot_radius
    lift = np.max(sunk, where=sunk < 0.05, initial=0)
    return replace(state, position=state.position + np.array([0, 0, lift]))


def run_twins(
    simulator: Simulator,
    controller: Controller,
    parameters: Parameters,
    launch: Launch,
    operator: Operator,
    known: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
    recorded_depth: Callable[[float], np.ndarray] | None = None,
) -> Rollout:
    """Run until every twin has an outcome or the time is up.

    `known` says which points of the ground were seen. `recorded_depth` gives the real frame for a moment of the
    recording, in place of rendered ones.
    """
    count, period = simulator.count, controller.period_s
    simulator.configure(parameters, controller.kp, controller.kd)
    start = State.stack([_set_down(simulator, launch.state)] * count)
    # No start is known exactly, and without a nudge twins with equal parameters would be one twin.
    simulator.reset(replace(start, velocity=start.velocity + rng.normal(0, _NUDGE_MS, (count, 3)) * [1, 1, 0]))
    delay = DelayLine(np.tile(launch.target, (count, 1)), parameters["action_delay_s"], simulator.dt, period)
    # One physics step, since a simulator knows forces only once it has moved.
    reading = simulator.advance(np.tile(launch.target, (count, 1, 1)))
    camera = controller.view and not recorded_depth and _Camera(simulator, controller, controller.view, parameters)
    judge, readings, decisions = _Judge(launch, count, _JUDGED_EVERY * period, known), [], []
    steps, route_time = np.zeros(count, int), operator.clock.copy()
    for step in range(max(1, round(launch.seconds / period))):
        depth = camera.frame(step, rng) if camera else None
        if recorded_depth and controller.view and controller.steps_until_depth() == 0:
            depth = np.array([recorded_depth(time) for time in operator.clock])
        command = operator.command(reading, period)
        readings.append(reading)
        decisions.append(controller.act(sense(reading, parameters, rng), command, depth))
        steps += judge.running
        np.copyto(route_time, operator.clock, where=judge.running)
        if step % _JUDGED_EVERY == 0:
            judge.see(reading, reading.feet(simulator.robot), command)
            if not judge.running.any():
                break
        if not np.isfinite(decisions[-1].target).all():
            raise InputError(f"The policy gave a twin an action that is not a number, {step} steps after its start.")
        reading = simulator.advance(delay.send(decisions[-1].target), judge.running)
    if launch.goal_xy is not None:
        judge.outcome[judge.running] = Outcome.STUCK
    return Rollout(
        time=launch.time + period * np.arange(len(readings)),
        reading=Reading.stack(readings, 1),
        estimates={name: np.stack([d.estimates[name] for d in decisions], 1) for name in decisions[0].estimates},
        observation=np.stack([decision.observation for decision in decisions], 1),
        outcome=judge.outcome,
        steps=steps,
        route_time=route_time,
    )

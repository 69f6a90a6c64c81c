"""The perception gap: how much worse the policy estimates in the field than on rendered depth of the same motion.

The policy reruns along the measured path, so the only thing that differs from the field is what its sensors give it.
"""

from dataclasses import dataclass, replace

import numpy as np

from analysis.comparison import UNITS, Beliefs
from analysis.ensembles import Robots
from analysis.findings import Finding
from analysis.labels import SIGNALS
from analysis.measured import Measured
from policies.logged import LoggedRun
from policies.runtime import Policy
from twin.controller import sense
from twin.depth import as_d435i, render
from twin.parameters import TABLE, Parameters, stack
from twin.state import State

_WINDOW_S, _SHORTEST_S = 15.0, 2.0
_NOTABLE = 1.3
"""The field's error over the rendered one, above which there is something to explain."""
_TRIALS = {
    "camera_subpixel_noise_px": (0.25, 0.5, 1.0, 2.0),
    "camera_hole_share": (0.05, 0.1, 0.2, 0.4),
    "depth_age_s": (0.04, 0.08, 0.16),
    "camera_rpy_deg": ((0, -4, 0), (0, 4, 0)),
    "gyro_noise_rads": (0.1, 0.3),
    "joint_velocity_noise_rads": (0.7, 2.0),
}
"""Added to the fitted values, one at a time."""
_REFINEMENTS = (0.7, 0.85, 1.0, 1.2, 1.4)
"""Of the best trial, whose neighbours are a factor of two away."""


@dataclass(frozen=True)
class Perception:
    metrics: dict[str, float]
    findings: list[Finding]
    reproduces: Parameters
    """Values beyond the measured ones that give the twin the field's errors, if it takes any."""


@dataclass(frozen=True)
class Rerun:
    """A stretch of a logged run, to be seen again through other sensors."""

    measured: Measured
    policy: Policy
    run: LoggedRun
    field: Beliefs
    steps: slice
    seed: int

    @classmethod
    def hardest(cls, measured: Measured, policy: Policy, run: LoggedRun, field: Beliefs, seed: int) -> "Rerun":
        """The stretch over which the base rises and falls most."""
        length = min(len(run.time), round(_WINDOW_S / policy.period_s))
        climb = np.cumsum(np.abs(np.diff(measured.motion.at(run.state_time).position[:, 2], prepend=np.nan))[1:])
        climb = np.concatenate([[0], climb])
        first = int(np.argmax(climb[length - 1 :] - climb[: len(climb) - length + 1]))
        return cls(measured, policy, run, field, slice(first, first + length), seed)

    def field_errors(self) -> dict[str, float]:
        return self._rmse({name: values[self.steps] for name, values in self.field.estimated.items()})

    def errors(self, robots: list[Parameters]) -> list[dict[str, float]]:
        robot, motion, run, count = self.measured.robot, self.measured.motion, self.run, len(robots)
        time, parameters, rng = run.state_time[self.steps], stack(robots), np.random.default_rng(self.seed)
        scene, states = self.measured.terrain.scene(time[0], time[-1] + 3), State.stack([motion.at(time)] * count, 1)
        controller = self.policy.controller(robot, count, run.memory_at(run.time[self.steps][0]))
        decisions = []
        for step, (command, target) in enumerate(zip(run.command[self.steps], run.target[self.steps], strict=True)):
            depth, view = None, controller.view
            if view and controller.steps_until_depth() == 0:
                exposed = motion.at(time[step] - parameters["depth_age_s"][:, 0])
                depth = as_d435i(render(robot, scene, exposed, parameters, view.shape, view.aspect), parameters, rng)
            decisions.append(controller.act(sense(states[step], parameters, rng), np.tile(command, (count, 1)), depth))
            controller.remember_target(np.tile(target, (count, 1)))
        believed = {name: np.stack([d.estimates[name] for d in decisions], 1) for name in decisions[0].estimates}
        return [self._rmse({name.removeprefix("foot_"): v[n] for name, v in believed.items()}) for n in range(count)]

    def _rmse(self, estimated: dict[str, np.ndarray]) -> dict[str, float]:
        reference = {name: values[self.steps] for name, values in self.field.reference.items() if name in SIGNALS}
        errors = replace(self.field, estimated=estimated, reference=reference).rmse()
        return {name: error for name, error in errors.items() if error > 0}


def perception_gap(rerun: Rerun, robots: Robots, search: bool = True) -> Perception:
    """With `search`, other sensors are tried where the measured ones leave much of the gap."""
    field = rerun.field_errors()
    if not field or np.ptp(rerun.run.time[rerun.steps]) < _SHORTEST_S:
        return Perception({}, [], {})

    def excess(errors: dict[str, float]) -> np.ndarray:
        return np.log([field[name] / errors[name] for name in field])

    def best_of(trials: list[tuple[str, np.ndarray]]) -> tuple[str, np.ndarray, dict[str, float]]:
        errors = rerun.errors([robots.fitted | {name: robots.fitted[name] + step} for name, step in trials])
        best = int(np.argmin([np.linalg.norm(excess(one)) for one in errors]))
        return *trials[best], errors[best]

    trained, fitted = rerun.errors([robots.nominal, robots.fitted])
    closest, reproduces = fitted, {}
    if search and excess(fitted).max() > np.log(_NOTABLE):
        name, step, _ = best_of([(name, np.array(step)) for name, steps in _TRIALS.items() for step in steps])
        name, step, errors = best_of([(name, share * step) for share in _REFINEMENTS])
        if np.linalg.norm(excess(errors)) < np.linalg.norm(excess(fitted)) / 2:
            closest, reproduces = errors, {name: robots.fitted[name] + step}
    metrics = {}
    for name in field:
        metrics[f"perception_gap_{name}{UNITS[name]}"] = field[name] - trained[name]
        metrics[f"perception_gap_left_{name}{UNITS[name]}"] = field[name] - closest[name]
    worst = list(field)[int(excess(trained).argmax())]
    notable = field[worst] > _NOTABLE * trained[worst]
    findings = [_finding(worst, field[worst], trained[worst], closest[worst], reproduces)] if notable else []
    return Perception(metrics, findings, reproduces)


def _finding(signal: str, field: float, trained: float, closest: float, reproduces: Parameters) -> Finding:
    unit = "m/s" if signal == "velocity" else "m"
    extra = "".join(f" and {name} = {np.round(v, 3).tolist()} {TABLE[name].unit}" for name, v in reproduces.items())
    message = (
        f"The policy's {SIGNALS[signal][0].lower()} error is {field:.3f} {unit} in the field, and {trained:.3f} {unit} "
        f"on the same motion with the sensors it was trained on. With the measured sensors{extra.rstrip()} it is "
        f"{closest:.3f} {unit}."
    )
    explained = field - closest < (field - trained) / 2
    fix = "Train with the proposed sensor ranges." if explained else "Compare the policy's depth input with the twin's."
    return Finding(code="perception_gap", severity="warning", message=message, fix=fix)

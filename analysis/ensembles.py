"""Ensembles of twins at an obstacle: how often they clear it, and which single change mends a failure."""

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np

from analysis.results import Cause, ObstacleResult
from analysis.tuning.proposal import find_gaps
from analysis.twins import Twins
from recorder.session import Depth
from twin.parameters import TABLE, Z90, Estimate, Parameters, batch
from twin.ranges import Ranges, sample

_MEMBERS, _LEADERS = 8, 3
_CHANGES = {
    "action_delay_s": ("No action delay", ["action_delay_s"]),
    "no_load_speed_rads": (
        "Motors that keep their torque as in training",
        ["no_load_speed_rads", "stall_torque_factor"],
    ),
    "motor_strength": ("Nominal motor strength and gains", ["motor_strength", "kp_factor", "kd_factor"]),
    "joint_friction_nm": ("Nominal joints", ["joint_friction_nm", "joint_damping_nms", "armature_kgm2"]),
    "payload_kg": ("Nominal mass and centre of mass", ["payload_kg", "torso_com_shift_m"]),
    "friction": ("Nominal ground friction", ["friction"]),
    "camera_rpy_deg": (
        "The nominal camera mount",
        ["camera_rpy_deg", "camera_position_m", "camera_horizontal_fov_deg"],
    ),
    "camera_subpixel_noise_px": (
        "Depth as clean and fresh as in training",
        ["camera_subpixel_noise_px", "camera_hole_share", "camera_min_range_m", "depth_age_s"],
    ),
    "recorded_depth": ("The recorded depth frames", []),
}
"""Each change's words, and the parameters that go back to their trained values with it."""


@dataclass(frozen=True)
class Robots:
    """The robot that the policy was trained on, and the one that the recording shows."""

    nominal: Parameters
    trained_ranges: Ranges
    fitted: Parameters
    estimates: dict[str, Estimate]

    def as_trained(self, count: int, rng: np.random.Generator) -> Parameters:
        return sample(self.trained_ranges, self.nominal, count, rng)

    def as_fitted(self, count: int, rng: np.random.Generator) -> Parameters:
        """Spread over the bounded intervals."""
        drawn = batch(self.fitted, count)
        for name in sorted(self.estimates.keys() & TABLE.keys()):
            estimate = self.estimates[name]
            std = np.nan_to_num((estimate.high - estimate.low) / (2 * Z90), posinf=0)
            spread = np.clip(rng.standard_normal((count, len(std))), -Z90, Z90) * std
            drawn[name] = np.maximum(drawn[name] + spread, TABLE[name].least)
        return drawn


def with_success(twins: Twins, robots: Robots, obstacle: ObstacleResult) -> ObstacleResult:
    rng = np.random.default_rng(twins.seed)
    trained, _ = twins.as_trained().attempt(obstacle, robots.as_trained(_MEMBERS, rng))
    fitted, _ = twins.attempt(obstacle, robots.as_fitted(_MEMBERS, rng))
    return obstacle.model_copy(update={"success_as_trained": trained.success(), "success_as_fitted": fitted.success()})


def rank_causes(
    twins: Twins, robots: Robots, obstacle: ObstacleResult, depth: Depth | None, pool: Executor
) -> list[Cause]:
    """Every change starts from the same fitted ensemble. The leaders get more twins, and a tie goes to the change
    that undoes the larger gap to training."""
    restored, sees = robots.nominal | {"action_delay_s": np.zeros(1)}, twins.policy.manifest.depth is not None
    changes = [
        change
        for change, (_, names) in _CHANGES.items()
        if (sees or not change.startswith("camera"))
        and (any((robots.fitted[name] != restored[name]).any() for name in names) if names else sees and depth)
    ]

    def trial(change: str, count: int) -> np.ndarray:
        names, changed = _CHANGES[change][1], batch(restored, count)
        parameters = robots.as_fitted(count, np.random.default_rng([twins.seed, count]))
        rollout, _ = twins.attempt(obstacle, parameters | {n: changed[n] for n in names}, None if names else depth)
        return rollout.cleared()

    gaps = {gap.name: gap.size for gap in find_gaps(robots.estimates, robots.trained_ranges, robots.nominal)}

    def standing(change: str) -> tuple[float, float]:
        return -trials[change].mean(), -max((gaps.get(name, 0) for name in _CHANGES[change][1]), default=0)

    trials = dict(zip(changes, pool.map(partial(trial, count=_MEMBERS), changes), strict=True))
    ranked = sorted((change for change in changes if len(trials[change])), key=standing)
    leaders = ranked[:_LEADERS]
    for change, more in zip(leaders, pool.map(partial(trial, count=2 * _MEMBERS), leaders), strict=True):
        trials[change] = np.append(trials[change], more)
    return [Cause(change=c, description=_CHANGES[c][0], success=trials[c].mean()) for c in sorted(ranked, key=standing)]

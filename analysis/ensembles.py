"""Ensembles of twins at an obstacle: how often they clear it, and which single change mends a failure."""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from analysis.results import Cause, ObstacleResult
from analysis.twins import Twins
from recorder.session import Depth
from twin.parameters import TABLE, Z90, Estimate, Parameters, batch, stack
from twin.ranges import Ranges, sample

_MEMBERS = 8
_CHANGES = {
    "no_load_speed_rads": ("Motors that keep the torque they had in training", ["stall_torque_factor"]),
    "action_delay_s": ("No action delay", []),
    "motor_strength": ("Nominal motor strength and gains", ["kp_factor", "kd_factor"]),
    "joint_friction_nm": ("Nominal joint friction, damping and armature", ["joint_damping_nms", "armature_kgm2"]),
    "payload_kg": ("Nominal mass and centre of mass", ["torso_com_shift_m"]),
    "friction": ("Nominal ground friction", []),
    "camera_rpy_deg": ("The nominal camera mount", ["camera_position_m", "camera_horizontal_fov_deg"]),
    "camera_subpixel_noise_px": (
        "Depth as clean and fresh as in training",
        ["camera_hole_share", "camera_min_range_m", "depth_age_s"],
    ),
}
"""By its leading parameter: a change, and the other parameters that go back to their trained values with it."""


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
    rollout, _ = twins.attempt(obstacle, stack([robots.as_trained(_MEMBERS, rng), robots.as_fitted(_MEMBERS, rng)]))
    shares = rollout.success(slice(_MEMBERS)), rollout.success(slice(_MEMBERS, None))
    return obstacle.model_copy(update={"success_as_trained": shares[0], "success_as_fitted": shares[1]})


def rank_causes(
    twins: Twins, robots: Robots, obstacle: ObstacleResult, depth: Depth | None, pool: Executor
) -> list[Cause]:
    """Every change starts from the same fitted ensemble."""
    fitted = robots.as_fitted(_MEMBERS, np.random.default_rng(twins.seed))
    restored = batch(robots.nominal | {"action_delay_s": np.zeros(1)}, _MEMBERS)
    sees = twins.policy.manifest.depth is not None
    trials = {
        (change, words): pool.submit(twins.attempt, obstacle, fitted | {n: restored[n] for n in (change, *others)})
        for change, (words, others) in _CHANGES.items()
        if (sees or not change.startswith("camera"))
        and any((robots.fitted[name] != restored[name]).any() for name in (change, *others))
    }
    if sees and depth:
        trials["recorded_depth", "The recorded depth frames"] = pool.submit(twins.attempt, obstacle, fitted, depth)
    shares = {key: trial.result()[0].success() for key, trial in trials.items()}
    causes = [Cause(change=key[0], description=key[1], success=s) for key, s in shares.items() if s is not None]
    return sorted(causes, key=lambda cause: -cause.success)

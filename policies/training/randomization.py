"""The ranges to train on, and drawing robots from them."""

import numpy as np

from recorder.errors import InputError
from twin.actuator import MAX_DELAY_S
from twin.parameters import Parameters
from twin.ranges import Ranges, parse_ranges, sample
from twin.robot import Robot

MAX_DEPTH_AGE_S = 0.5
_ALIKE_SHARE, _ALIKE_SPREAD = 0.7, 0.3
_UNFAMILIAR_SHARE, _NOTABLE_GAIN = 0.6, 0.25
"""Of the robots; and of a range, below which its gain is only a margin."""


def default_ranges(robot: Robot, nominal: Parameters) -> Ranges:
    entries = {
        "payload_kg": [-0.5, 3],
        "torso_com_shift_m": [[-0.05, 0.05], [-0.025, 0.025], [-0.025, 0.025]],
        "friction": [0.4, 1.25],
        "kp_factor": [0.85, 1.15],
        "kd_factor": [0.8, 1.2],
        "motor_strength": [0.8, 1.15],
        "armature_kgm2": [[0.004, 0.016], [0.004, 0.016], [0.008, 0.03]],
        "joint_friction_nm": [[0, 0.4], [0, 0.4], [0, 0.6]],
        "joint_damping_nms": [0, 0.08],
        "no_load_speed_rads": np.outer(robot.speed_limit, [1.15, 1.6]).round(1),
        "stall_torque_factor": [1.5, 3],
        "action_delay_s": [0, 0.025],
        "initial_joint_factor": [0.8, 1.3],
        "encoder_offset_rad": [-0.02, 0.02],
        "gyro_bias_rads": [-0.02, 0.02],
        "gyro_noise_rads": [0, 0.08],
        "attitude_noise_rad": [0, 0.02],
        "joint_position_noise_rad": [0, 0.005],
        "joint_velocity_noise_rads": [0, 0.5],
        "camera_position_m": _about(nominal["camera_position_m"], 0.02),
        "camera_rpy_deg": _about(nominal["camera_rpy_deg"], np.array([2, 3.5, 2])),
        "camera_horizontal_fov_deg": (nominal["camera_horizontal_fov_deg"] + [-2, 5]).tolist(),
        "camera_subpixel_noise_px": [0.02, 0.25],
        "camera_hole_share": [0, 0.06],
        "camera_min_range_m": [0.08, 0.2],
        "depth_age_s": [0.02, 0.1],
    }
    return parse_ranges(entries, "The default ranges")


def paper_ranges(nominal: Parameters) -> Ranges:
    """Table II. It has no armature, without which so light a shank is unstable at this time step."""
    entries = {
        "payload_kg": [-1, 2],
        "torso_com_shift_m": [-0.05, 0.05],
        "friction": [0.2, 1.2],
        "kp_factor": [0.9, 1.1],
        "kd_factor": [0.9, 1.1],
        "motor_strength": [0.9, 1.1],
        "armature_kgm2": [0.01, 0.01],
        "action_delay_s": [0, 0.015],
        "initial_joint_factor": [0.5, 1.5],
        "camera_position_m": _about(nominal["camera_position_m"], 0.01),
        "camera_rpy_deg": _about(nominal["camera_rpy_deg"], np.array([0, 1, 0])),
        "camera_horizontal_fov_deg": [86, 88],
    }
    return parse_ranges(entries, "The paper's ranges")


def _about(centre: np.ndarray, half: float | np.ndarray) -> np.ndarray:
    return np.stack([centre - half, centre + half], -1).round(5)


def check_ranges(ranges: Ranges) -> None:
    for name, limit in (("action_delay_s", MAX_DELAY_S), ("depth_age_s", MAX_DEPTH_AGE_S)):
        if name in ranges and ranges[name].max() > limit:
            raise InputError(f"{name} reaches {ranges[name].max():g} s, but at most {limit:g} s can be simulated.")


def draw_robots(ranges: Ranges, nominal: Parameters, count: int, rng: np.random.Generator) -> Parameters:
    """Most robots' twelve drives are alike. Drawn apart, they would average out, and no robot would be weak."""
    robots, alike = sample(ranges, nominal, count, rng), rng.random((count, 1)) < _ALIKE_SHARE
    for name, pairs in ranges.items():
        if robots[name].shape[1] == 12 and name != "encoder_offset_rad":
            common = pairs[:, 0] + rng.random((count, 1)) * (pairs[:, 1] - pairs[:, 0])
            near = common + _ALIKE_SPREAD * (robots[name] - pairs.mean(1))
            robots[name] = np.where(alike, near.clip(*pairs.T), robots[name])
    return robots


def favour_unfamiliar(robots: Parameters, ranges: Ranges, familiar: Ranges, rng: np.random.Generator) -> None:
    """Move most robots into the parts that the ranges have gained. The field robot is in all of those at once."""
    count = len(robots["payload_kg"])
    moved = rng.random((count, 1)) < _UNFAMILIAR_SHARE
    for name in (name for name in ranges if name in familiar):
        low, high = ranges[name].T
        known_low, known_high = familiar[name].T.clip(low, high)
        below, gained = known_low - low, known_low - low + high - known_high
        along = gained * rng.random((count, 1))
        unfamiliar = np.where(along < below, low + along, known_high + along - below)
        robots[name] = np.where(moved & (gained > _NOTABLE_GAIN * (high - low)), unfamiliar, robots[name])

"""Measured foot clearance."""

import numpy as np

from twin.motion.trajectory import Motion
from twin.robot import Robot
from twin.scan import foot_clearance
from twin.terrain.maps import Terrain

_TIMING_STD_S = 0.0001
"""Of a joint reading, which counts when a foot moves fast."""


def measure_clearance(terrain: Terrain, motion: Motion, robot: Robot) -> tuple[np.ndarray, np.ndarray]:
    """Clearance and its standard deviation, [n, 4]; NaN over unknown ground and where the motion is unknown."""
    feet = motion.state.feet(robot)
    ground, std = terrain.height(feet[..., :2], motion.time)
    ground[np.isnan(motion.velocity_std).any(1)] = np.nan
    clearance = foot_clearance(feet, ground, robot.foot_radius)
    # A foot well inside the map's ground is in truth just beside a riser, or under an overhang.
    clearance[clearance < -robot.foot_radius] = np.nan
    timing = _TIMING_STD_S * np.gradient(feet[..., 2], motion.time, axis=0)
    return clearance, np.where(np.isnan(clearance), np.nan, np.hypot(std, timing))

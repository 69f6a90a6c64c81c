"""Measured foot clearance."""

import numpy as np

from twin.motion.trajectory import Motion
from twin.robot import Robot
from twin.scan import foot_clearance
from twin.terrain.maps import Terrain

_FOOT_STD_M = 0.0005
"""Of a foot's height, beyond what it shares with the map."""


def measure_clearance(terrain: Terrain, motion: Motion, robot: Robot) -> tuple[np.ndarray, np.ndarray]:
    """Clearance and its standard deviation, [n, 4]; NaN over unknown ground and where the motion is unknown."""
    feet = motion.state.feet(robot)
    ground, std = terrain.height(feet[..., :2], motion.time)
    ground[np.isnan(motion.velocity_std).any(1)] = np.nan
    clearance = foot_clearance(feet, ground, robot.foot_radius)
    # A foot well inside the map's ground is in truth just beside a riser, or under an overhang.
    clearance[clearance < -robot.foot_radius] = np.nan
    return clearance, np.where(np.isnan(clearance), np.nan, np.hypot(std, _FOOT_STD_M))

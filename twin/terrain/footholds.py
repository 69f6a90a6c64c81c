"""Where the feet stood, and the ground that they vouch for."""

from dataclasses import dataclass

import numpy as np

from twin.motion.trajectory import Motion
from twin.robot import Robot

STD_M = 0.002
"""Of a sole's height, from the leg's kinematics and the foot's give."""
_LEAST_STANCE_S = 0.04
_LONGEST_STANCE_S = 1.0
"""A longer one is cut up, so that every stretch of the session has its own footholds."""
_LONGEST_STRIDE_M = 0.6
_STRIDE_MISMATCH_M = 0.008


@dataclass(frozen=True)
class Footholds:
    """In order of time."""

    time: np.ndarray
    leg: np.ndarray
    sole: np.ndarray
    """[n, 3]: the foot's lowest point in mid-stance."""

    def __len__(self) -> int:
        return len(self.time)

    def between(self, start: float, end: float) -> "Footholds":
        rows = (self.time >= start) & (self.time <= end)
        return Footholds(self.time[rows], self.leg[rows], self.sole[rows])

    def strides(self) -> np.ndarray:
        """[n, 2, 3]: the ends of each stride over even ground: level, or on the slope of a neighbouring stride."""
        even = []
        for leg in range(4):
            soles = self.sole[self.leg == leg]
            steps = np.diff(soles, axis=0)
            length, rise = np.linalg.norm(steps[:, :2], axis=1), steps[:, 2]
            slope = np.concatenate([[0], rise / np.maximum(length, 0.05), [0]])
            expected = length * np.array([np.zeros_like(rise), slope[:-2], slope[2:]])[:, : len(rise)]
            fits = (np.abs(expected - rise) < _STRIDE_MISMATCH_M) & (np.abs(expected) <= 0.25 * length)
            even.append(np.stack([soles[:-1], soles[1:]], 1)[fits.any(0) & (length < _LONGEST_STRIDE_M)])
        return np.concatenate(even)


def find_footholds(motion: Motion, robot: Robot) -> Footholds:
    upright = motion.state.world_from_base[:, 2, 2] > 0.2
    firm = motion.contact & ~motion.slipping & (upright & np.isfinite(motion.velocity_std).all(1))[:, None]
    piece = (motion.time - motion.time[0]) // _LONGEST_STANCE_S
    rows, legs = [], []
    for leg in range(4):
        first = np.flatnonzero(np.diff(firm[:, leg], prepend=False) | (np.diff(piece, prepend=-1) > 0))
        last = np.append(first[1:], len(piece)) - 1
        stood = firm[first, leg] & (motion.time[last] - motion.time[first] >= _LEAST_STANCE_S)
        rows.append((first + last)[stood] // 2)
        legs.append(np.full(stood.sum(), leg))
    order = np.argsort(np.concatenate(rows), kind="stable")
    row, leg_of = np.concatenate(rows)[order], np.concatenate(legs)[order]
    centre = motion.state[row].feet(robot)[np.arange(len(row)), leg_of] if len(row) else np.empty((0, 3))
    return Footholds(motion.time[row], leg_of, centre - [0, 0, robot.foot_radius])

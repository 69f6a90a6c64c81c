"""Where the feet stood, and the ground that they vouch for."""

from dataclasses import dataclass

import numpy as np

from twin.motion.stances import find_stances, throughout
from twin.motion.trajectory import Motion
from twin.robot import Robot

STD_M = 0.002
"""Of a sole's height, from the leg's kinematics and the foot's give."""
_FASTEST_MS = 0.35
_LONGEST_STANCE_S = 1.0
"""A longer one is cut up, so that every stretch of the session has its own footholds."""
_LONGEST_STRIDE_M = 0.6
_STRIDE_MISMATCH_M = 0.008
_AROUND_M, _LEAST_AROUND = 0.55, 6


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

    def strides(self) -> tuple[np.ndarray, np.ndarray]:
        """The strides over even ground, which is level or one plane with the footholds around: their ends, [n, 2, 3],
        and how far each misses being even."""
        order = np.argsort(self.leg, kind="stable")
        pairs = np.column_stack([order[:-1], order[1:]])[np.diff(self.leg[order]) == 0]
        ends = self.sole[pairs]
        step = ends[:, 1] - ends[:, 0]
        rows = pairs.sum(1)[:, None] // 2 + np.arange(-8, 9)
        around = self.sole[np.clip(rows, 0, max(len(self) - 1, 0))] - ends.mean(1)[:, None]
        near = (rows >= 0) & (rows < len(self)) & (np.linalg.norm(around, axis=-1) < _AROUND_M)
        spread = np.linalg.eigvalsh((around * near[..., None]).swapaxes(1, 2) @ around)
        off_plane = np.where(near.sum(1) >= _LEAST_AROUND, np.sqrt(np.abs(spread[:, 0])), np.inf)
        miss = np.minimum(np.abs(step[:, 2]), off_plane)
        even = (miss < _STRIDE_MISMATCH_M) & (np.linalg.norm(step, axis=1) < _LONGEST_STRIDE_M)
        return ends[even], miss[even]


def find_footholds(motion: Motion, robot: Robot) -> Footholds:
    feet = motion.state.feet(robot)
    speed = np.linalg.norm(np.gradient(feet, motion.time, axis=0), axis=-1)
    usable = (motion.state.world_from_base[:, 2, 2] > 0.2) & np.isfinite(motion.velocity_std).all(1)
    firm = motion.contact & ~motion.slipping & (speed < _FASTEST_MS) & usable[:, None]
    uncut = np.diff((motion.time - motion.time[0]) // _LONGEST_STANCE_S) == 0
    stances = find_stances(throughout(firm) & uncut[:, None], motion.time)
    rows = np.linspace(stances.first, stances.last, 7)[1:-1].astype(int)
    sole = np.median(feet[rows, stances.leg], 0) - [0, 0, robot.foot_radius]
    return Footholds(motion.time[stances.middle], stances.leg, sole)

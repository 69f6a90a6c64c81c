"""Forward kinematics of four three-joint legs, in the base frame, for any batch of joint angles."""

from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np


class Legs(NamedTuple):
    """Shapes follow the batch's own, then the leg."""

    foot: np.ndarray
    """[4, 3], the centre of each foot's sphere."""
    anchor: np.ndarray
    """[4, joint, 3]"""
    axis: np.ndarray
    """[4, joint, 3]"""
    shank_turn: np.ndarray
    """[4, 3, 3], each shank's rotation away from the pose with all joints at zero."""

    @property
    def jacobian(self) -> np.ndarray:
        """[4, 3, joint], the foot's velocity per unit of joint rate."""
        return np.cross(self.axis, self.foot[..., None, :] - self.anchor).swapaxes(-1, -2)


@dataclass(frozen=True)
class Kinematics:
    """Joint anchors, joint axes and feet as they lie with all joints at zero."""

    anchor: np.ndarray
    axis: np.ndarray
    foot: np.ndarray

    def legs(self, joint_position: np.ndarray) -> Legs:
        angles = np.array(joint_position, float, order="C").reshape(-1, 4, 3)
        batch = np.shape(joint_position)[:-1]
        parts = _chain(angles, self.anchor, self.axis, self.foot)
        return Legs(*(part.reshape(*batch, *part.shape[1:]) for part in parts))

    def feet(self, joint_position: np.ndarray) -> np.ndarray:
        return self.legs(joint_position).foot


@numba.njit(cache=True, nogil=True)
def _chain(angles: np.ndarray, anchor: np.ndarray, axis: np.ndarray, foot: np.ndarray) -> tuple[np.ndarray, ...]:
    count = len(angles)
    feet, anchors = np.empty((count, 4, 3)), np.empty((count, 4, 3, 3))
    axes, turns = np.empty((count, 4, 3, 3)), np.zeros((count, 4, 3, 3))
    for n in range(count):
        for leg in range(4):
            turn = turns[n, leg]
            for i in range(3):
                turn[i, i], feet[n, leg, i] = 1.0, anchor[leg, 0, i]
            for joint in range(3):
                x, y, z = axis[leg, joint, 0], axis[leg, joint, 1], axis[leg, joint, 2]
                cos, sin = np.cos(angles[n, leg, joint]), np.sin(angles[n, leg, joint])
                onward = foot[leg] if joint == 2 else anchor[leg, joint + 1]
                for i in range(3):
                    a, b, c = turn[i, 0], turn[i, 1], turn[i, 2]
                    along = a * x + b * y + c * z
                    anchors[n, leg, joint, i], axes[n, leg, joint, i] = feet[n, leg, i], along
                    # Rodrigues' formula, applied to one row.
                    turn[i, 0] = cos * a + sin * (b * z - c * y) + (1 - cos) * along * x
                    turn[i, 1] = cos * b + sin * (c * x - a * z) + (1 - cos) * along * y
                    turn[i, 2] = cos * c + sin * (a * y - b * x) + (1 - cos) * along * z
                    for k in range(3):
                        feet[n, leg, i] += turn[i, k] * (onward[k] - anchor[leg, joint, k])
    return feet, anchors, axes, turns

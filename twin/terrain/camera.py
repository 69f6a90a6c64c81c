"""The camera's mount, clock and warp, as one vector that registration estimates."""

from dataclasses import dataclass

import numpy as np

from recorder.description import RobotDescription
from twin import frames
from twin.state import State

POSITION, ANGLES, STAMP, WARP = slice(0, 3), slice(3, 6), 6, slice(7, 13)
SIZE = 13
_PRIOR_STD = np.array([0.03] * 3 + [0.1] * 3 + [0.05] + [0.08] * 6)
"""Metres, radians, seconds and pixels. The warp's is the maker's 2% of depth at 2 m."""


@dataclass(frozen=True)
class Camera:
    vector: np.ndarray
    """Position, roll, pitch and yaw, stamp offset, and the disparity's error as weights of `warp_terms`."""
    information: np.ndarray
    """The inverse of the vector's covariance."""

    @classmethod
    def described(cls, description: RobotDescription) -> "Camera":
        vector = np.concatenate([description.camera_position_m, np.radians(description.camera_rpy_deg), np.zeros(7)])
        return cls(vector, np.diag(_PRIOR_STD**-2))

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(np.diag(np.linalg.inv(self.information)))

    @property
    def base_from_camera(self) -> np.ndarray:
        return frames.matrix_from_rpy_deg(np.degrees(self.vector[ANGLES]))

    def pose(self, state: State) -> tuple[np.ndarray, np.ndarray]:
        """The optical centre, and world_from_camera with x forward and z up."""
        eye = state.position + state.world_from_base @ self.vector[POSITION]
        return eye, state.world_from_base @ self.base_from_camera

    def twist_jacobian(self, state: State) -> np.ndarray:
        """[n, 6, 7]: how the eye moves and the camera turns, in the world, with the mount and the stamp offset."""
        axes, yaw = state.world_from_base, self.vector[ANGLES][2]
        angle_axes = np.column_stack([self.base_from_camera[:, 0], [-np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])
        eye_velocity = state.velocity + np.cross(state.angular_velocity, self.vector[POSITION])
        jacobian = np.zeros((len(axes), 6, 7))
        jacobian[:, :3, POSITION], jacobian[:, 3:, ANGLES] = axes, axes @ angle_axes
        jacobian[:, :3, STAMP] = -frames.rotate(axes, eye_velocity)
        jacobian[:, 3:, STAMP] = -frames.rotate(axes, state.angular_velocity)
        return jacobian


def warp_terms(left: np.ndarray, up: np.ndarray) -> np.ndarray:
    """[rows, columns, 6]: a quadratic over the image, which is how a stereo pair's calibration goes wrong."""
    x, y = np.meshgrid(left / np.abs(left).max(), up / np.abs(up).max())
    return np.stack([np.ones_like(x), x, y, x * x / 2, x * y / 2, y * y / 2], -1)

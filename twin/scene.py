"""A world made of oriented boxes, which keep a riser vertical in every simulator."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from twin import frames
from twin.raycast import cast_down

CORNERS = np.array(list(product((-1.0, 1.0), repeat=3)))
_QUADS = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
_TRIANGLES = _QUADS[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


@dataclass(frozen=True)
class Scene:
    centre: np.ndarray
    half: np.ndarray
    quat_xyzw: np.ndarray

    @classmethod
    def slab(cls, x: tuple[float, float], y: tuple[float, float], z: tuple[float, float], yaw: float = 0.0) -> "Scene":
        """One box between these bounds, then turned about its own vertical axis."""
        bounds = np.array([[x, y, z]], float)
        return cls(bounds.mean(2), np.ptp(bounds, axis=2) / 2, Rotation.from_rotvec([[0, 0, yaw]]).as_quat())

    @classmethod
    def floor(cls, reach: float = 100.0) -> "Scene":
        return cls.slab((-reach, reach), (-reach, reach), (-1, 0))

    @classmethod
    def empty(cls) -> "Scene":
        return cls(np.empty((0, 3)), np.empty((0, 3)), np.empty((0, 4)))

    def __len__(self) -> int:
        return len(self.centre)

    def __add__(self, other: "Scene") -> "Scene":
        parts = (self.centre, other.centre), (self.half, other.half), (self.quat_xyzw, other.quat_xyzw)
        return Scene(*map(np.concatenate, parts))

    def __getitem__(self, index: np.ndarray) -> "Scene":
        return Scene(self.centre[index], self.half[index], self.quat_xyzw[index])

    @cached_property
    def packed(self) -> np.ndarray:
        """[boxes, 15] for the ray caster: centre, half sizes and world_from_box."""
        return np.hstack([self.centre, self.half, frames.matrix(self.quat_xyzw).reshape(-1, 9)])

    def corners(self) -> np.ndarray:
        return self.centre[:, None] + frames.rotate(
            frames.matrix(self.quat_xyzw)[:, None], CORNERS * self.half[:, None]
        )

    def mesh(self) -> tuple[np.ndarray, np.ndarray]:
        """Vertices, and triangles that face outwards."""
        return self.corners().reshape(-1, 3), (_TRIANGLES + 8 * np.arange(len(self))[:, None, None]).reshape(-1, 3)

    @cached_property
    def _footprints(self) -> tuple[np.ndarray, np.ndarray]:
        corners = self.corners()[..., :2]
        return corners.min(1), corners.max(1)

    def near(self, points: np.ndarray, reach: float) -> "Scene":
        """The boxes that may come within `reach`, horizontally, of the rectangle around these points."""
        (low, high), xy = self._footprints, points.reshape(-1, points.shape[-1])[:, :2]
        return self[((high > xy.min(0) - reach) & (low < xy.max(0) + reach)).all(1)]

    def ground_below(self, points: np.ndarray) -> np.ndarray:
        """The height of the ground under each point, or of the box that the point is in; NaN over nothing."""
        flat = np.array(points, float, order="C").reshape(-1, 3)
        return cast_down(flat, self.packed).reshape(np.shape(points)[:-1])

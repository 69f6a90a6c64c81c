"""A rectangle of square cells, turned to lie along the path."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

CELL_M = 0.02


def turn(yaw: float) -> np.ndarray:
    return np.array([[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]])


@dataclass(frozen=True)
class Grid:
    origin: np.ndarray
    """The centre of cell (0, 0) in the world."""
    yaw: float
    shape: tuple[int, int]

    @classmethod
    def around(cls, points: np.ndarray, reach: float) -> "Grid":
        """The smallest one, within a few degrees, that holds everything within `reach` of these points."""
        yaws = np.radians(np.arange(0, 90, 5))
        turned = np.exp(-1j * yaws)[:, None] * (points[:, 0] + 1j * points[:, 1])
        sizes = np.stack([np.ptp(turned.real, axis=1), np.ptp(turned.imag, axis=1)], 1) + 2 * reach
        best = sizes.prod(1).argmin()
        corner = complex(turned[best].real.min() - reach, turned[best].imag.min() - reach) * np.exp(1j * yaws[best])
        rows, columns = np.ceil(sizes[best] / CELL_M).astype(int) + 1
        return cls(np.array([corner.real, corner.imag]), float(yaws[best]), (int(rows), int(columns)))

    @cached_property
    def axes(self) -> np.ndarray:
        """world_from_grid"""
        return turn(self.yaw)

    def place(self, points: np.ndarray) -> np.ndarray:
        """World points in units of cells, with whole numbers at the cells' centres. A height is kept as it is."""
        return np.concatenate([(points[..., :2] - self.origin) @ self.axes / CELL_M, points[..., 2:]], -1)

    def world(self, place: np.ndarray) -> np.ndarray:
        return self.origin + CELL_M * place @ self.axes.T

    def cells(self, points: np.ndarray) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
        """The index of each point's cell, and whether it has one."""
        place = np.rint(self.place(points[..., :2]))
        index = np.minimum(np.fmax(place, 0), np.subtract(self.shape, 1)).astype(int)
        return (index[..., 0], index[..., 1]), (index == place).all(-1)

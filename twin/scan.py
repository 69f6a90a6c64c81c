"""The height-scan grid and the definition of foot clearance."""

import numpy as np

from twin import frames


def grid(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """[cells, 2], metres ahead and to the left, with y varying fastest."""
    return np.stack(np.meshgrid(x, y, indexing="ij"), -1).reshape(-1, 2)


DEFAULT_GRID = grid(np.linspace(-0.5, 1.5, 21), np.linspace(-0.3, 0.3, 7))


def scan_points(position: np.ndarray, world_from_base: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """[..., cells, 2]: the grid in the world, turned with the heading."""
    turned = (cells[:, 0] + 1j * cells[:, 1]) * np.exp(1j * frames.heading(world_from_base))[..., None]
    return position[..., None, :2] + np.stack([turned.real, turned.imag], -1)


def foot_clearance(foot_centre: np.ndarray, ground_height: np.ndarray, foot_radius: float) -> np.ndarray:
    """The height of the sole above the ground straight below it."""
    return foot_centre[..., 2] - foot_radius - ground_height

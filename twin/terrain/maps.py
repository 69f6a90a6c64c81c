"""The terrain of a session: one local map per stretch, so that drift and revisits smear nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from twin.scene import Scene
from twin.stored import stored_arrays
from twin.terrain.boxes import REACH_M, fit_boxes
from twin.terrain.grid import Grid
from twin.terrain.ground import Ground

FORMAT_VERSION = 1
_SMOOTH_M = 0.02
"""Four cells within this of each other are one surface, and heights between them are interpolated."""


@dataclass(frozen=True)
class LocalMap:
    grid: Grid
    height: np.ndarray
    std: np.ndarray
    scene: Scene
    path: np.ndarray
    """[n, 3]: time, x and y of the base during the stretch that this map answers for."""
    joined: bool
    """Whether it lines up with the map before it, which it does not after a fall or a gap in the log."""

    @classmethod
    def of(cls, ground: Ground, path: np.ndarray, joined: bool = False) -> "LocalMap":
        scene, std = fit_boxes(ground, path[:, 1:]), np.maximum(ground.std, ground.shared_std).astype(np.float16)
        return cls(
            ground.grid, ground.height.astype(np.float32), std, scene, path[:: 1 + len(path) // 500].copy(), joined
        )

    def at(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nearest, inside = self.grid.cells(xy)
        place = np.clip(np.nan_to_num(self.grid.place(xy)), 0, np.array(self.grid.shape) - 1.001)
        (i, j), (u, v) = np.moveaxis(place.astype(int), -1, 0), np.moveaxis(place % 1, -1, 0)
        corners = np.array([self.height[i + di, j + dj] for di, dj in np.ndindex(2, 2)])
        blend = (corners * np.array([(1 - u) * (1 - v), (1 - u) * v, u * (1 - v), u * v])).sum(0)
        jump = np.fmax.reduce(corners) - np.fmin.reduce(corners)
        height = np.where(np.isfinite(blend) & (jump < _SMOOTH_M), blend, self.height[nearest])
        std = np.hypot(self.std[nearest].astype(float), np.where(jump < _SMOOTH_M, 0, jump / 2))
        return np.where(inside, height, np.nan), np.where(inside, std, np.nan)


@dataclass(frozen=True)
class Terrain:
    maps: list[LocalMap]
    """In order of time."""

    def height(self, xy: np.ndarray, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ground's height at [n, k, 2] points and its standard deviation, NaN where unknown. `time` [n] says on
        which pass of the robot."""
        height, std = np.full((2, *xy.shape[:-1]), np.nan)
        for local, rows in self._by_map(time):
            height[rows], std[rows] = local.at(xy[rows])
        return height, std

    def known(self, xy: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Whether `height` is, at a fifth of its cost."""
        known = np.zeros(xy.shape[:-1], bool)
        for local, rows in self._by_map(time):
            cell, inside = local.grid.cells(xy[rows])
            known[rows] = inside & np.isfinite(local.height[cell])
        return known

    def solid(self, xy: np.ndarray, time: np.ndarray) -> np.ndarray:
        """As `height`, but of the boxes' tops: planar, with exact edges, and filled in beside the path."""
        height = np.full(xy.shape[:-1], np.nan)
        for local, rows in self._by_map(time):
            height[rows] = local.scene.ground_below(np.insert(xy[rows], 2, 1e4, -1))
        return height

    def scene(self, start: float = -np.inf, end: float = np.inf) -> Scene:
        """The boxes along the path between these times. Unseen ground beside the path is filled in.

        With a `start`, they end where the maps stop lining up, so that a twin never meets an obstacle twice.
        """
        first, last = self._handovers.searchsorted([start, end], "right")
        scene = Scene.empty()
        for local in self.maps[first : last + 1]:
            if len(scene) and start > -np.inf and not local.joined:
                break
            begin, stop = np.searchsorted(local.path[:, 0], [start, end])
            scene += local.scene.near(local.path[max(begin - 1, 0) : stop + 1, 1:], 2 * REACH_M)
        return scene

    def points(self) -> np.ndarray:
        """[n, 3]: the centre of every known cell."""
        clouds = []
        for local in self.maps:
            known = np.isfinite(local.height)
            clouds.append(
                np.column_stack([local.grid.world(np.argwhere(known)), local.height[known]]).astype(np.float32)
            )
        return np.concatenate(clouds)

    def save(self, path: Path) -> None:
        arrays: dict = {"format_version": FORMAT_VERSION, "joined": [local.joined for local in self.maps]}
        for index, local in enumerate(self.maps):
            scene = local.scene
            arrays |= {
                f"pose_{index}": np.append(local.grid.origin, local.grid.yaw),
                f"height_{index}": local.height,
                f"std_{index}": local.std,
                f"boxes_{index}": np.hstack([scene.centre, scene.half, scene.quat_xyzw]),
                f"path_{index}": local.path,
            }
        with Path(path).open("wb") as file:
            np.savez_compressed(file, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Terrain":
        maps = []
        with stored_arrays(path, FORMAT_VERSION, "a terrain file of `pietwin analyze`") as stored:
            for index, joined in enumerate(stored["joined"]):
                pose, height, std, boxes, walked = (
                    stored[f"{name}_{index}"] for name in ("pose", "height", "std", "boxes", "path")
                )
                grid, scene = Grid(pose[:2], pose[2], height.shape), Scene(*np.hsplit(boxes, [3, 6]))
                maps.append(LocalMap(grid, height, std, scene, walked, bool(joined)))
        return cls(maps)

    @cached_property
    def _handovers(self) -> np.ndarray:
        return np.array([local.path[0, 0] for local in self.maps[1:]])

    def _by_map(self, time: np.ndarray) -> Iterator[tuple[LocalMap, np.ndarray]]:
        """Each map that answers for some of these times, and for which."""
        owner = self._handovers.searchsorted(time, "right")
        return ((self.maps[index], owner == index) for index in np.flatnonzero(np.bincount(owner)))

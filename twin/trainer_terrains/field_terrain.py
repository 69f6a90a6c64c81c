"""An obstacle from the field, as terrain for legged_gym, Isaac Lab and mjlab.

Keep this file beside `field_terrain.npz`. Robots start at the origin on flat ground and meet the obstacle along +x.
Around the course lies a pit, so that there is no way round.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

FORMAT_VERSION = 1
_FLOOR_M = 0.1

with np.load(Path(__file__).with_suffix(".npz")) as _stored:
    COURSE = dict(_stored)
if COURSE["format_version"] != FORMAT_VERSION:
    raise ValueError("field_terrain.py and field_terrain.npz come from different versions of PIE Twin.")


def legged_gym_height_field(terrain: Any) -> None:
    """Fill a `SubTerrain`, like the functions of `isaacgym.terrain_utils`. Robots start at its centre."""
    shape, heights = np.array(terrain.height_field_raw.shape), COURSE["heights"]
    if shape[0] * terrain.horizontal_scale / 2 < COURSE["obstacle_end_m"]:
        needed = 2 * COURSE["obstacle_end_m"]  # legged_gym's tiles are square
        raise ValueError(f"This obstacle needs a terrain_width and terrain_length of {needed:.1f} m or more.")
    places = [(np.arange(size) - size / 2) * terrain.horizontal_scale for size in shape]
    cells = [np.floor((at - low) / COURSE["cell_m"]).astype(int) for at, low in zip(places, COURSE["corner_xy"])]
    # The outermost cells are pit.
    field = heights[np.ix_(*(np.clip(index, 0, size - 1) for index, size in zip(cells, heights.shape)))]
    terrain.height_field_raw[:] = np.round(field / terrain.vertical_scale)


def legged_gym_triangle_mesh() -> tuple[np.ndarray, np.ndarray]:
    """Vertices and triangles in the types that `add_triangle_mesh` takes, with exact edges and vertical faces."""
    return COURSE["vertices"].astype(np.float32), COURSE["triangles"].astype(np.uint32)


def isaaclab_terrain(difficulty: float, cfg: Any) -> tuple[list[Any], np.ndarray]:
    """The `function` of a `SubTerrainBaseCfg`."""
    import trimesh

    origin, floor_centre, floor_half = _tile(cfg.size)
    course = trimesh.Trimesh(COURSE["vertices"] + origin, COURSE["triangles"], process=False)
    return [course, trimesh.creation.box(2 * floor_half).apply_translation(floor_centre)], origin


def mjlab_terrain(proportion: float = 1.0) -> Any:
    """An entry for a `TerrainGeneratorCfg`'s `sub_terrains`."""
    import mujoco
    from mjlab.terrains.terrain_generator import SubTerrainCfg, TerrainGeometry, TerrainOutput

    class FieldTerrainCfg(SubTerrainCfg):
        def function(self, difficulty: float, spec: Any, rng: Any) -> Any:
            origin, floor_centre, floor_half = _tile(self.size)
            boxes = [*zip(COURSE["centre"] + origin, COURSE["half"], np.roll(COURSE["quat_xyzw"], 1, axis=1))]
            geoms = [
                spec.body("terrain").add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, pos=centre, size=half, quat=wxyz)
                for centre, half, wxyz in [*boxes, (floor_centre, floor_half, [1, 0, 0, 0])]
            ]
            return TerrainOutput(origin, [TerrainGeometry(geom) for geom in geoms])

    return FieldTerrainCfg(proportion)


def _tile(size: tuple[float, float]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In a tile that has a corner at zero: the origin, and the centre and half sizes of a floor for the pit."""
    low, high = COURSE["vertices"][:, :2].min(0), COURSE["vertices"][:, :2].max(0)
    if (high - low > size).any():
        raise ValueError(f"This obstacle needs a terrain size of {np.ceil(high - low).tolist()} m or more.")
    origin, floor_half = np.append((size - high - low) / 2, 0.0), np.append(size, _FLOOR_M) / 2
    return origin, np.append(floor_half[:2], COURSE["pit_z"] - floor_half[2]), floor_half

"""An obstacle cut out of a field scene, as a course to train on."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from recorder.errors import InputError
from twin import frames, scan
from twin.scene import Scene
from twin.stored import stored_arrays

FORMAT_VERSION = 1
FILE_NAME = "boxes.npz"
MAX_BOXES = 20_000
HALF_WIDTH_M = 1.0
PAD_M = 1.0
"""Flat ground is added this far around the origin, and for this far after the obstacle."""
_PIT_M, _CELL_M, _STICK_OUT_M = 1.0, 0.02, 0.1
_OVERHEAD_M = 100.0


@dataclass(frozen=True)
class Course:
    """Robots start at the origin, on ground at z = 0, and walk along +x as far as `length_m`."""

    scene: Scene
    kind: str
    size_m: float
    length_m: float

    def save(self, path: Path) -> None:
        boxes = {"centre": self.scene.centre, "half": self.scene.half, "quat_xyzw": self.scene.quat_xyzw}
        about = {"format_version": FORMAT_VERSION, "kind": self.kind, "size_m": self.size_m, "length_m": self.length_m}
        np.savez(path, allow_pickle=False, **boxes, **{name: np.asarray(value) for name, value in about.items()})


def load_course(path: Path | str) -> Course:
    """From a folder that `pietwin export-scene` wrote, or its file of boxes."""
    path = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    with stored_arrays(path, FORMAT_VERSION, "a course from `pietwin export-scene`") as stored:
        scene = Scene(*(stored[name].astype(float) for name in ("centre", "half", "quat_xyzw")))
        course = Course(scene, str(stored["kind"]), float(stored["size_m"]), float(stored["length_m"]))
        numbers = np.hstack([scene.centre, scene.half, scene.quat_xyzw]).reshape(len(scene), 10)
    if not 0 < len(scene) <= MAX_BOXES:
        raise InputError(f"{path} has {len(scene)} boxes, but a course needs 1 to {MAX_BOXES}.")
    sound = np.isfinite(numbers).all() and (scene.half > 0).all() and scene.quat_xyzw.any(1).all()
    if not (sound and 0 < course.length_m < np.inf):
        raise InputError(f"{path} has a size that is not positive, a zero quaternion or a number that is not finite.")
    return course


def cut_course(scene: Scene, start: np.ndarray, heading: float, reach: float, kind: str, size_m: float) -> Course:
    """The ground from `start`, a point on it before the obstacle, for `reach` metres along `heading`.

    Nothing is invented within that stretch: where the scene has no ground, the course has a pit.
    """
    turn = Rotation.from_rotvec([0, 0, -heading])
    centre = turn.apply(scene.centre - start) + np.array([PAD_M, 0, 0])
    moved = Scene(centre, scene.half, (turn * Rotation.from_quat(scene.quat_xyzw)).as_quat())
    across = (-HALF_WIDTH_M, HALF_WIDTH_M)
    along = np.arange(PAD_M + _CELL_M / 2, PAD_M + reach, _CELL_M)
    ground = top_heights(moved, np.outer(along, [1, 0]))
    if np.isnan(ground).all():
        raise InputError("The scene has no ground where the robot met this obstacle.")
    last = np.flatnonzero(~np.isnan(ground))[-1]
    end = along[last] + _CELL_M / 2
    field = _trimmed(moved, scan.grid(along[: last + 1], np.arange(across[0] + _CELL_M / 2, across[1], _CELL_M)))
    bottom = min(np.nanmin(ground), 0) - _PIT_M
    added = (
        Scene.slab((-PAD_M, PAD_M), across, (bottom, 0))
        + Scene.slab((end, end + PAD_M), across, (bottom, ground[last]))
        + Scene.slab((-PAD_M, end + PAD_M), across, (bottom - _PIT_M, bottom))
    )
    return Course(field + added, kind, size_m, end + PAD_M)


def top_heights(scene: Scene, xy: np.ndarray) -> np.ndarray:
    """The highest surface at each of [n, 2] places; NaN over nothing."""
    return scene.ground_below(np.column_stack([xy, np.full(len(xy), _OVERHEAD_M)]))


def _trimmed(scene: Scene, cells: np.ndarray) -> Scene:
    """The part of each box whose top lies over these cells. A turned box is cut into strips, or it would stick out."""
    scene, trimmed = scene.near(cells, 0), Scene.empty()
    for centre, half, quat in zip(scene.centre, scene.half, scene.quat_xyzw, strict=True):
        axes = frames.matrix(quat)
        up = int(np.abs(axes[2]).argmax())
        sides = np.flatnonzero(np.arange(3) != up)
        top = centre + axes[:, up] * half[up] * np.sign(axes[2, up])
        on_top = np.linalg.solve(axes[:2, sides], (cells - top[:2]).T).T
        over = on_top[(np.abs(on_top) < half[sides] + _CELL_M / 2).all(1)]
        if not len(over):
            continue
        first, last = _span(over[:, 0], half[sides[0]])
        slant = np.abs(axes[:2, sides[0]]).min()
        for strip in pairwise(np.linspace(first, last, int((last - first) * slant / _STICK_OUT_M) + 2)):
            within = over[(over[:, 0] > strip[0] - _CELL_M) & (over[:, 0] < strip[1] + _CELL_M), 1]
            bounds = np.column_stack([-half, half])
            bounds[sides] = strip, _span(within, half[sides[1]])
            trimmed += Scene((centre + axes @ bounds.mean(1))[None], np.diff(bounds).T / 2, quat[None])
    return trimmed[trimmed.half.min(1) > 1e-4]


def _span(places: np.ndarray, half: float) -> tuple[float, float]:
    """What cells at these places cover of a box's side."""
    return max(places.min(initial=half) - _CELL_M, -half), min(places.max(initial=-half) + _CELL_M, half)

"""Depth frames of each robot's own lane, on the CPU."""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from twin.controller import View
from twin.depth import as_d435i, pixel_tangents
from twin.raycast import draw_boxes

LENS = ("camera_horizontal_fov_deg", "camera_subpixel_noise_px", "camera_hole_share", "camera_min_range_m")
Array = TypeVar("Array")


class Shots(NamedTuple, Generic[Array]):
    """All that it takes to make one frame for each robot."""

    eye: Array
    axes: Array
    """world_from_camera, with x forward and z up."""
    boxes: Array
    """The lane and the robot's shanks, packed for the ray caster."""
    lens: Array
    """The parameters in `LENS`."""


def cast_rays(shots: Shots[np.ndarray], view: View) -> np.ndarray:
    left, up = pixel_tangents(shots.lens[:, 0], view.shape, view.aspect)
    images = np.full((len(shots.eye), *view.shape), np.inf)
    for n, image in enumerate(images):
        draw_boxes(image, shots.eye[n], shots.axes[n], left[n], up[n], shots.boxes[n])
    return images.astype(np.float32)


def photograph(shots: Shots[np.ndarray], view: View, rng: np.random.Generator) -> np.ndarray:
    """What a D435i gives: metres along the optical axis, and 0 for no data."""
    return as_d435i(cast_rays(shots, view), dict(zip(LENS, shots.lens.T[..., None], strict=True)), rng)

"""Any lens from one Isaac Gym camera, whose pixels are square and whose field of view cannot change."""

import numpy as np
from scipy.ndimage import map_coordinates

from twin.controller import View
from twin.depth import pixel_tangents

_FOV_STEP_DEG = 10
_OVERSAMPLING = 1.5
_EDGE = 0.05
"""A change of depth, as a share of it, that is too sudden for one surface."""


def covering_lens(fov_deg: np.ndarray, view: View) -> tuple[tuple[int, int], float]:
    """The shape and field of view of an image that holds every robot's. Like batches get the same one."""
    width = int(np.ceil(_OVERSAMPLING * max(view.shape[1], view.shape[0] * view.aspect)))
    fov = min(float(np.floor(fov_deg.max() / _FOV_STEP_DEG + 1) * _FOV_STEP_DEG), 179)
    return (int(np.ceil(width / view.aspect)), width), fov


def resample(images: np.ndarray, edge_tangents: np.ndarray, fov_deg: np.ndarray, view: View) -> np.ndarray:
    """Each robot's view out of its covering image. On a plane, inverse depth is linear across the pixels."""
    left, up = pixel_tangents(fov_deg, view.shape, view.aspect)
    columns = (1 - left / edge_tangents[0]) * images.shape[2] / 2 - 0.5
    rows = (1 - up / edge_tangents[1]) * images.shape[1] / 2 - 0.5
    views = np.empty((len(images), *view.shape))
    for n, inverse in enumerate(1 / images):
        places = np.meshgrid(rows[n], columns[n], indexing="ij")
        nearest, blend = (map_coordinates(inverse, places, order=order, mode="nearest") for order in (0, 1))
        views[n] = np.where(np.abs(blend - nearest) < _EDGE * nearest, blend, nearest)
    return np.divide(1, views, out=np.full_like(views, np.inf), where=views > 0)

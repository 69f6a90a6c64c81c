"""Point-to-plane distances from probes to the surface that a depth frame saw in the same direction."""

from dataclasses import dataclass

import numba
import numpy as np

from twin import frames
from twin.terrain.camera import warp_terms
from twin.terrain.surfels import MAX_RANGE_M, Surfels

_STRIDE = 3
_FLAT_NOISES = 1.8
_GROUND_NORMAL, _ALIKE = 0.8, 0.97
"""A normal this near the mean of its frame's ground is replaced by that mean. Its noise would otherwise pass for a
grip on what a flat floor leaves free: x, y, yaw, and the camera's pitch against its warp."""
_LEAST_STD_M = 0.0005


@dataclass(frozen=True)
class Probes:
    """Sets of points on surfaces, in the world. Arrays are [set, point, ...], with NaN for no point."""

    point: np.ndarray
    normal: np.ndarray
    ground_normal: np.ndarray
    """[set, 3]"""
    stretch: np.ndarray
    """How far a point moves per pixel of disparity that it loses."""
    terms: np.ndarray
    """[point, 6]: the warp's terms where the point was seen."""


class Views:
    """The flat pieces of surface in some frames."""

    def __init__(self, surfels: Surfels, axes: np.ndarray) -> None:
        """`axes` need only be good enough to tell the ground from the walls."""
        self.left, self.up, self.gain = surfels.left, surfels.up, surfels.gain
        self.noise_px, self.terms, self.planes = surfels.noise_px, warp_terms(self.left, self.up), surfels.planes.copy()
        flat = (self.planes[..., 3] < _FLAT_NOISES * self.noise_px) & (self.planes[..., 0] > self.gain / MAX_RANGE_M)
        self.planes[..., 0][~flat] = np.nan
        sparse = np.s_[1::_STRIDE, 1::_STRIDE]
        left, up = (part[sparse].ravel() for part in np.meshgrid(self.left, self.up))
        self._rays, self._terms = np.column_stack([np.ones_like(left), left, up]), self.terms[sparse].reshape(-1, 6)
        self._probed = self.planes[(slice(None), *sparse)].reshape(len(surfels), -1, 4).astype(float)
        disparity, slopes = self._probed[..., :1], self._probed[..., 1:3]
        normal = np.concatenate([disparity - (slopes * self._rays[:, 1:]).sum(-1, keepdims=True), slopes], -1)
        self._normal = -normal / np.linalg.norm(normal, axis=-1, keepdims=True)
        self.ground_normal = axes[:, 2]
        """[frames, 3]: the mean normal of the ground in the camera's frame, or zero."""
        for alike in (_GROUND_NORMAL, _ALIKE, 0.99):
            total = np.sum(self._normal, 1, where=self._normal @ self.ground_normal[..., None] > alike)
            self.ground_normal = total / np.maximum(np.linalg.norm(total, axis=1, keepdims=True), 1e-9)

    def probes(self, eye: np.ndarray, axes: np.ndarray, warp: np.ndarray) -> Probes:
        disparity = (self._probed[..., 0] - self._terms @ warp)[..., None]
        reach = self.gain / disparity * (self._rays @ axes.swapaxes(1, 2))
        normals = self._normal @ axes.swapaxes(1, 2), frames.rotate(axes, self.ground_normal)
        return Probes(eye[:, None] + reach, *normals, reach / disparity, self._terms)

    def sees(self, points: np.ndarray) -> np.ndarray:
        """Whether points in a camera's frame lie well within its image."""
        ahead, left, up = np.moveaxis(points, -1, 0)
        return (left < self.left[2] * ahead) & (left > self.left[-3] * ahead) & (np.abs(up) < -self.up[-3] * ahead)

    def match(
        self, probes: Probes, pairs: np.ndarray, eye: np.ndarray, axes: np.ndarray, warp: np.ndarray, slack: float
    ) -> np.ndarray:
        """[pair, 13, 13] for each (set of probes, frame): the weighted sum of row' row over the probes.

        A row is the distance's derivative by the probes' shift, their turn about the frame's eye, and the warp; and
        then the distance. One that is well beyond its noise and `slack` counts for little.
        """
        source = probes.point, probes.normal, probes.ground_normal, probes.stretch, probes.terms
        target = self.planes, self.terms, self.terms @ warp, self.left, self.up, eye, axes
        return _match(np.ascontiguousarray(pairs), *source, *target, self.gain, self.noise_px / 2, float(slack))


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _match(
    pairs: np.ndarray,
    point: np.ndarray,
    normal: np.ndarray,
    usual: np.ndarray,
    stretch: np.ndarray,
    probe_terms: np.ndarray,
    planes: np.ndarray,
    terms: np.ndarray,
    warp: np.ndarray,
    left: np.ndarray,
    up: np.ndarray,
    eye: np.ndarray,
    axes: np.ndarray,
    gain: float,
    noise_px: float,
    slack: float,
) -> np.ndarray:
    sums, row = np.zeros((len(pairs), 13, 13)), np.empty(13)
    for pair in range(len(pairs)):
        s, t, total = pairs[pair, 0], pairs[pair, 1], sums[pair]
        r = axes[t]
        for n in range(point.shape[1]):
            x, y, z = point[s, n, 0] - eye[t, 0], point[s, n, 1] - eye[t, 1], point[s, n, 2] - eye[t, 2]
            ahead = r[0, 0] * x + r[1, 0] * y + r[2, 0] * z
            side, above = r[0, 1] * x + r[1, 1] * y + r[2, 1] * z, r[0, 2] * x + r[1, 2] * y + r[2, 2] * z
            u, v = (side / ahead - left[0]) / (left[1] - left[0]), (above / ahead - up[0]) / (up[1] - up[0])
            if not (ahead > 0 and 0 <= u < len(left) - 1 and 0 <= v < len(up) - 1):
                continue
            i, j = int(v + 0.5), int(u + 0.5)
            my, mz = planes[t, i, j, 1], planes[t, i, j, 2]
            mx = planes[t, i, j, 0] - warp[i, j] - left[j] * my - up[i] * mz
            unit = -1 / np.sqrt(mx * mx + my * my + mz * mz)
            nx = unit * (r[0, 0] * mx + r[0, 1] * my + r[0, 2] * mz) + normal[s, n, 0]
            ny = unit * (r[1, 0] * mx + r[1, 1] * my + r[1, 2] * mz) + normal[s, n, 1]
            nz = unit * (r[2, 0] * mx + r[2, 1] * my + r[2, 2] * mz) + normal[s, n, 2]
            size = np.sqrt(nx * nx + ny * ny + nz * nz)
            if not size > 1.95:  # the normals differ by over 25°
                continue
            nx, ny, nz = nx / size, ny / size, nz / size
            if nx * usual[s, 0] + ny * usual[s, 1] + nz * usual[s, 2] > _ALIKE:
                nx, ny, nz = usual[s, 0], usual[s, 1], usual[s, 2]
            probe_lever = nx * stretch[s, n, 0] + ny * stretch[s, n, 1] + nz * stretch[s, n, 2]
            lever = (nx * x + ny * y + nz * z) * ahead / gain
            row[0], row[1], row[2] = nx, ny, nz
            row[3], row[4], row[5] = y * nz - z * ny, z * nx - x * nz, x * ny - y * nx
            for k in range(6):
                row[6 + k] = probe_lever * probe_terms[n, k] - lever * terms[i, j, k]
            row[12] = unit * (mx * ahead + my * side + mz * above - gain)
            variance = noise_px**2 * (probe_lever**2 + lever**2) + _LEAST_STD_M**2
            weight = 1 / variance / (1 + row[12] ** 2 / (9 * (variance + slack**2))) ** 2
            for a in range(13):
                weighted = weight * row[a]
                for b in range(13):
                    total[a, b] += weighted * row[b]
    return sums

"""The depth image's noise, holes and blind zones, from the tiles of raw frames that show one plane."""

import numpy as np

from recorder.session import Intrinsics
from twin.depth import STOCK_WIDTH_PX
from twin.parameters import Z90, Estimate
from twin.terrain.surfels import MAX_RANGE_M, disparity_gain

_TILES_ACROSS = 18
_LEAST_TILES = 30
_WIDEST_DISPARITY_PX = 126
"""A D400's search range, in its own pixels."""
_NO_SURFACE = "the camera saw too little flat surface: record it facing a floor from 0.3 to 2 m"


class ImageQuality:
    def __init__(self, intrinsics: Intrinsics, metres_per_count: float) -> None:
        self.intrinsics, self.metres_per_count, self.gain = intrinsics, metres_per_count, disparity_gain(intrinsics)
        self.side = max(4, round(intrinsics.width / _TILES_ACROSS))
        self.tiles: list[np.ndarray] = []
        """Per frame, [tile, 3]: the variance of disparity about the plane, the share of holes, and the disparity."""
        self.edge_filled: list[float] = []

    def see(self, image: np.ndarray) -> None:
        """`image` is in metres, with 0 for no data."""
        side = self.side
        rows, columns = image.shape[0] // side, image.shape[1] // side
        tiled = image[: rows * side, : columns * side].reshape(rows, side, columns, side).swapaxes(1, 2)
        depth = tiled.reshape(rows * columns, -1).astype(float)
        valid = depth > 0
        disparity = np.divide(self.gain, depth, out=np.zeros_like(depth), where=valid)
        basis = np.column_stack([np.ones(side * side), *(np.indices((side, side)).reshape(2, -1) - side / 2)])
        normal = (valid @ (basis[:, :, None] * basis[:, None]).reshape(-1, 9)).reshape(-1, 3, 3) + 1e-9 * np.eye(3)
        plane = np.linalg.solve(normal, (disparity @ basis)[..., None])[..., 0]
        count = valid.sum(1)
        variance = (((disparity - plane @ basis.T) * valid) ** 2).sum(1) / np.maximum(count - 3, 1)
        variance -= (plane[:, 0] ** 2 / self.gain * self.metres_per_count) ** 2 / 12
        # The band on the left is blind for another reason, and is as wide as the disparity.
        first_column = np.tile(np.arange(columns), rows) * side * STOCK_WIDTH_PX / image.shape[1]
        kept = (
            (count > side * side / 4) & (plane[:, 0] > self.gain / MAX_RANGE_M) & (first_column > disparity.max(1) + 2)
        )
        self.tiles.append(np.column_stack([variance, 1 - count / side**2, plane[:, 0]])[kept])
        near = (image[:, 2 * side] > 0) & (image[:, 2 * side] < MAX_RANGE_M)
        if near.any():
            self.edge_filled.append(float(np.mean(image[near, 0] > 0)))

    def estimates(self, nearest_m: float) -> dict[str, Estimate]:
        """`nearest_m` is the nearest surface that any frame measured."""
        names = "camera_subpixel_noise_px", "camera_hole_share", "camera_min_range_m"
        tiles = np.concatenate([np.empty((0, 3)), *self.tiles])
        if len(tiles) < _LEAST_TILES:
            return dict.fromkeys(names, Estimate.unknown(1, _NO_SURFACE))
        flat = 2 * max(np.median(tiles[:, 0]), 1e-4)
        frames = [tiles[tiles[:, 0] < flat] for tiles in self.tiles]
        counts = np.array([len(tiles) for tiles in frames])
        means = np.array([tiles[:, :2].mean(0) for tiles in frames if len(tiles)])
        variance, holes = np.average(means, 0, counts[counts > 0])
        variance_std, holes_std = means.std(0) / np.sqrt(len(means))
        noise = np.sqrt(max(variance, 0))
        # A plane takes up some of the noise that neighbouring pixels share, and a large hole hides its own tile.
        found = (
            _lopsided(noise, variance_std / (2 * noise + 0.01), 0.03, 0.08),
            _lopsided(holes, holes_std, 0.1, 0.3),
            self._min_range(nearest_m),
        )
        return dict(zip(names, found, strict=True))

    def _min_range(self, nearest_m: float) -> Estimate:
        if np.median(self.edge_filled or [0]) > 0.5:
            return _between(0, 0, nearest_m, "the frames have no blind band on the left: they were filled or cropped")
        optics = min(nearest_m, self.gain * self.intrinsics.width / STOCK_WIDTH_PX / _WIDEST_DISPARITY_PX)
        if nearest_m < 1.5 * optics:
            return _between(nearest_m, optics, nearest_m, "")
        note = "nothing came that near, so this is what a D400's optics allow: record a hand moving up to the camera"
        return _between(optics, optics, nearest_m, note)


def _between(value: float, low: float, high: float, note: str) -> Estimate:
    return Estimate(np.array([value], float), np.array([low], float), np.array([high], float), note)


def _lopsided(value: float, std: float, share_below: float, share_above: float) -> Estimate:
    low, high = value - np.hypot(Z90 * std, share_below * value), value + np.hypot(Z90 * std, share_above * value)
    return _between(value, max(low, 0), high, "")

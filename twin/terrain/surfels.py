"""Depth frames reduced to small pieces of surface. A plane is linear in disparity, so all fitting is done there."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numba
import numpy as np

from recorder.session import Intrinsics
from twin.depth import BASELINE_M, STOCK_WIDTH_PX
from twin.robot import Robot
from twin.state import State

MAX_RANGE_M = 2.6
_COLUMNS = 106
"""About how many surfels lie across an image, whatever its size."""
_LEG_REACH_M = 0.045
"""From a leg's axis: its own thickness, and its swing while the camera's clock is still unknown."""
_LEAST_NOISE_PX = 0.02


@dataclass(frozen=True)
class Surfels:
    """Disparity is in pixels of the stock mode, so `gain / disparity` is the depth."""

    disparity: np.ndarray
    """[frames, rows, columns]; NaN for no data."""
    left: np.ndarray
    """How far left each column's ray goes per metre ahead."""
    up: np.ndarray
    gain: float

    def __len__(self) -> int:
        return len(self.disparity)

    @cached_property
    def noise_px(self) -> float:
        """One surfel's standard deviation, from the second differences along rows of some frames."""
        some = self.disparity[:: max(1, len(self) // 8)]
        bends = np.abs(np.diff(some, 2, axis=2))
        bends = bends[np.isfinite(bends)]
        return max(_LEAST_NOISE_PX, float(np.median(bends)) * 1.483 / np.sqrt(6)) if bends.size else _LEAST_NOISE_PX

    def nearest_m(self) -> float:
        """The nearest surface that fills a few surfels of one frame."""
        nearest = np.partition(np.nan_to_num(self.disparity).reshape(len(self), -1), -4, 1)[:, -4].max()
        return self.gain / float(nearest) if nearest > 0 else np.inf

    @cached_property
    def planes(self) -> np.ndarray:
        """[frames, rows, columns, 4]: the plane through each surfel and its neighbours, as its disparity, its change
        with `left` and with `up`, and the neighbours' RMS distance from it. NaN beside a hole."""
        return _fit_planes(self.disparity, self.left[1] - self.left[0], self.up[1] - self.up[0])


def disparity_gain(intrinsics: Intrinsics) -> float:
    return intrinsics.fx * STOCK_WIDTH_PX / intrinsics.width * BASELINE_M


def reduce_frames(images: Iterable[np.ndarray], intrinsics: Intrinsics) -> Surfels:
    """`images` are in metres, with 0 for no data."""
    block, gain = max(1, round(intrinsics.width / _COLUMNS)), disparity_gain(intrinsics)
    columns, rows = (
        block * np.arange(size // block) + (block - 1) / 2 for size in (intrinsics.width, intrinsics.height)
    )
    means = [_block_means(np.ascontiguousarray(image, np.float32), block, gain) for image in images]
    disparity = np.array(means, np.float32).reshape(-1, len(rows), len(columns))
    return Surfels(disparity, (intrinsics.cx - columns) / intrinsics.fx, (intrinsics.cy - rows) / intrinsics.fy, gain)


def without_legs(surfels: Surfels, robot: Robot, state: State, eye: np.ndarray, axes: np.ndarray) -> Surfels:
    """`state`, `eye` and `axes` have one row per frame."""
    legs = robot.kinematics.legs(state.joint_position)
    chain = np.concatenate([legs.anchor[:, :, 1:], legs.foot[:, :, None]], 2).reshape(len(eye), -1, 3)
    chain = ((state.to_world(chain) - eye[:, None]) @ axes).reshape(-1, 4, 3, 3)
    bones = np.stack([chain[:, :, :-1], chain[:, :, 1:]], 3).reshape(len(eye), -1, 2, 3)
    disparity = surfels.disparity.copy()
    for frame, bone in np.argwhere(bones[..., 0].max(-1) > 0):
        _mask_bone(disparity[frame], surfels.left, surfels.up, surfels.gain, bones[frame, bone])
    return replace(surfels, disparity=disparity)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _block_means(image: np.ndarray, block: int, gain: float) -> np.ndarray:
    means = np.empty((image.shape[0] // block, image.shape[1] // block), np.float32)
    for row in range(means.shape[0]):
        for column in range(means.shape[1]):
            total, count = np.float32(0), 0
            for v in range(row * block, (row + 1) * block):
                for u in range(column * block, (column + 1) * block):
                    if image[v, u] > 0:
                        total += np.float32(1) / image[v, u]
                        count += 1
            means[row, column] = gain * total / count if 4 * count >= 3 * block * block else np.nan
    return means


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _fit_planes(disparity: np.ndarray, left_step: float, up_step: float) -> np.ndarray:
    count, rows, columns = disparity.shape
    planes = np.full((count, rows, columns, 4), np.nan, np.float32)
    for n in range(count):
        for row in range(1, rows - 1):
            for column in range(1, columns - 1):
                total = across = down = square = 0.0
                for v in range(-1, 2):
                    for u in range(-1, 2):
                        value = float(disparity[n, row + v, column + u])
                        total, square = total + value, square + value * value
                        across, down = across + u * value, down + v * value
                rest = abs(square - total * total / 9 - (across * across + down * down) / 6)
                planes[n, row, column, 0], planes[n, row, column, 3] = total / 9, np.sqrt(rest / 6)
                planes[n, row, column, 1], planes[n, row, column, 2] = across / 6 / left_step, down / 6 / up_step
    return planes


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _mask_bone(disparity: np.ndarray, left: np.ndarray, up: np.ndarray, gain: float, bone: np.ndarray) -> None:
    dx, dy, dz = bone[1, 0] - bone[0, 0], bone[1, 1] - bone[0, 1], bone[1, 2] - bone[0, 2]
    least = gain / (max(bone[0, 0], bone[1, 0]) + _LEG_REACH_M)
    for row in range(len(up)):
        for column in range(len(left)):
            if disparity[row, column] > least:
                depth = gain / disparity[row, column]
                x, y, z = depth - bone[0, 0], depth * left[column] - bone[0, 1], depth * up[row] - bone[0, 2]
                along = min(max((x * dx + y * dy + z * dz) / (dx * dx + dy * dy + dz * dz), 0.0), 1.0)
                if (x - along * dx) ** 2 + (y - along * dy) ** 2 + (z - along * dz) ** 2 < _LEG_REACH_M**2:
                    disparity[row, column] = np.nan

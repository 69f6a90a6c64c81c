"""Depth preparation, from raw frames to what the network takes. Training and replay share it."""

from functools import cache

import numpy as np

from policies.manifest import Blur, DepthInput
from twin.controller import View
from twin.depth import STOCK_WIDTH_PX, pixel_tangents


def view_of(depth: DepthInput) -> View:
    """The smallest render that gives the same prepared image as a camera's whole frame."""
    aspect = depth.camera.aspect
    return View(_sampled_shape(depth) or (round(STOCK_WIDTH_PX / aspect), STOCK_WIDTH_PX), aspect)


def _sampled_shape(depth: DepthInput) -> tuple[int, int] | None:
    if depth.rendered:
        return depth.rendered.shape
    return depth.size.shape if depth.resize == "nearest" else None


def sample_depth(depth: DepthInput, frames: np.ndarray) -> np.ndarray:
    """Only the pixels that `prepare_depth` reads. Taking them first changes nothing but the cost."""
    return _resized(frames, _sampled_shape(depth) or frames.shape[-2:], "nearest")


def prepare_depth(depth: DepthInput, metres: np.ndarray) -> np.ndarray:
    """[..., height, width] along the optical axis, of any size, with 0, NaN or infinity for no data."""
    image = sample_depth(depth, metres).astype(np.float32, copy=False)
    (near, far), (low, high), crop = depth.range_m, depth.output_range, depth.crop
    height, width = image.shape[-2:]
    if depth.distance == "ray":
        image = image * ray_lengths(depth, (height, width))
    hole = {"far": far, "near": near}[depth.invalid] if isinstance(depth.invalid, str) else depth.invalid
    image = np.where((image > 0) & (image < np.inf), image, np.float32(hole))
    image = image[..., crop.top : height - crop.bottom, crop.left : width - crop.right]
    if depth.blur:
        image = _blur_weights(image.shape[-2], depth.blur) @ image @ _blur_weights(image.shape[-1], depth.blur).T
    image = _resized(image.clip(near, far, out=image), depth.size.shape, depth.resize, depth.antialias)
    image -= near
    image *= (high - low) / (far - near)
    image += low
    return image


def ray_lengths(depth: DepthInput, shape: tuple[int, int]) -> np.ndarray:
    """Each pixel's distance along its ray, per metre along the optical axis."""
    left, up = pixel_tangents(np.array(depth.camera.horizontal_fov_deg), shape, depth.camera.aspect)
    return np.sqrt(1 + left**2 + up.T**2, dtype=np.float32)


def frames_kept(depth: DepthInput) -> int:
    return depth.frames + depth.delay_frames


def depth_input(depth: DepthInput, window: np.ndarray) -> np.ndarray:
    """[count, values] from [count, frames_kept, height, width] with the oldest first."""
    return window[:, : depth.frames][:, :: -1 if depth.order == "newest_first" else 1].reshape(len(window), -1)


def _resized(image: np.ndarray, shape: tuple[int, ...], method: str, antialias: bool = False) -> np.ndarray:
    """As `torch.nn.functional.interpolate`, which calls our two kinds of nearest `nearest-exact` and `nearest`."""
    if image.shape[-2:] == shape:
        return image
    sizes = list(zip(image.shape[-2:], shape, strict=True))
    if method.startswith("nearest"):
        rows, columns = (((np.arange(new) + (method == "nearest") / 2) * old / new).astype(int) for old, new in sizes)
        return image.take(rows, -2).take(columns, -1)
    rows, columns = (_resize_weights(old, new, method, antialias) for old, new in sizes)
    return rows @ image @ columns.T


@cache
def _resize_weights(old: int, new: int, method: str, antialias: bool) -> np.ndarray:
    """[new, old]"""
    pixel, step = np.arange(new)[:, None], old / new
    source = np.arange(old) if antialias or method == "area" else np.arange(-2, old + 2)
    away = abs(source + 0.5 - (pixel + 0.5) * step) / (max(step, 1) if antialias else 1)
    if method == "area":
        weights = 1.0 * ((source >= pixel * old // new) & (source < -(-(pixel + 1) * old // new)))
    elif method == "bilinear":
        weights = np.maximum(1 - away, 0)
    else:
        a = -0.5 if antialias else -0.75
        inner, outer = np.polyval([a + 2, -a - 3, 0, 1], away), a * np.polyval([1, -5, 8, -4], away)
        weights = np.select([away <= 1, away < 2], [inner, outer])
    weights = weights @ np.eye(old)[source.clip(0, old - 1)]
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


@cache
def _blur_weights(size: int, blur: Blur) -> np.ndarray:
    reach = blur.size // 2
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / blur.sigma) ** 2)
    mode = {"reflect": "reflect", "replicate": "edge", "zeros": "constant"}[blur.padding]
    padded = np.pad(np.eye(size), ((reach, reach), (0, 0)), mode)  # type: ignore[call-overload]
    return (np.lib.stride_tricks.sliding_window_view(padded, blur.size, 0) @ kernel / kernel.sum()).astype(np.float32)

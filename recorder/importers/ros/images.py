"""Depth images as `image_transport` publishes them."""

from __future__ import annotations

import io
import struct
from typing import Any

import numpy as np

from recorder import limits
from recorder.importers.depth_images import read_png
from recorder.importers.ros.samples import LeftOut

_CODEC_HEADER = struct.Struct("<iff")


def depth_counts(message: Any) -> np.ndarray:
    """In millimetres, if the message holds metres."""
    if hasattr(message, "format"):
        return _compressed(message.format, message.data.tobytes())
    kind = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}.get(message.encoding)
    if kind is None:
        raise LeftOut(f"its encoding, {message.encoding}, is not one of depth")
    limits.check_image(message.width, message.height)
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    if message.step < message.width * dtype.itemsize:
        raise LeftOut("its rows are shorter than its width")
    pixels = np.ndarray((message.height, message.width), dtype, message.data, strides=(message.step, dtype.itemsize))
    return _millimetres(pixels) if kind == "f4" else pixels.astype(np.uint16)


def holds_metres(message: Any) -> bool:
    return (message.format if hasattr(message, "format") else message.encoding).startswith("32FC1")


def _millimetres(metres: np.ndarray) -> np.ndarray:
    return np.rint(1000 * np.where((metres > 0) & (metres < 65.535), metres, 0)).astype(np.uint16)


def _compressed(form: str, data: bytes) -> np.ndarray:
    if "compressedDepth" not in form:
        if not data.startswith(b"\x89PNG"):
            raise LeftOut("its compression loses depth. Record the compressedDepth topic instead")
        return read_png(io.BytesIO(data))
    _, numerator, shift = _CODEC_HEADER.unpack_from(data)
    body = data[_CODEC_HEADER.size :]
    counts = _run_length_decoded(body) if "rvl" in form else read_png(io.BytesIO(body))
    if form.startswith("32FC1"):  # stored as inverse depth
        return _millimetres(np.divide(numerator, counts - shift, out=np.zeros(counts.shape), where=counts > 0))
    return counts


def _run_length_decoded(data: bytes) -> np.ndarray:
    """Wilson's RVL: runs of zeros and of differences, as numbers of three bits a nibble, the fourth meaning 'more'."""
    width, height = struct.unpack_from("<II", data)
    limits.check_image(width, height)
    words = np.frombuffer(data[8 : 12 + 4 * width * height], "<u4")  # no pixel takes more than a word
    nibbles = (words[:, None] >> np.arange(28, -1, -4)).ravel() & 15
    starts = np.flatnonzero(np.r_[True, nibbles[:-1] < 8])
    place = np.arange(len(nibbles)) - np.repeat(starts, np.diff(np.r_[starts, len(nibbles)]))
    numbers = np.add.reduceat((nibbles & 7) << 3 * np.minimum(place, 10), starts)
    seen, is_difference = np.zeros(width * height, bool), np.zeros(len(numbers), bool)
    pixel = at = 0
    while pixel < len(seen):
        zeros, run = numbers[at : at + 2].tolist()
        seen[pixel + zeros : pixel + zeros + run] = is_difference[at + 2 : at + 2 + run] = True
        pixel, at = pixel + zeros + run, at + 2 + run
    folded, pixels = numbers[is_difference], np.zeros(len(seen), np.uint16)
    pixels[seen] = np.cumsum((folded >> 1) ^ -(folded & 1))
    return pixels.reshape(height, width)

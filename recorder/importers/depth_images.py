"""Folders of 16-bit depth PNGs, each named after its time."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from recorder import limits
from recorder.errors import InputError
from recorder.importers.column_map import LENS
from recorder.importers.intake import UNIX_TIME_FROM_S, Intake
from recorder.importers.sources import is_depth_png
from recorder.session import NO_NUMBER, Intrinsics
from recorder.storage.layout import Camera
from recorder.writer import Frame

_NUMBER = r"\d+(?:\.\d+)?"


def import_images(folder: Path, intake: Intake) -> None:
    if "metres_per_count" not in intake.map.depth:
        intake.note(
            "Depth is taken to be in millimetres. For another unit, set `depth: {metres_per_count: }` in a map."
        )
    timed = sorted((_time_of(file, intake), file) for file in folder.iterdir() if is_depth_png(file))
    scale, camera, left = intake.map.depth.get("metres_per_count", 0.001), None, []
    for (time, file), number in zip(timed, _frame_numbers([file for _, file in timed])):
        try:
            with file.open("rb") as source:
                pixels = read_png(source)
        except InputError as error:
            left.append(f"{file.name}. {error}")
            continue
        camera = camera or camera_from_map(intake, pixels, scale) or Camera(_lens_beside(file, pixels, intake), scale)
        if pixels.shape != (camera.intrinsics.height, camera.intrinsics.width):
            raise InputError(f"{file} has another size than the images before it.")
        intake.add_frame(Frame(camera, time, number, pixels, {}))
    if left:
        intake.note(f"Left out: {len(left)} of the images, the first being {left[0]}")


def _frame_numbers(files: list[Path]) -> list[int]:
    """The first number in each name, where that rises from one to the next and is not a date."""
    firsts = [re.findall(_NUMBER, file.stem)[0] for file in files]
    numbers = [int(first) for first in firsts if first.isdecimal() and int(first) < UNIX_TIME_FROM_S]
    counted = len(numbers) == len(files) and numbers == sorted(set(numbers))
    return numbers if counted else [NO_NUMBER] * len(files)


def read_png(file: BinaryIO) -> np.ndarray:
    from PIL import PngImagePlugin

    try:
        image = PngImagePlugin.PngImageFile(file)
        limits.check_image(*image.size)
        if not image.mode.startswith("I"):
            raise InputError("It is not a 16-bit image of one channel.")
        image.verify()  # decoding skips the checksums
        file.seek(0)
        return np.asarray(PngImagePlugin.PngImageFile(file)).astype(np.uint16)
    except (OSError, SyntaxError, ValueError, IndexError) as error:
        raise InputError(f"It is not a whole PNG image: {error}.") from error


def camera_from_map(intake: Intake, pixels: np.ndarray, metres_per_count: float) -> Camera | None:
    if "fx" not in intake.map.depth:
        return None
    height, width = pixels.shape
    return Camera(Intrinsics(width, height, *(intake.map.depth[key] for key in LENS)), metres_per_count)


def _time_of(file: Path, intake: Intake) -> float:
    """The last number in the name. A date since 2001 shows its own unit by its size."""
    numbers = re.findall(_NUMBER, file.stem)
    if numbers and "seconds_per_count" in intake.map.depth:
        return float(numbers[-1]) * intake.map.depth["seconds_per_count"]
    for per_second in (1, 1e3, 1e6, 1e9) if numbers else ():
        if UNIX_TIME_FROM_S < float(numbers[-1]) / per_second < limits.TIME_S:
            return float(numbers[-1]) / per_second
    raise InputError(
        f"{file}: the name does not end in a Unix time. If it ends in another number, "
        "say in a map how many seconds that counts: `depth: {seconds_per_count: 0.0333}`."
    )


def _lens_beside(file: Path, pixels: np.ndarray, intake: Intake) -> Intrinsics:
    found = {}
    for path in [*file.parent.glob("*.json"), *file.resolve().parent.parent.glob("*.json")]:
        text = path.read_bytes() if path.is_file() and path.stat().st_size < limits.YAML_BYTES else b""
        if b"intrinsic_matrix" in text.replace(b"\0", b""):
            lens = _open3d_lens(text, path)
            found.update({lens: path} if (lens.height, lens.width) == pixels.shape else {})
    if len(found) != 1:
        raise InputError(
            f"{file.parent} has {'several camera files' if found else 'no camera file'} for images of its size. "
            "Give the intrinsics in a map: `depth: {fx: , fy: , cx: , cy: }`."
        )
    lens, path = found.popitem()
    intake.note(f"The intrinsics are those of {path.name}.")
    return lens


def _open3d_lens(text: bytes, path: Path) -> Intrinsics:
    """The matrix is stored by columns."""
    try:
        entries = json.loads(text)
        fx, _, zero, _, fy, _, cx, cy, _ = map(float, entries["intrinsic_matrix"])
        if zero:
            raise ValueError("its matrix is stored by rows")
        return Intrinsics(int(entries["width"]), int(entries["height"]), fx, fy, cx, cy)
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(
            f"{path} is not a camera file as Open3D writes one ({error}). Mend it, or give `depth` in a map."
        ) from error

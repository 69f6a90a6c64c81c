"""Parameters, obstacles and numbers in the words and units that people use."""

import re

import numpy as np

from recorder.description import LEGS
from twin.parameters import TABLE

JOINT_KINDS = ("hip roll", "hip pitch", "knee")
SIGNALS = {
    "velocity": ("Velocity", 1, "m/s"),
    "clearance": ("Foot clearance", 1000, "mm"),
    "height_map": ("Height map", 1000, "mm"),
}
"""What a policy estimates: its name, and the factor and unit in which its errors are shown."""
_UNIT_SUFFIX = re.compile(r"_(kg|m|s|kgm2|nm|nms|rads?|ms2|deg|px)$")
_TITLES = {
    "torso_com_shift_m": "Centre of mass",
    "friction": "Ground friction",
    "no_load_speed_rads": "No-load speed",
    "camera_rpy_deg": "Camera angle",
    "camera_horizontal_fov_deg": "Camera field of view",
    "camera_min_range_m": "Camera near limit",
    "camera_subpixel_noise_px": "Camera noise",
    "accel_bias_ms2": "Accelerometer bias",
}
_SMALLER_UNITS = {"s": "ms", "m": "mm", "rad": "mrad", "rad/s": "mrad/s"}


def title(name: str, part: str = "") -> str:
    """`Action delay`, `Camera pitch` or `Armature, knee`."""
    whole = _TITLES.get(name) or _UNIT_SUFFIX.sub("", name).replace("_", " ").capitalize()
    if part and name == "camera_rpy_deg":
        return f"Camera {part}"
    return f"{whole}, {part}" if part else whole


def parts(name: str) -> tuple[str, ...]:
    """What a parameter's components are called; a leg's three joints repeat for each leg."""
    vector = ("roll", "pitch", "yaw") if name == "camera_rpy_deg" else ("x", "y", "z")
    return {1: ("",), 3: vector, 12: JOINT_KINDS}[TABLE[name].size]


def component(name: str, index: int) -> str:
    return f"{LEGS[index // 3]} {JOINT_KINDS[index % 3]}" if TABLE[name].size == 12 else parts(name)[index]


def display_unit(name: str) -> tuple[float, str]:
    """A factor from the stored value, and the unit that it gives."""
    unit = TABLE[name].unit
    small = unit in _SMALLER_UNITS and name not in ("no_load_speed_rads", "joint_velocity_noise_rads")
    return (1000, _SMALLER_UNITS[unit]) if small else (1, unit)


def number(value: float) -> str:
    """Three significant digits, without an exponent."""
    if np.isinf(value):
        return "∞"
    return np.format_float_positional(round(value, 9) + 0.0, 3, fractional=False, trim="-").replace("-", "−")


def quantity(name: str, *values: float) -> str:
    """`24 ms`, or `0 to 15 ms`."""
    factor, unit = display_unit(name)
    numbers = " to ".join(dict.fromkeys(number(factor * value) for value in values))
    return numbers + (unit if unit in ("", "°") else f" {unit}")


def interval(name: str, low: float, high: float) -> str:
    if np.isnan(low):
        return "unknown" if np.isnan(high) else f"at most {quantity(name, high)}"
    return f"at least {quantity(name, low)}" if np.isnan(high) else quantity(name, low, high)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"

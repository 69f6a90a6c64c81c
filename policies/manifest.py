"""The policy manifest: everything about an exported network that the network itself does not say."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError, model_validator

from recorder.description import LEGS
from recorder.errors import InputError
from recorder.yaml_file import read_yaml

FORMAT_VERSION = 1
UNKNOWN = "FILL_IN"
"""What a draft holds where only the user knows the value."""

Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(gt=0, le=4096)]
Numbers = float | list[float]
Order = Literal["oldest_first", "newest_first"]
Shape = list[Count] | None
"""Of one robot's tensor, with 1 in the place of the batch. Only TorchScript needs it: ONNX files state their shapes."""
TERM_SIZES = {
    "angular_velocity": 3,
    "gravity": 3,
    "roll_pitch": 2,
    "command": 3,
    "joint_position": 12,
    "joint_velocity": 12,
    "last_action": 12,
}


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _require_size(numbers: Numbers, size: int, name: str) -> None:
    _require(np.shape(numbers) in {(), (size,)}, f"{name} must be one number or a list of {size}")


class Term(_Section):
    """The observation holds `scale` times the chosen `components` of the quantity, plus `offset`."""

    name: Literal[
        "angular_velocity",
        "gravity",
        "roll_pitch",
        "command",
        "joint_position",
        "joint_velocity",
        "last_action",
        "constant",
        "clock",
    ]
    scale: Numbers = 1.0
    offset: Numbers = 0.0
    components: list[NonNegativeInt] | None = Field(None, min_length=1)
    value: list[float] = []
    """Of a `constant`."""
    period_s: Positive | None = None
    phases: list[float] = Field([0.0, 0.25], min_length=1)
    """A `clock` is sin(2π(time / period_s + phase)) for each phase: by default a sine and a cosine."""

    @property
    def full_size(self) -> int:
        return (TERM_SIZES | {"constant": len(self.value), "clock": len(self.phases)})[self.name]

    @property
    def size(self) -> int:
        return len(self.components) if self.components else self.full_size

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require(bool(self.value) == (self.name == "constant"), "a constant, and no other term, takes a list as value")
        _require(bool(self.period_s) == (self.name == "clock"), "a clock, and no other term, takes period_s")
        _require(max(self.components or [0]) < self.full_size, f"{self.name} has {self.full_size} components")
        _require_size(self.scale, self.size, f"the scale of {self.name}")
        _require_size(self.offset, self.size, f"the offset of {self.name}")
        return self


class HistoryLayout(_Section):
    length: Count = 1
    order: Order = "oldest_first"
    group_by: Literal["step", "term"] = "step"
    start: Literal["first", "zeros"] = "first"
    """What fills the history when the policy starts."""
    includes_current: bool = True


class Observation(_Section):
    input: str
    """Takes the history, which by default is the newest observation alone."""
    current_input: str | None = None
    """Takes the newest observation, where the network wants it apart from the history."""
    terms: list[Term] = Field(min_length=1)
    clip: Positive | None = None
    history: HistoryLayout = HistoryLayout()
    shape: Shape = None

    @property
    def size(self) -> int:
        return sum(term.size for term in self.terms)

    @property
    def layout(self) -> list[tuple[Term, slice]]:
        """Each term with its place in one observation."""
        ends = np.cumsum([term.size for term in self.terms]).tolist()
        return [(term, slice(end - term.size, end)) for term, end in zip(self.terms, ends, strict=True)]


class Size(_Section):
    height: Count
    width: Count

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width


class Crop(_Section):
    top: NonNegativeInt = 0
    bottom: NonNegativeInt = 0
    left: NonNegativeInt = 0
    right: NonNegativeInt = 0


class Blur(_Section):
    size: Count
    sigma: Positive
    padding: Literal["reflect", "replicate", "zeros"] = "reflect"

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require(self.size % 2, "size must be odd")
        return self


class Camera(_Section):
    position_m: tuple[float, float, float]
    rpy_deg: tuple[float, float, float]
    horizontal_fov_deg: Annotated[float, Field(gt=0, lt=180)]
    aspect: Positive


class DepthInput(_Section):
    """A frame goes through the steps in the order of these fields."""

    input: str
    rendered: Size | None = None
    """The size of the trainer's camera image. Each of its pixels takes the frame's pixel under its centre."""
    distance: Literal["axis", "ray"] = "axis"
    invalid: Literal["far", "near"] | float = "far"
    """What a pixel with no data becomes: an end of `range_m`, or so many metres."""
    crop: Crop = Crop()
    blur: Blur | None = None
    range_m: tuple[float, float]
    size: Size
    resize: Literal["nearest", "nearest_floor", "area", "bilinear", "bicubic"] = "nearest"
    antialias: bool = False
    output_range: tuple[float, float]
    frames: Count = 1
    order: Order = "oldest_first"
    delay_frames: Annotated[int, Field(ge=0, le=100)] = 0
    every_steps: Count = 1
    camera: Camera
    shape: Shape = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require(self.range_m[0] < self.range_m[1], "range_m must be [near, far]")
        _require(self.output_range[0] != self.output_range[1], "output_range must be two different values")
        _require(not self.antialias or self.resize in {"bilinear", "bicubic"}, "antialias needs bilinear or bicubic")
        if self.rendered is None:
            _require(self.crop == Crop() and not self.blur, "crop and blur count pixels of `rendered`, which is absent")
        else:
            crop, (height, width) = self.crop, self.rendered.shape
            left = min(height - crop.top - crop.bottom, width - crop.left - crop.right)
            _require(left > 0, "crop leaves no image")
            _require(not self.blur or self.blur.size <= left, "blur.size is larger than the image")
        return self


class Link(_Section):
    """An output that becomes an input."""

    input: str
    output: str
    shape: Shape = None


class Vision(_Section):
    """A second network, which runs only when a frame is taken in. Its outputs are held in between."""

    network: str
    feeds: list[Link] = Field(min_length=1)


class Output(_Section):
    output: str
    """An output of the network, or a tensor or submodule inside it."""
    slice: tuple[NonNegativeInt, PositiveInt] | None = None
    scale: Numbers = 1.0


class Action(Output):
    """target = default_pose + scale * the clipped action."""

    clip: Positive | None = None


class Length(Output):
    """metres = scale * output + offset_m."""

    offset_m: float = 0.0
    clip_m: tuple[float, float] | None = None
    """The limits to which the trainer clipped the true value."""

    @model_validator(mode="after")
    def _check_clip(self) -> Self:
        _require(not self.clip_m or self.clip_m[0] < self.clip_m[1], "clip_m must be [low, high]")
        return self


class FootClearance(Length):
    legs: list[str] = list(LEGS)

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require(sorted(self.legs) == sorted(LEGS), f"legs must be {', '.join(LEGS)} in the network's order")
        return self


class Axis(_Section):
    start: float
    stop: float
    count: Annotated[int, Field(gt=0, le=256)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require((self.start == self.stop) == (self.count == 1), "start and stop must differ, unless count is 1")
        return self

    @property
    def values(self) -> np.ndarray:
        return np.linspace(self.start, self.stop, self.count)


class HeightMap(Length):
    x: Axis
    y: Axis
    fastest: Literal["x", "y"] = "y"


class Estimates(_Section):
    velocity: Output | None = None
    foot_clearance: FootClearance | None = None
    height_map: HeightMap | None = None
    next_observation: Output | None = None


class Trainer(_Section):
    model: str | None = None
    """The trainer's URDF or MJCF file, to which `trained_ranges` are relative."""
    physics_dt: Annotated[float, Field(ge=1e-4)] | None = None
    nominal: dict[str, Numbers] = {}
    """Parameters that the trainer set in its own configuration, such as `armature_kgm2`."""
    commands: Annotated[list[tuple[float, float]], Field(min_length=3, max_length=3)] | None = None
    """The lowest and highest forward speed, sideways speed and yaw rate that training asked for."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require(all(low <= high for low, high in self.commands or []), "each of commands must be [low, high]")
        return self


class Manifest(_Section):
    """Per-joint values are one number, or a list in the order of `joints`. Files are relative to the manifest."""

    format_version: Literal[1]
    name: str
    robot: str
    network: str
    rate_hz: Annotated[float, Field(ge=1, le=2000)]
    joints: list[str]
    default_pose: Numbers
    kp: Numbers
    kd: Numbers
    action: Action
    observation: Observation
    depth: DepthInput | None = None
    vision: Vision | None = None
    memory: list[Link] = []
    estimates: Estimates = Estimates()
    trainer: Trainer = Trainer()
    trained_ranges: dict[str, list] | None = None
    trace: str | None = None
    """The exporter's record of the policy in its own simulator."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require(len(set(self.joints)) == len(self.joints) == 12, "joints must list 12 different names")
        for name in ("default_pose", "kp", "kd"):
            _require_size(getattr(self, name), 12, name)
        _require_size(self.action.scale, 12, "action.scale")
        _require(np.all(self.action.scale), "action.scale must not be zero")
        _require(np.min(self.kp) > 0 and np.min(self.kd) >= 0, "kp must be positive, and kd not negative")
        _require(self.depth or not self.vision, "vision needs a depth section")
        steps = 1 / self.rate_hz / (self.trainer.physics_dt or 1 / self.rate_hz)
        _require(abs(steps - max(round(steps), 1)) < 1e-3, "trainer.physics_dt must divide the period of rate_hz")
        return self

    def joint_order(self, joints: tuple[str, ...]) -> np.ndarray:
        """For each of the network's joints, its index among a robot's `joints`."""
        if absent := [name for name in self.joints if name not in joints]:
            raise InputError(
                f"The policy {self.name} is for the robot {self.robot} and drives {absent[0]}, "
                f"but this robot's joints are {', '.join(joints)}."
            )
        return np.array([joints.index(name) for name in self.joints])


def load_manifest(path: Path) -> Manifest:
    return parse_manifest(read_yaml(path), str(path))


def parse_manifest(entries: Any, source: str) -> Manifest:
    if not isinstance(entries, dict) or "format_version" not in entries:
        raise InputError(f"{source} is not a policy manifest: it has no format_version.")
    if isinstance(entries["format_version"], int) and entries["format_version"] > FORMAT_VERSION:
        raise InputError(f"{source} has format_version {entries['format_version']!r}: it needs a newer PIE Twin.")
    if blanks := list(unknown_fields(entries)):
        raise InputError(f"{source} is a draft: replace {UNKNOWN} in {', '.join(blanks)}.")
    try:
        return Manifest.model_validate(entries)
    except ValidationError as error:
        problems = {_place(entries, problem): _reason(problem) for problem in error.errors()}
        text = "; ".join(f"{place}: {reason}" if place else reason for place, reason in list(problems.items())[:5])
        raise InputError(f"{source}: {text}.") from error


def unknown_fields(entries: Any, place: str = "") -> Iterator[str]:
    if isinstance(entries, dict | list) and place.count(".") < 5:
        for key, value in entries.items() if isinstance(entries, dict) else enumerate(entries):
            yield from unknown_fields(value, f"{place}.{key}")
    elif entries == UNKNOWN:
        yield place[1:]


def _place(entries: Any, problem: Any) -> str:
    """The path in the user's file, without the names of the types that pydantic tried there."""
    keys = []
    for key in problem["loc"]:
        if (isinstance(entries, dict) and key in entries) or (isinstance(entries, list) and key in range(len(entries))):
            keys.append(key)
            entries = entries[key]
    return ".".join(map(str, keys + list(problem["loc"][-1:] if problem["type"] == "missing" else [])))


def _reason(problem: Any) -> str:
    plain = {"extra_forbidden": "there is no such field", "missing": "missing"}
    return plain.get(problem["type"], problem["msg"].removeprefix("Value error, "))

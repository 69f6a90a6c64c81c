"""The results of one analysis as typed data, and the folder that holds them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from analysis.findings import Finding
from recorder.description import LEGS, RobotDescription
from recorder.errors import InputError
from twin.parameters import Estimate, Parameters
from twin.ranges import Ranges, load_ranges, parse_ranges
from twin.scene import Scene

FORMAT_VERSION = 1
POSE = ["x", "y", "z", "qx", "qy", "qz", "qw"]
VELOCITY = ["vx", "vy", "vz"]
CLEARANCE = [f"clearance_{leg}" for leg in LEGS]
CONTACT = [f"contact_{leg}" for leg in LEGS]
Numbers = float | list[float | None] | None


def per_joint(signal: str) -> list[str]:
    """Columns such as `q_0` to `q_11`, in the robot description's joint order."""
    return [f"{signal}_{joint}" for joint in range(12)]


class Interval(BaseModel):
    """An `Estimate` as JSON holds it."""

    value: Numbers
    low: Numbers
    high: Numbers
    note: str = ""

    @classmethod
    def of(cls, estimate: Estimate) -> "Interval":
        def plain(values: np.ndarray) -> Numbers:
            known = [float(value) if np.isfinite(value) else None for value in values]
            return known[0] if len(known) == 1 else known

        return cls(value=plain(estimate.value), low=plain(estimate.low), high=plain(estimate.high), note=estimate.note)

    def estimate(self) -> Estimate:
        value, low, high = (np.atleast_1d(np.array(part, float)) for part in (self.value, self.low, self.high))
        return Estimate(value, low, high, self.note)


def plain_parameters(parameters: Parameters) -> dict[str, list[float | None]]:
    return {name: [float(v) if np.isfinite(v) else None for v in values] for name, values in parameters.items()}


def _parameters(plain: dict[str, list[float | None]]) -> Parameters:
    return {name: np.array([np.inf if v is None else v for v in values]) for name, values in plain.items()}


class Cause(BaseModel):
    """One thing changed in the fitted twin, and the share of its ensemble that then clears the obstacle."""

    change: str
    description: str
    success: float


class ObstacleResult(BaseModel):
    time: float
    kind: str
    size_m: float
    outcome: Literal["cleared", "fell", "stuck"]
    success_as_trained: float | None = None
    success_as_fitted: float | None = None
    start: float
    end: float
    attempt: int
    goal: list[float] = []
    """x and y of the base once it is past the obstacle."""
    causes: list[Cause] = []
    """For a failure: the changes that mend it best come first."""


class Span(BaseModel):
    start: float
    end: float


class Moment(BaseModel):
    time: float
    kind: str
    """`marker`, `fall`, or `worst_` and a signal's name."""
    text: str


class Skipped(BaseModel):
    analysis: str
    reason: str


class Summary(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    simulated: bool = False
    robot: dict
    session: str
    """The session file, relative to the results folder if it lies within."""
    policy: str | None = None
    """What `--policy` takes: a bundled name, or the copy within the results folder."""
    policy_name: str | None = None
    sim: str = "mujoco"
    seed: int = 0
    fingerprint: str = ""
    """Of the inputs and options, so that a campaign can skip what is finished."""
    start: float
    end: float
    attempts: list[Span] = []
    findings: list[Finding] = []
    parameters: dict[str, Interval] = {}
    reproducing: dict[str, Interval] = {}
    """Sensor values, beyond the measured ones, that give the twin the estimator's errors of the field."""
    nominal: dict[str, list[float | None]] = {}
    """The twin as trained. None is a limit that it does not have."""
    fitted: dict[str, list[float | None]] = {}
    trained_ranges: dict[str, list] | None = None
    obstacles: list[ObstacleResult] = []
    moments: list[Moment] = []
    metrics: dict[str, float | None] = {}
    skipped: list[Skipped] = []


@contextmanager
def _whole(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A damaged file makes zipfile, NumPy and Arrow raise nearly anything.
        raise InputError(f"{path} is damaged: analyse the session again. ({error})") from error


@dataclass(frozen=True)
class Results:
    """A results folder. Its files are read when first asked for; one that the session did not allow is None."""

    folder: Path
    summary: Summary

    def table(self, name: str, columns: list[str] | None = None) -> pd.DataFrame | None:
        """`measured`, `estimated`, `twin_as_trained`, `twin_as_fitted`, `joints`, `actions_replay` or `comparison`."""
        path = self.folder / f"{name}.parquet"
        with _whole(path):
            return pd.read_parquet(path, columns=columns) if path.exists() else None

    def arrays(self, name: str) -> dict[str, np.ndarray] | None:
        path = self.folder / f"{name}.npz"
        if not path.exists():
            return None
        with _whole(path), np.load(path) as stored:
            return dict(stored)

    @cached_property
    def height_maps(self) -> dict[str, np.ndarray] | None:
        return self.arrays("height_maps")

    @cached_property
    def scene(self) -> Scene | None:
        boxes = self.arrays("scene")
        return Scene(boxes["centre"], boxes["half"], boxes["quat_xyzw"]) if boxes else None

    @property
    def robot(self) -> RobotDescription:
        return RobotDescription.from_dict(self.summary.robot, str(self.folder))

    @property
    def estimates(self) -> dict[str, Estimate]:
        return {name: interval.estimate() for name, interval in self.summary.parameters.items()}

    @property
    def nominal(self) -> Parameters:
        return _parameters(self.summary.nominal)

    @property
    def fitted(self) -> Parameters:
        return _parameters(self.summary.fitted)

    @property
    def trained_ranges(self) -> Ranges | None:
        entries = self.summary.trained_ranges
        return None if entries is None else parse_ranges(entries, str(self.folder))

    @property
    def proposed_ranges(self) -> Ranges:
        return load_ranges(self.folder / "ranges.yaml")

    @property
    def session_path(self) -> Path:
        return self.folder / self.summary.session

    @property
    def policy(self) -> str | None:
        """What `load_policy` takes."""
        name = self.summary.policy
        return str(self.folder / name) if name and (self.folder / name).exists() else name


def load_results(folder: Path | str) -> Results:
    path = Path(folder) / "summary.json"
    try:
        entries = json.loads(path.read_bytes())
        if isinstance(entries, dict) and entries.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError(f"{path} has format version {entries['format_version']}: it needs a newer PIE Twin.")
        return Results(Path(folder), Summary.model_validate(entries))
    except (OSError, ValueError, ValidationError) as error:
        raise InputError(f"{folder} holds no results of `pietwin analyze`: no readable summary.json.") from error


def find_results(root: Path, depth: int = 4) -> list[Results]:
    """The results folders at most `depth` levels under `root`, outside hidden folders."""
    try:
        return [load_results(root)]
    except InputError:
        inside = sorted(path for path in root.glob("[!.]*/") if not path.is_symlink()) if depth else []
        return [results for path in inside for results in find_results(path, depth - 1)]

"""Why two records of the same signal differ: the simplest wiring mistake that turns one into the other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

Kind = Literal["frozen", "scale", "sign", "offset", "order", "alternative", "unexplained"]
_KEPT_SHARE, _RUNAWAY = 0.95, 100
_EXPLAINED = 0.3
"""The share of the difference that a mistake may leave."""
_UNITS = {
    180 / np.pi: "degrees for radians",
    np.pi / 180: "a conversion to radians too many",
    9.81: "m/s² for a unit vector or g",
    1 / 9.81: "g for m/s²",
    1000.0: "thousandths",
    30 / np.pi: "rpm for rad/s",
}


@dataclass(frozen=True)
class Mismatch:
    """Column i of what was found is slope[i] * expected[source[i]] + offset[i], or else the named `alternative`."""

    kind: Kind
    columns: np.ndarray
    """Those that differ."""
    error: float
    relative: float
    """The error over the expected signal's own variation."""
    source: np.ndarray
    slope: np.ndarray
    offset: np.ndarray
    alternative: str = ""

    def details(self, names: Sequence[str], unit: str = "") -> list[str]:
        """What each column that differs is, with like columns together."""
        groups: dict[str, list[str]] = {}
        for column in self.columns:
            groups.setdefault(self._detail(column, names, unit), []).append(names[column])
        if self.alternative or [len(members) for members in groups.values()] == [len(names)]:
            return [f"it {next(iter(groups))}"]
        return [f"{'each of ' * (len(members) > 1)}{', '.join(members)} {text}" for text, members in groups.items()]

    def _detail(self, column: int, names: Sequence[str], unit: str) -> str:
        slope, offset = self.slope[column], self.offset[column]
        match self.kind:
            case "frozen":
                return "does not change"
            case "sign":
                return "has the opposite sign"
            case "offset":
                return f"is off by {offset:+.2g} {unit}".rstrip()
            case "order":
                return f"follows {'minus ' * bool(slope < 0)}{names[self.source[column]]}"
            case "scale":
                units = [f" ({text})" for factor, text in _UNITS.items() if abs(abs(slope) / factor - 1) < 0.02]
                return f"is {slope:.3g} times what it should be{''.join(units)}"
            case "alternative":
                return self.alternative
        return f"differs by {self.error:.2g} {unit}".rstrip() + " RMS"


def rms(difference: np.ndarray) -> float:
    """Of [rows, columns], without the worst few rows, where a sample may have been lost."""
    squares = np.sort(np.mean(np.square(difference, dtype=float), 1))
    return float(np.sqrt(squares[: max(round(_KEPT_SHARE * len(squares)), 1)].mean()))


def explain(
    found: np.ndarray, expected: np.ndarray, noise: float, alternatives: dict[str, np.ndarray] | None = None
) -> Mismatch:
    """Both are [rows, columns]. `noise` is a difference too small to matter; `alternatives` are other suspects."""
    # A network that feeds on its own output can run away, and those rows would outweigh all others.
    rows = np.argsort(abs(expected).max(1), kind="stable")[: max((abs(expected).max(1) < _RUNAWAY).sum(), 10)]
    found, expected = found[rows].astype(float), expected[rows].astype(float)
    same, ones, zeros = np.arange(found.shape[1]), np.ones(found.shape[1]), np.zeros(found.shape[1])
    errors = np.array([rms((found - expected)[:, [column]]) for column in same])
    differs = errors >= max(min(noise / 2, errors.max()), 0.03 * errors.max())
    error, variation = rms(found - expected), rms(expected - expected.mean(0))

    suspects: list[tuple[Kind, np.ndarray, tuple]] = []
    moving = (expected.std(0) > noise)[differs].any()
    if moving or not found[:, differs].any():
        suspects.append(("frozen", np.where(differs, np.median(found, 0), expected), (same, zeros, zeros)))
    lines: list[tuple[Kind, tuple]] = [
        ("sign", (same, np.where(differs, -1.0, 1.0), zeros)),
        ("scale", _line(found, expected, differs, with_offset=False, reorder=False)),
        ("offset", (same, ones, np.where(differs, np.median(found - expected, 0), 0))),
        ("order", _line(found, expected, differs, with_offset=False, reorder=True)),
        ("scale", _line(found, expected, differs, with_offset=True, reorder=False)),
        ("order", _line(found, expected, differs, with_offset=True, reorder=True)),
    ]
    suspects += [
        ("alternative", values[rows], (same, ones, zeros, name)) for name, values in (alternatives or {}).items()
    ]
    suspects += [(kind, expected[:, line[0]] * line[1] + line[2], line) for kind, line in lines]
    left = np.array([rms(found - values) for _, values, _ in suspects])
    kind, _, line = suspects[int(np.argmax(left <= 1.5 * left.min() + 0.02 * min(noise, error)))]
    if left.min() > _EXPLAINED * error:
        kind, line = "unexplained", (same, ones, zeros)
    elif kind == "scale" and np.allclose(line[1][differs], -1, atol=0.03):
        kind = "sign"
    return Mismatch(kind, np.flatnonzero(differs), error, error / max(variation, noise), *line)


def _line(
    found: np.ndarray, expected: np.ndarray, differs: np.ndarray, with_offset: bool, reorder: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Least squares for each column that differs, on its own expected column or on the one that fits best."""
    same = np.arange(found.shape[1])
    found_mean, expected_mean = (values.mean(0) * with_offset for values in (found, expected))
    products, squares = (found - found_mean).T @ (expected - expected_mean), ((expected - expected_mean) ** 2).sum(0)
    slopes = products / (squares + 1e-12)
    fit = slopes * products * (1 + 1e-6 * np.eye(len(same)))
    source = np.where(differs & (fit.max(1) > 0), fit.argmax(1), same) if reorder else same
    slope = np.where(differs, slopes[same, source], 1)
    return source, slope, np.where(differs, found_mean - slope * expected_mean[source], 0)

"""Randomization ranges: their file, and drawing robots from them."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from recorder.errors import InputError
from recorder.yaml_file import read_yaml
from twin.parameters import Parameters, batch, parameter

FORMAT_VERSION = 1
Ranges = dict[str, np.ndarray]
"""[1, 2] or [size, 2] by parameter name: low and high. A parameter that is absent is held at its nominal value."""


def parse_ranges(entries: Any, source: str) -> Ranges:
    """Each entry is [low, high], or one such pair per component; three pairs serve every leg."""
    if not isinstance(entries, dict):
        raise InputError(f"{source} must map parameter names to [low, high].")
    ranges = {}
    for name, entry in entries.items():
        row = parameter(name)
        try:
            pairs = np.atleast_2d(np.array(entry, float))
        except (TypeError, ValueError, OverflowError):
            pairs = np.empty((0, 0))
        if pairs.shape not in {(1, 2), (min(3, row.size), 2), (row.size, 2)} or not np.isfinite(pairs).all():
            raise InputError(f"{source}: {name} must be [low, high], or {row.size} such pairs, not {entry!r}.")
        if (pairs[:, 0] > pairs[:, 1]).any() or (pairs < row.least).any():
            raise InputError(f"{source}: {name} needs {row.least:g} <= low <= high, not {entry!r}.")
        row.check_most(pairs, f"{source}: ")
        ranges[name] = pairs if len(pairs) == 1 else np.resize(pairs, (row.size, 2))
    return ranges


def plain_ranges(ranges: Ranges) -> dict[str, list]:
    """The shortest lists that `parse_ranges` reads back."""
    plain = {}
    for name, pairs in ranges.items():
        period = next(n for n in (1, 3, len(pairs)) if (pairs == np.resize(pairs[:n], pairs.shape)).all())
        plain[name] = pairs[0].tolist() if period == 1 else pairs[:period].tolist()
    return plain


def load_ranges(path: Path) -> Ranges:
    entries = read_yaml(path)
    if isinstance(entries, dict) and entries.pop("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{path} has a format_version other than {FORMAT_VERSION}: it needs a newer PIE Twin.")
    return parse_ranges(entries, str(path))


def ranges_yaml(ranges: Ranges) -> str:
    entries = {"format_version": FORMAT_VERSION, **plain_ranges(ranges)}
    return yaml.safe_dump(entries, sort_keys=False, default_flow_style=None if ranges else False)


def centre(ranges: Ranges, base: Parameters) -> Parameters:
    return base | {name: np.broadcast_to(pairs.mean(1), base[name].shape).copy() for name, pairs in ranges.items()}


def sample(ranges: Ranges, base: Parameters, count: int, rng: np.random.Generator) -> Parameters:
    """A batch of robots, with every component drawn uniformly and on its own."""
    drawn = {name: rng.uniform(p[:, 0], p[:, 1], (count, len(base[name]))) for name, p in ranges.items()}
    return batch(base, count) | drawn

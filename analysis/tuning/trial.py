"""Tests of ranges: whether robots drawn from them do what the real one did, and whether the policy copes with them."""

from collections.abc import Iterator

import numpy as np

from analysis.results import ObstacleResult, Results
from analysis.tuning.proposal import NO_LIMIT_RADS
from analysis.what_if import Retrial
from twin.parameters import Parameters
from twin.ranges import Ranges, sample
from twin.replay.actions import Windows
from twin.simulators.interface import Backend

_ROBOTS = 19
"""A twentieth robot from the same ranges lies between the outermost of these 90% of the time."""
_MOST_WINDOWS = 12
_RESOLUTION_RAD = 0.002


def try_ranges(
    held_out: list[Windows], old: Ranges | None, new: Ranges, nominal: Parameters, backend: Backend, seed: int = 0
) -> dict[str, float]:
    """Metrics: the share of measured joint angles within the twins' spread, and that spread's mean width."""
    every = -(-sum(len(windows.time) for windows in held_out) // _MOST_WINDOWS)
    metrics = {}
    for name, ranges in (("trained", old), ("proposed", new)):
        if ranges is None or not held_out:
            continue
        robots, within, width = sample(ranges, nominal, _ROBOTS, np.random.default_rng(seed)), [], []
        for windows in (windows.some(slice(None, None, every)) for windows in held_out):
            # All twins start on the measured state, so the first half of a window tells little.
            half = windows.time.shape[1] // 2
            angles, measured = windows.replay(robots, backend)[:, :, half:], windows.measured[:, half:]
            low, high = angles.min(0) - _RESOLUTION_RAD, angles.max(0) + _RESOLUTION_RAD
            within.append((low <= measured) & (measured <= high))
            width.append(high - low)
        metrics[f"within_{name}_ranges_share"] = float(np.concatenate(within).mean())
        metrics[f"spread_of_{name}_ranges_rad"] = float(np.concatenate(width).mean())
    return metrics


def successes(
    results: Results, old: Ranges, new: Ranges, backend: Backend, allow_torchscript: bool = False
) -> Iterator[tuple[ObstacleResult, float | None, float | None]]:
    """At each obstacle, the share of twins from the old and from the new ranges that the present policy gets over."""
    held = {name: np.minimum(results.nominal[name], NO_LIMIT_RADS)[:, None].repeat(2, 1) for name in new}
    if not results.summary.obstacles:
        return
    retrial = Retrial(results, None, allow_torchscript, backend)
    for obstacle in results.summary.obstacles:
        before, after = (retrial.at(obstacle.time, {}, ranges).success for ranges in (held | old, new))
        yield obstacle, before, after

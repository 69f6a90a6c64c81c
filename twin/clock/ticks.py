"""A device's own counter against the time at which its samples reached the host.

Arrival is late by a varying amount but never early, so the least delay follows the true relation of the two clocks.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d

from recorder.session import Channel

SMALLEST_STEP_S = 0.02
_WINDOW_S = 2.0
_WRAP = 2**32


class Step(NamedTuple):
    """The host's clock jumped by `size` just after `time`, a time from which earlier steps are already removed."""

    time: float
    size: float


def signed(difference: np.ndarray) -> np.ndarray:
    """A difference of 32-bit ticks, allowing for the wrap."""
    return (np.asarray(difference, np.int64) + _WRAP // 2) % _WRAP - _WRAP // 2


def tick_seconds(channel: Channel) -> np.ndarray | None:
    """The robot's clock, continued through wraps, and through restarts by the host's. None if it is no clock in ms."""
    if "tick" not in channel or len(channel) < 10:
        return None
    ticked, passed = signed(np.diff(channel["tick"].astype(np.int64))) / 1e3, np.diff(channel.time)
    missing = channel["tick"] == -1
    ticked = np.where(_restarts(ticked, passed) | (missing[1:] != missing[:-1]), passed, ticked)
    seconds = np.r_[0, np.cumsum(ticked)]
    lag = min(len(seconds) // 2, 500)
    rates = (seconds[lag:] - seconds[:-lag]) / np.maximum(channel.time[lag:] - channel.time[:-lag], 1e-9)
    repeats = ticked == 0
    if "position" in channel or "gyro" in channel:  # a packet seen twice is no sign of a coarse tick
        values, at = channel["position" if "position" in channel else "gyro"], np.flatnonzero(repeats)
        repeats[at] = (values[at] != values[at + 1]).any(1)
    return seconds if abs(np.median(rates) - 1) < 0.05 and repeats.mean() < 0.05 else None


def _restarts(ticked: np.ndarray, passed: np.ndarray) -> np.ndarray:
    return (np.abs(ticked) > 0.5) & (np.abs(ticked - passed) > 0.5)


def lasting_jumps(delay: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """The samples after which the delay jumps and stays, and by how much. After a stall it comes back."""
    jump, half = np.diff(delay), window // 2
    if not (np.abs(jump) > SMALLEST_STEP_S).any():
        return np.empty(0, int), np.empty(0)
    before = minimum_filter1d(delay, 2 * half + 1, mode="nearest", origin=half)[:-1]
    after = minimum_filter1d(delay, 2 * half + 1, mode="nearest", origin=-half)[1:]
    size = after - before
    sharp = (delay[:-1] - before < SMALLEST_STEP_S) & (delay[1:] - after < SMALLEST_STEP_S)
    at = np.flatnonzero(sharp & (np.abs(size) > SMALLEST_STEP_S) & (np.abs(jump) > SMALLEST_STEP_S))
    at = at[at < len(delay) - 5]
    return at, size[at]


def steps_by_tick(time: np.ndarray, seconds: np.ndarray) -> list[Step]:
    at, sizes = lasting_jumps(time - seconds, samples_in(_WINDOW_S, seconds))
    return _steps(time[at], sizes)


def steps_by_overlap(time: np.ndarray) -> list[Step]:
    """Without a tick, a step shows only where time goes back and then passes the same seconds again."""
    passed = np.diff(time)
    period = np.median(passed) if len(passed) else 0
    at = np.flatnonzero(passed < -max(5 * period, SMALLEST_STEP_S))
    if period <= 0 or len(at) > max(len(time) / 100, 1):  # rows out of order, which sorting mends
        return []
    edges = np.r_[0, at + 1, len(time)]
    lasting = [
        index
        for start, index, stop in zip(edges, at, edges[2:], strict=False)
        if _passes_again(time[start : index + 1], time[index + 1 : stop])
    ]
    return _steps(time[lasting], passed[lasting] - period)


def _passes_again(before: np.ndarray, after: np.ndarray) -> bool:
    """Not so where `after` falls into a gap of `before`: then a few times ran ahead, or blocks are out of order."""
    if len(before) < 5 or len(after) < 5 or after[4] >= before[-1] or after[-1] <= before[0]:
        return False
    landing = int(np.argmax(before >= after[0]))
    return landing == 0 or before[landing] - before[landing - 1] < (before[-1] - after[0]) / 2


def _steps(raw_times: np.ndarray, sizes: np.ndarray) -> list[Step]:
    return [
        Step(time - earlier, size)
        for time, size, earlier in zip(raw_times, sizes, np.cumsum(sizes) - sizes, strict=True)
    ]


def without_steps(time: np.ndarray, steps: list[Step]) -> np.ndarray:
    """`time` is in the order of recording, which tells the two passes apart where the clock went back."""
    for step in steps:
        after = time > step.time + max(step.size / 2, 0.002)
        after[1:] |= (np.diff(time) < min(step.size / 2, 0)) & (np.abs(time[:-1] - step.time) < 1) & (step.size < 0)
        time = time - step.size * np.maximum.accumulate(after)
    return time


def smoothed(arrival: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """The device's `seconds` on the host's clock, following the least delay as the two clocks drift."""
    delay = (arrival - arrival[0]) - (seconds - seconds[0])
    window = np.floor((seconds - seconds.min()) / _WINDOW_S)
    starts = np.r_[0, np.flatnonzero(np.diff(window)) + 1]
    starts = starts[np.r_[True, np.diff(np.r_[starts, len(delay)])[1:] >= samples_in(_WINDOW_S / 4, seconds)]]
    least = np.array([start + part.argmin() for start, part in zip(starts, np.split(delay, starts[1:]), strict=True)])
    least = least[np.argsort(seconds[least])]
    return arrival[0] + (seconds - seconds[0] + np.interp(seconds, seconds[least], delay[least]))


def samples_in(duration: float, seconds: np.ndarray) -> int:
    steps = np.diff(seconds[:10_000])
    return int(np.clip(duration / np.median(steps[steps > 0]), 2, 100_000)) if (steps > 0).any() else 2


def state_times(log: Channel, state: Channel) -> np.ndarray:
    """When the state that each policy step names was sampled. NaN where the tick is not one of that moment."""
    near = np.minimum(np.searchsorted(state.time, log.time), len(state) - 1)
    time = state.time[near] + signed(log["tick"] - state["tick"][near]) / 1e3
    index = np.minimum(np.searchsorted(state.time, time - 4e-4), len(state) - 1)
    time = np.where(signed(state["tick"][index] - log["tick"]) == 0, state.time[index], time)
    return np.where(np.abs(log.time - time) < 1, time, np.nan)


def offset_by_tick(log: Channel, state: Channel) -> np.ndarray | None:
    """For each policy step, what to add to its time so that the quickest steps coincide with their states."""
    common, in_log, in_state = np.intersect1d(log["tick"] % _WRAP, state["tick"] % _WRAP, return_indices=True)
    if len(common) < max(min(len(log), len(state)) / 10, 5):
        return None
    order = np.argsort(in_log)
    stamped, sampled = log.time[in_log[order]], state.time[in_state[order]]
    return np.interp(log.time, stamped, sampled - smoothed(stamped, sampled))

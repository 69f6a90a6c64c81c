"""Finds the offset between two clocks from a motion that was recorded on both."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from scipy import fft
from scipy.spatial.transform import Rotation

from recorder.session import Channel, Depth

_GRID_S = 0.005
_LONGEST_S = 6 * 3600
_DRIFT_WINDOW_S = 30.0


class Trace(NamedTuple):
    """One number that changes with the robot's motion, in order of time."""

    time: np.ndarray
    value: np.ndarray


class NoMatch(Exception):
    """Says why the data do not tell the offset."""


def turn_rate(channel: Channel) -> Trace | None:
    """Its size is the same in every frame that is fixed to the body."""
    if "gyro" in channel:
        return Trace(channel.time, np.linalg.norm(channel["gyro"], axis=1))
    if "quat_xyzw" not in channel or len(channel) < 10:
        return None
    lag = int(np.clip(0.02 / np.median(np.diff(channel.time)), 1, len(channel) // 2))
    attitude, time = Rotation.from_quat(channel["quat_xyzw"]), channel.time
    rate = (attitude[:-lag].inv() * attitude[lag:]).magnitude() / (time[lag:] - time[:-lag])
    return Trace((time[lag:] + time[:-lag]) / 2, np.minimum(rate, 2 * np.quantile(rate, 0.95)))


def change_rate(channel: Channel, signal: str) -> Trace:
    """How much a vector changes from one new value to the next, whatever its order and signs."""
    change = np.linalg.norm(np.diff(channel[signal], axis=0), axis=1)
    return Trace(channel.time[1:][change > 0], change[change > 0])


def pitch_rate_seen(depth: Depth, indices: np.ndarray) -> Trace:
    """A camera that pitches sees the ground's inverse depth move up or down the image."""
    lens = depth.intrinsics
    step = max(lens.height // 24, 1)
    window = (slice(lens.height // 3, None, step), slice(lens.width // 4, -lens.width // 4, 2 * step))
    inverse = 1 / np.array(
        [np.where(frame[window] > 0, frame[window], np.inf) for frame in depth.read(indices.tolist())]
    )
    seen = inverse[1:] * inverse[:-1] > 0
    slope = np.diff(inverse[1:] + inverse[:-1], axis=1) / 2 * lens.fy / step
    ground = seen[:, 1:] & seen[:, :-1] & (slope > 0)
    turned = np.divide(np.diff(inverse, axis=0)[:, 1:], slope, out=np.full(slope.shape, np.inf), where=ground)
    counts, time = ground.sum((1, 2)), depth.time[indices]
    median = np.sort(turned.reshape(len(turned), -1))[np.arange(len(turned)), counts // 2 - (counts > 0)]
    usable = (counts > 10) & (np.diff(time) < 0.2)
    rate = median[usable] / np.diff(time)[usable]
    bound = np.quantile(np.abs(rate), 0.95) if len(rate) else 0
    return Trace(((time[1:] + time[:-1]) / 2)[usable], np.clip(rate, -bound, bound))


def match(reference: Trace, other: Trace) -> Polynomial:
    """What to add to a time of the other clock. Over a long recording it allows for drift."""
    offset = _offset(reference, other)
    times, offsets = np.array(list(_local_offsets(reference, other, offset))).reshape(-1, 2).T
    if len(times) < 3:
        return Polynomial([offset])
    misfit = np.abs(Polynomial.fit(times, offsets, 1)(times) - offsets)
    best = misfit <= np.sort(misfit)[len(misfit) * 2 // 3]
    return Polynomial.fit(times[best], offsets[best], 1)


def _local_offsets(reference: Trace, other: Trace, offset: float) -> Iterator[tuple[float, float]]:
    def part(trace: Trace, start: float, end: float) -> Trace:
        return Trace(*(values[slice(*np.searchsorted(trace.time, [start, end]))] for values in trace))

    for start in np.arange(other.time[0], other.time[-1] - _DRIFT_WINDOW_S, _DRIFT_WINDOW_S):
        end = start + _DRIFT_WINDOW_S
        try:
            local = _offset(part(reference, start + offset - 1, end + offset + 1), part(other, start, end))
        except NoMatch:
            continue
        if abs(local - offset) < 0.5:
            yield (start + end) / 2, local


def refutes(reference: Trace, other: Trace, within_s: float) -> bool:
    """Whether the motion rules out that the two clocks agree to `within_s`. That takes more than a better match."""
    try:
        offsets, likeness = _likeness(reference, other)
        near = likeness[np.abs(offsets) <= within_s].max(initial=0)
        return abs(_best(offsets, likeness)) > within_s and 1 - near > 2 * (1 - likeness.max())
    except NoMatch:
        return False


def _offset(reference: Trace, other: Trace) -> float:
    return _best(*_likeness(reference, other))


def _likeness(reference: Trace, other: Trace) -> tuple[np.ndarray, np.ndarray]:
    """Every offset, and the correlation there over the samples that both have."""
    (x, x_known), (y, y_known) = _on_grid(reference), _on_grid(other)
    lags = np.arange(1 - len(y), len(x))
    size = fft.next_fast_len(len(lags), True)
    ours = [fft.rfft(values, size) for values in (x_known, x, x * x)]
    theirs = [fft.rfft(values[::-1], size) for values in (y_known, y, y * y)]

    def total(x_power: int, y_power: int) -> np.ndarray:
        return fft.irfft(ours[x_power] * theirs[y_power], size)[: len(lags)]

    count, x_sum, y_sum = np.maximum(total(0, 0), 1), total(1, 0), total(0, 1)
    spread = np.maximum(total(2, 0) - x_sum**2 / count, 1e-6) * np.maximum(total(0, 2) - y_sum**2 / count, 1e-6)
    likeness = np.where(count > count.max() / 2, (total(1, 1) - x_sum * y_sum / count) / np.sqrt(spread), 0)
    return reference.time[0] - other.time[0] + lags * _GRID_S, likeness


def _best(offsets: np.ndarray, likeness: np.ndarray) -> float:
    best = int(np.clip(likeness.argmax(), 1, len(likeness) - 2))
    if likeness[best] < 0.5:
        raise NoMatch("the motion in the two does not agree at any offset")
    peaks = np.flatnonzero((likeness[1:-1] > likeness[:-2]) & (likeness[1:-1] >= likeness[2:])) + 1
    rival = likeness[peaks[np.abs(peaks - best) * _GRID_S > 0.05]].max(initial=0)
    if 1 - rival < 1.25 * (1 - likeness[best]) + 1e-3:
        raise NoMatch("the motion repeats, so that several offsets fit. Record a start, a stop or a turn")
    before, peak, after = likeness[best - 1 : best + 2]
    between = np.clip((before - after) / (2 * min(before - 2 * peak + after, -1e-12)), -1, 1)
    return float(offsets[best] + between * _GRID_S)


def _on_grid(trace: Trace) -> tuple[np.ndarray, np.ndarray]:
    """Standardised and zero in its gaps, and where it is known."""
    if len(trace.time) < 20 or not 1 < np.ptp(trace.time) < _LONGEST_S:
        raise NoMatch("one of the two is too short or too long to compare")
    if not trace.value.std() > 0:
        raise NoMatch("nothing moves in one of the two")
    time = trace.time - trace.time[0]
    grid, steps = np.arange(0, time[-1], _GRID_S), np.diff(time)
    known = steps[np.searchsorted(time, grid, "right") - 1] < max(0.2, 3 * np.median(steps))
    return known * np.interp(grid, time, (trace.value - trace.value.mean()) / trace.value.std()), known.astype(float)

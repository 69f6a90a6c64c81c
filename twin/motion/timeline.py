"""The output's times, and how they are cut into pieces that are smoothed one by one."""

import numpy as np

from recorder.errors import MissingChannel
from twin.motion.readings import in_gap
from twin.motion.stances import runs

RATE_HZ = 200
_KEPT_OF_PAUSE_S = 5.0
_IMU_BREAK_S, _JOINT_BREAK_S = 0.25, 2.0
"""The legs can bridge a short loss of the IMU, and the IMU a longer loss of the legs."""
_LEAST_SAMPLES, _LEAST_S = 8, 0.1
WINDOW_S, OVERLAP_S = 30.0, 2.0


def output_times(sample_time: np.ndarray) -> np.ndarray:
    """Evenly spaced, except that the middle of a long pause in the log is left out."""
    if len(sample_time) < _LEAST_SAMPLES or sample_time[-1] - sample_time[0] < _LEAST_S:
        raise MissingChannel(f"the session has under {_LEAST_S} s, or under {_LEAST_SAMPLES} samples, of joints")
    spacing = np.diff(sample_time)
    period = max(1 / RATE_HZ, round(float(spacing[spacing < 2.5 * np.median(spacing)].mean()), 5))
    pauses = np.flatnonzero(spacing > 3 * _KEPT_OF_PAUSE_S)
    starts = np.append(sample_time[0], sample_time[pauses + 1] - _KEPT_OF_PAUSE_S)
    ends = np.append(sample_time[pauses] + _KEPT_OF_PAUSE_S, sample_time[-1])
    counts = ((ends - starts) / period + 1.001).astype(int)
    return np.concatenate([start + period * np.arange(count) for start, count in zip(starts, counts, strict=True)])


def stretches(time: np.ndarray, imu_time: np.ndarray, joint_time: np.ndarray) -> list[slice]:
    """The rows over which the motion can be followed without a break."""
    if len(imu_time) < _LEAST_SAMPLES:
        return []
    half = (time[1] - time[0]) / 2
    broken = in_gap(time, imu_time, _IMU_BREAK_S) | in_gap(time, joint_time, _JOINT_BREAK_S)
    broken |= (time < imu_time[0] - half) | (time > imu_time[-1] + half)
    edges = runs(~broken)
    samples = np.searchsorted(imu_time, time[edges[:, 1] - 1]) - np.searchsorted(imu_time, time[edges[:, 0]])
    enough = (edges[:, 1] - edges[:, 0] >= _LEAST_SAMPLES) & (samples >= _LEAST_SAMPLES - 1)
    return [slice(start, stop) for start, stop in edges[enough]]


def windows(time: np.ndarray, stretch: slice) -> list[slice]:
    """Overlapping pieces of equal length, so that memory is bounded and biases may drift."""
    span = time[stretch.stop - 1] - time[stretch.start]
    seams = np.linspace(stretch.start, stretch.stop, int(span // WINDOW_S) + 2).astype(int)
    reach = round(OVERLAP_S / (time[1] - time[0]))
    starts, stops = np.maximum(seams[:-1] - reach, stretch.start), np.minimum(seams[1:] + reach, stretch.stop)
    return [slice(start, stop) for start, stop in zip(starts, stops, strict=True)]

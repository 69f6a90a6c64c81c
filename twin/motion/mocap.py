"""Motion capture: its clock, its frame and the marker's mount are found, and then it corrects the motion."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import least_squares
from scipy.signal import correlate, find_peaks
from scipy.spatial.transform import Rotation

from recorder.session import Channel
from twin import frames
from twin.motion.bending import Sightings, bend
from twin.motion.readings import in_gap
from twin.motion.rotations import UP
from twin.motion.trajectory import Motion

_PERIOD_S, _LAG = 0.02, 10
"""Both are compared by how they move in 0.2 s, which the drift of ours does not touch."""
_FITTED_S, _GUESSES = 40.0, 6
_LEVELLINGS = Rotation.from_euler("x", [[0], [90], [180]], degrees=True)
"""Capture volumes are level, with z up, y up or z down."""
_KNOT_S = 0.05
_MOVE_STD_M, _MOUNT_STD_M = 0.003, 0.2
_LEAST_TRAVEL_M, _MOST_MISFIT = 0.1, 0.3


@dataclass(frozen=True)
class Alignment:
    clock_offset_s: float
    """The capture's time minus the robot's."""
    marker_position: np.ndarray
    """In the base frame."""
    world_from_capture: Rotation
    misfit: float
    """What is left of the marker's movements, as a share of them."""


def with_mocap(motion: Motion, mocap: Channel) -> Motion:
    """The motion as it was, with a note that says why, if the capture cannot be matched to it."""
    alignment = align_mocap(motion, mocap) if len(mocap) > 2 * _LAG else None
    if alignment is None:
        note = "Motion capture was not used: it overlaps too little of the robot's travel to be aligned."
    elif alignment.misfit > _MOST_MISFIT:
        note = "Motion capture was not used: it does not follow the robot. Check its run, its marker and its unit (m)."
    else:
        motion = bend(motion, _sightings(motion, mocap, alignment))
        marker = ", ".join(f"{value:.3f}" for value in alignment.marker_position)
        note = (
            f"Motion capture was used: its clock is {alignment.clock_offset_s:+.4f} s off, its marker at ({marker}) m."
        )
    return replace(motion, notes=(*motion.notes, note))


def align_mocap(motion: Motion, mocap: Channel) -> Alignment | None:
    fits = [_fit(motion, mocap, offset) for offset in (0.0, *_offsets_by_speed(motion, mocap))]
    return min((fit for fit in fits if fit), key=lambda fit: fit.misfit, default=None)


def _offsets_by_speed(motion: Motion, mocap: Channel) -> np.ndarray:
    """Where the two speeds differ least, for a capture on a clock of its own. A steady gait offers several."""

    def speed(time: np.ndarray, position: np.ndarray) -> np.ndarray:
        even = frames.interpolate(np.arange(time[0], time[-1], _PERIOD_S), time, position)
        return np.linalg.norm(gaussian_filter1d(even, 2, axis=0, order=1, mode="nearest"), axis=1)

    ours, theirs = speed(motion.time, motion.state.position), speed(mocap.time, mocap["position"])
    # A lost or mistaken marker is left out.
    seen = (
        1.0
        * (theirs < 1.5 * ours.max())
        * ~in_gap(mocap.time[0] + _PERIOD_S * np.arange(len(theirs)), mocap.time, _PERIOD_S)
    )
    theirs = theirs * seen
    power = correlate(theirs**2, np.ones_like(ours)) + correlate(seen, ours**2)
    overlap = correlate(np.ones_like(theirs), np.ones_like(ours))
    likeness = np.where(overlap > overlap.max() / 2, correlate(theirs, ours) / (power + 1e-9), 0)
    peaks = find_peaks(likeness)[0]
    best = peaks[np.argsort(-likeness[peaks])[:_GUESSES]]
    return mocap.time[0] - motion.time[0] + (best - len(ours) + 1) * _PERIOD_S


def _fit(motion: Motion, mocap: Channel, offset: float) -> Alignment | None:
    """At the capture's own samples, since interpolating its noise would pull the clock towards their midpoints."""
    mocap = mocap.rows(np.unique((mocap.time - mocap.time[0]) // _PERIOD_S, return_index=True)[1])
    known = np.interp(mocap.time - offset, motion.time, motion.velocity_std[:, 0], np.nan, np.nan)
    mocap = mocap.rows(np.isfinite(known))
    position = frames.interpolate(mocap.time - offset, motion.time, motion.state.position)
    moving = np.flatnonzero(np.linalg.norm(position - position[:1], axis=1) > _LEAST_TRAVEL_M)
    if len(moving) < 2 * _LAG:
        return None
    mocap = mocap.between(mocap.time[moving[0]] - 2, mocap.time[moving[0]] + _FITTED_S)
    # Unix times are too coarse for the optimiser's small steps.
    time, ours = mocap.time - mocap.time[0], replace(motion, time=motion.time - (mocap.time[0] - offset))
    captured, moved = _change(mocap["position"]), _change(ours.at(time).position)

    def facing(level: Rotation) -> Rotation:
        heading = np.angle(np.vdot(level.apply(captured)[:, :2] @ [1, 1j], moved[:, :2] @ [1, 1j]))
        return Rotation.from_rotvec(UP * heading) * level

    start = min(map(facing, _LEVELLINGS), key=lambda turn: np.abs(turn.apply(captured) - moved).sum())

    def residual(x: np.ndarray) -> np.ndarray:
        """`x` is the marker's place, then corrections to the clock and the heading."""
        marker = ours.at(time - x[3]).to_world(x[None, :3])[:, 0]
        misfit = (Rotation.from_rotvec(UP * x[4]) * start).apply(captured) - _change(marker)
        return np.append(misfit / _MOVE_STD_M, x[:3] / _MOUNT_STD_M)

    best = least_squares(residual, np.zeros(5), loss="cauchy", x_scale=0.01, ftol=1e-5, max_nfev=40)
    left = np.linalg.norm(best.fun[:-3].reshape(-1, 3), axis=1) * _MOVE_STD_M
    travel = np.linalg.norm(moved, axis=1)
    misfit = np.minimum(left, np.maximum(travel, travel.mean())).mean() / travel.mean()
    return Alignment(offset + best.x[3], best.x[:3], Rotation.from_rotvec(UP * best.x[4]) * start, float(misfit))


def _change(values: np.ndarray) -> np.ndarray:
    return values[_LAG:] - values[:-_LAG]


def _sightings(motion: Motion, mocap: Channel, alignment: Alignment) -> Sightings:
    """The capture in the motion's world, where the two agree when the marker is first seen."""
    count, stride = len(motion.time), max(1, round(_KNOT_S / (motion.time[1] - motion.time[0])))
    rows = np.append(np.arange(0, count - stride, stride), count - 1)
    time, state = motion.time[rows] + alignment.clock_offset_s, motion.state[rows]
    seen = (time >= mocap.time[0]) & (time <= mocap.time[-1]) & ~in_gap(time, mocap.time, _PERIOD_S)
    first = np.flatnonzero(seen)[: round(_FITTED_S / _KNOT_S)]
    position = alignment.world_from_capture.apply(frames.interpolate(time, mocap.time, mocap["position"]))
    position += np.median((state.to_world(alignment.marker_position[None])[:, 0] - position)[first[:_LAG]], axis=0)
    attitude = None
    if "quat_xyzw" in mocap:
        quat = frames.interpolate_quaternions(time, mocap.time, mocap["quat_xyzw"])
        world_from_marker = alignment.world_from_capture * Rotation.from_quat(quat)
        marker_from_base = (world_from_marker.inv() * Rotation.from_quat(state.quat_xyzw))[first].mean()
        attitude = (world_from_marker * marker_from_base).as_matrix()
    return Sightings(rows, seen, alignment.marker_position, position, attitude)

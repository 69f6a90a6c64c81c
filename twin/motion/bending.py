"""Bends a measured motion, gently, until it passes through poses that were seen from outside."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import median_filter
from scipy.spatial.transform import Rotation

from twin import frames
from twin.motion.banded import NormalEquations
from twin.motion.rotations import skew, turn
from twin.motion.trajectory import Motion

_ERROR_MEMORY_S = 0.05
"""How long an error of velocity lasts, which turns its band into a drift of position."""
_UNKNOWN_MS = 2.0
_DRIFT_SHAPE = np.array([1.0, 1.0, 1.0, 1.0, 1.0, 3.0])
"""Metres and radians of drift along and about the world's axes, for each metre of drift in position."""
_POSITION_STD_M, _ATTITUDE_STD_RAD = 0.001, 0.01
_HELD_STD = np.array([100, 100, 100, 0.02, 0.02, 100])
"""How far any knot may move. Gravity holds the tilt, whatever was seen."""
_STRAYING, _STRAYING_KNOTS = 2.0, 21
_OUTLIER, _PASSES = 3.0, 9


@dataclass(frozen=True)
class Sightings:
    """A marker on the base, at some of the motion's rows."""

    rows: np.ndarray
    """The rows that may bend: rising, from the first to the last."""
    seen: np.ndarray
    """Whether the marker was seen at each."""
    marker: np.ndarray
    """Its place in the base frame."""
    position: np.ndarray
    world_from_base: np.ndarray | None


def bend(motion: Motion, sightings: Sightings) -> Motion:
    """The motion keeps its fast part, which the IMU knows better than any camera. Wild sightings are ignored."""
    time, state = motion.time[sightings.rows], motion.state[sightings.rows]
    steps, drift = np.diff(state.position, axis=0), _drift(motion, sightings.rows)
    # A shift and a turn about the base at each knot, in the world's axes.
    bent = np.zeros((len(time), 6))
    for done in range(_PASSES):
        equations, (strain, step) = NormalEquations(len(time), 6, 0), _strain(bent, steps)
        links = np.tile(np.hstack([-np.eye(6), np.eye(6), np.zeros((6, 1))]), (len(steps), 1, 1))
        links[:, :3, 3:6] = links[:, :3, 9:12] = skew(step) / 2
        links[..., -1] = strain
        # Legs that keep straying one way are worse than their band says, and the capture is to be believed.
        straying = _STRAYING * median_filter(strain, _STRAYING_KNOTS, axes=0)
        equations.add_links(links / np.hypot(drift, straying)[..., None], slice(0, 0))
        equations.add_knots(slice(None), np.diag(1 / _HELD_STD), bent / _HELD_STD)

        attitude = turn(bent[:, 3:]) @ state.world_from_base
        arm, jacobian, apart = attitude @ sightings.marker, np.tile(np.eye(6), (len(time), 1, 1)), np.zeros_like(bent)
        jacobian[:, :3, 3:], apart[:, :3] = -skew(arm), state.position + bent[:, :3] + arm - sightings.position
        scale = np.repeat([1 / _POSITION_STD_M, 0], 3)
        if sightings.world_from_base is not None:
            apart[:, 3:] = Rotation.from_matrix(attitude @ sightings.world_from_base.swapaxes(1, 2)).as_rotvec()
            scale[3:] = 1 / _ATTITUDE_STD_RAD
        # At first the distance is mostly the motion's own drift.
        doubt = np.hypot(1, np.linalg.norm(apart * scale, axis=1) / _OUTLIER) if done >= _PASSES // 3 else 1
        scale = (sightings.seen / doubt)[:, None] * scale
        equations.add_knots(slice(None), jacobian * scale[..., None], apart * scale)
        bent += equations.solve().chain

    pace = _strain(bent, steps)[0][:, :3] / np.diff(time)[:, None]
    pace = frames.interpolate(motion.time, (time[1:] + time[:-1]) / 2, pace)
    sway = motion.state.position - frames.interpolate(motion.time, time, state.position)
    bent = frames.interpolate(motion.time, time, bent)
    turned = Rotation.from_rotvec(bent[:, 3:])
    world_from_base = turned * Rotation.from_quat(motion.state.quat_xyzw)
    moved = replace(
        motion.state,
        position=motion.state.position + bent[:, :3] + turned.apply(sway) - sway,
        quat_xyzw=world_from_base.as_quat(),
        velocity=motion.state.velocity + world_from_base.apply(pace, inverse=True),
    )
    return replace(motion, state=moved)


def _drift(motion: Motion, rows: np.ndarray) -> np.ndarray:
    """[knots - 1, 6], how wrong each step of the motion may be."""
    std = motion.velocity_std.mean(1)[:-1]
    std = np.nan_to_num(np.add.reduceat(std, rows[:-1]) / np.diff(rows), nan=_UNKNOWN_MS)
    return np.outer(std * np.sqrt(np.diff(motion.time[rows]) * _ERROR_MEMORY_S), _DRIFT_SHAPE)


def _strain(bent: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How each step between knots differs from the measured one, and that step as it is now turned."""
    step = frames.rotate(turn((bent[1:, 3:] + bent[:-1, 3:]) / 2), steps)
    strain = np.diff(bent, axis=0)
    strain[:, :3] += steps - step
    return strain, step

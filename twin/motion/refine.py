"""Bends a measured motion, gently, until it agrees with what a camera or motion capture saw."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from twin import frames
from twin.motion.rotations import skew, turn
from twin.motion.trajectory import Motion

_KNOT_S = 0.2
_ERROR_MEMORY_S = 0.1
"""How long an error of velocity lasts, which turns its band into a drift of position."""
_UNKNOWN_MS = 2.0
_TURN_DRIFT_PER_M = np.array([1.0, 1.0, 3.0])
"""Radians of drift about the world's axes for each metre of drift in position."""
_TILT_STD_RAD = 0.01
"""Per knot. Gravity holds the tilt, whatever the matches say."""
_OUTLIER = 3.0
_PASSES = 4


@dataclass(frozen=True)
class Matches:
    """Each row says that two points lie on one surface. What no normal points along stays as it was."""

    time_a: np.ndarray
    point_a: np.ndarray
    """[m, 3] in the base frame at `time_a`."""
    time_b: np.ndarray
    point_b: np.ndarray
    """[m, 3] in the base frame at `time_b`, or in the world where that is NaN."""
    normal: np.ndarray
    """[m, 3], unit vectors in the world."""
    std: np.ndarray
    """Of the distance between the points along the normal."""


class _Bend:
    """A shift and a turn about the base at each knot, in the world's axes."""

    def __init__(self, motion: Motion) -> None:
        self.motion, count = motion, len(motion.time)
        stride = max(1, round(_KNOT_S / (motion.time[1] - motion.time[0])))
        self.rows = np.append(np.arange(0, max(count - stride, 1), stride), count - 1)
        self.time, self.position = motion.time[self.rows], motion.state.position[self.rows]
        self.values = np.zeros((len(self.rows), 6))
        # The harmonic mean, since a landing's brief doubt moves the base by next to nothing.
        sureness = 1 / np.maximum(np.nan_to_num(motion.velocity_std.mean(1), nan=_UNKNOWN_MS), 1e-5)
        std = np.diff(self.rows) / np.add.reduceat(sureness[:-1], self.rows[:-1])
        std[np.logical_or.reduceat(np.isnan(motion.velocity_std[:-1, 0]), self.rows[:-1])] = _UNKNOWN_MS
        self.drift = (std * np.sqrt(np.diff(self.time) * _ERROR_MEMORY_S))[:, None] * [1, 1, 1, *_TURN_DRIFT_PER_M]

    def at(self, time: np.ndarray) -> np.ndarray:
        return frames.interpolate(time, self.time, self.values)

    def strain(self) -> tuple[np.ndarray, np.ndarray]:
        """How each step between knots differs from the measured one, and that step as it is now turned."""
        measured = np.diff(self.position, axis=0)
        step = frames.rotate(turn((self.values[1:, 3:] + self.values[:-1, 3:]) / 2), measured)
        strain = np.diff(self.values, axis=0)
        strain[:, :3] += measured - step
        return strain, step

    def own_rows(self, anchor_std: float) -> tuple[sparse.sparray, np.ndarray]:
        (strain, step), count = self.strain(), len(self.time)
        blocks = np.tile(np.hstack([-np.eye(6), np.eye(6)]), (count - 1, 1, 1))
        blocks[:, :3, 3:6] = blocks[:, :3, 9:] = skew(step) / 2
        links = self._sparse(np.arange(count - 1).repeat(6), (blocks / self.drift[..., None]).reshape(-1, 12))
        held = np.zeros((count, 6))
        held[:, 3:5], held[0, [0, 1, 2, 5]] = 1 / _TILT_STD_RAD, 1 / anchor_std
        residual = np.append(strain / self.drift, held * self.values)
        return sparse.vstack([links, sparse.diags_array(held.ravel())]), residual

    def points(self, time: np.ndarray, point: np.ndarray, normal: np.ndarray) -> tuple[sparse.sparray, np.ndarray]:
        """The derivative and the value of each point's distance along its normal."""
        moves, state = np.isfinite(time), self.motion.state
        time = np.where(moves, time, self.time[0])
        bend, quat = self.at(time), frames.interpolate_quaternions(time, self.motion.time, state.quat_xyzw)
        arm = (Rotation.from_rotvec(bend[:, 3:]) * Rotation.from_quat(quat)).apply(point)
        world = frames.interpolate(time, self.motion.time, state.position) + bend[:, :3] + arm
        place = np.interp(time, self.time, np.arange(len(self.time)))
        knot = np.minimum(place.astype(int), len(self.time) - 2)
        row, later = np.hstack([normal, np.cross(arm, normal)]) * moves[:, None], (place - knot)[:, None]
        distance = np.sum(np.where(moves[:, None], world, point) * normal, axis=1)
        return self._sparse(knot, np.hstack([row * (1 - later), row * later])), distance

    def _sparse(self, knot: np.ndarray, rows: np.ndarray) -> sparse.sparray:
        """Rows of 12 on a knot and the next."""
        parts = rows.ravel(), (6 * knot[:, None] + np.arange(12)).ravel(), 12 * np.arange(len(rows) + 1)
        return sparse.csr_array(parts, shape=(len(rows), self.values.size))

    def applied(self) -> Motion:
        time, state = self.motion.time, self.motion.state
        bend = self.at(time)
        attitude = Rotation.from_rotvec(bend[:, 3:]) * Rotation.from_quat(state.quat_xyzw)
        sway = state.position - frames.interpolate(time, self.time, self.position)
        position = state.position + bend[:, :3] + Rotation.from_rotvec(bend[:, 3:]).apply(sway) - sway
        pace = self.strain()[0][:, :3] / np.diff(self.time)[:, None]
        pace[self.drift[:, 0] > _UNKNOWN_MS * _ERROR_MEMORY_S / 2] = 0
        velocity = state.velocity + attitude.apply(
            frames.interpolate(time, (self.time[1:] + self.time[:-1]) / 2, pace), inverse=True
        )
        return replace(
            self.motion, state=replace(state, position=position, quat_xyzw=attitude.as_quat(), velocity=velocity)
        )


def refine(motion: Motion, matches: Matches) -> Motion:
    """Matches that disagree with the rest are ignored. The start stays put, unless there are points in the world."""
    if not len(matches.std):
        return motion
    bend, anchor_std = _Bend(motion), 1.0 if np.isnan(matches.time_b).any() else 1e-5
    for done in range(_PASSES):
        by_a, distance_a = bend.points(matches.time_a, matches.point_a, matches.normal)
        by_b, distance_b = bend.points(matches.time_b, matches.point_b, matches.normal)
        apart = (distance_a - distance_b) / matches.std
        # At first a large distance may be the motion's drift, so it is only held back, not dropped.
        doubt = (1 + (apart / _OUTLIER) ** 2) ** (0.25 if done < _PASSES // 2 else 0.5)
        own, residual = bend.own_rows(anchor_std)
        rows = sparse.vstack([own, sparse.diags_array(1 / (doubt * matches.std)) @ (by_a - by_b)]).tocsc()
        solver = splu((rows.T @ rows).tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        bend.values -= solver.solve(rows.T @ np.append(residual, apart / doubt)).reshape(-1, 6)
    return bend.applied()

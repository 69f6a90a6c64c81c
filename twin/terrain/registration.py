"""One stretch's bundle adjustment: the camera's calibration and the motion's drift, from ground that is seen twice,
and from ground that is seen and later stood on."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from twin import frames
from twin.motion.trajectory import Motion
from twin.state import State
from twin.terrain import footholds
from twin.terrain.camera import ANGLES, SIZE, STAMP, WARP, Camera
from twin.terrain.drift import corrected
from twin.terrain.footholds import Footholds
from twin.terrain.matching import Probes, Views

_LAGS = (1, 3, 8)
_REVISIT_VIEWS, _REVISIT_M = 30, 0.6
_FOOTHOLD_VIEWS, _FOOTHOLD_MEMORY = 2, 50
_PAIR_WEIGHT = 0.02
"""A surfel serves in several pairs, and shares its errors with its neighbours."""
_VELOCITY_ERROR_S = 0.1
"""How long an error of the measured velocity lasts."""
_LEAST_TILT_STD_RAD, _TILT_ERROR_S = 0.0005, 2.0
_LEVEL_STD_RAD, _NEARLY_LEVEL = 0.02, 0.98
_HELD = 1e12
_MOST_STEPS, _SETTLED_M = 12, 0.001


@dataclass(frozen=True)
class Terms:
    """Quadratic terms that each tie two knots and the camera together."""

    knots: np.ndarray
    """[n, 2]"""
    sums: np.ndarray
    """[n, 26, 26] over both knots' twists and the camera; the last row and column are the residual's."""


class Registration:
    """The first `held` of the frames belong to an earlier stretch and keep their twists."""

    def __init__(self, views: Views, stamps: np.ndarray, motion: Motion, stood: Footholds, held: int) -> None:
        self.views, self.stamps, self.motion, self.held = views, stamps, motion, held
        self.position = motion.at(stamps).position
        self.tilt_std = tilt_std(motion)
        self.stood = stood.between(stamps[held], stamps[-1])
        self.stood_knot = np.searchsorted((stamps[1:] + stamps[:-1]) / 2, self.stood.time)

    def solve(self, prior: Camera, twist: np.ndarray) -> tuple[Camera, np.ndarray]:
        camera, slack = prior, min(0.06, 5 * float(prior.std[ANGLES][1]))
        for _ in range(_MOST_STEPS):
            state = corrected(self.motion.at(self.stamps - camera.vector[STAMP]), twist)
            terms = [self._seen_twice(camera, state, slack), self._stood_on(camera, state, twist, slack)]
            step, better = self._step([*terms, self._level(camera, state), self._odometry(twist)], twist, camera, prior)
            # A radian of pitch, or a second of offset, moves the ground by about a metre.
            moved = float(np.abs(better.vector - camera.vector)[[ANGLES.start + 1, STAMP]].max())
            twist, camera = twist + step, better
            if slack < _SETTLED_M:
                break
            slack = min(slack, max(slack / 5, moved / 2))
        return camera, twist

    def _seen_twice(self, camera: Camera, state: State, slack: float) -> Terms:
        eye, axes = camera.pose(state)
        pairs = np.concatenate([_lagged(len(eye), lag) for lag in _LAGS] + [_revisits(eye + axes[:, :, 0] / 2, eye)])
        pairs = pairs[pairs[:, 0] >= self.held]
        warp = camera.vector[WARP]
        sums = _PAIR_WEIGHT * self.views.match(self.views.probes(eye, axes, warp), pairs, eye, axes, warp, slack)
        source, target = pairs.T
        mount = camera.twist_jacobian(state)
        by_mount = _moved(eye[target] - eye[source]) @ mount[source] - mount[target]
        return _chained(pairs, sums, eye[target], state.position, by_mount)

    def _stood_on(self, camera: Camera, state: State, twist: np.ndarray, slack: float) -> Terms:
        eye, axes = camera.pose(state)
        knot = self.stood_knot
        lever = self.stood.sole - self.position[knot]
        sole = self.position[knot] + twist[knot, :3] + Rotation.from_rotvec(twist[knot, 3:]).apply(lever)
        earlier = np.maximum(knot[:, None] - np.arange(_FOOTHOLD_MEMORY), 0)
        seen = self.views.sees(frames.unrotate(axes[earlier], sole[:, None] - eye[earlier])) & (earlier > 0)
        foot, back = np.nonzero(seen & (seen.cumsum(1) <= _FOOTHOLD_VIEWS))
        target, level = earlier[foot, back], np.tile([0.0, 0, 1], (len(sole), 1, 1))
        probes = Probes(sole[:, None].copy(), level, level[:, 0].copy(), 0 * level, np.zeros((1, 6)))
        slack = max(slack, footholds.STD_M)
        sums = self.views.match(probes, np.column_stack([foot, target]), eye, axes, camera.vector[WARP], slack)
        sums /= (1 + _FOOTHOLD_VIEWS * footholds.STD_M**2 * sums[:, 2, 2])[:, None, None]
        by_mount = -camera.twist_jacobian(state)[target]
        return _chained(np.column_stack([knot[foot], target]), sums, eye[target], state.position, by_mount)

    def _level(self, camera: Camera, state: State) -> Terms:
        """A weak belief that ground which looks nearly level is so. It counts only until the robot has walked."""
        normal = frames.rotate(camera.pose(state)[1], self.views.ground_normal)
        knot = np.flatnonzero(normal[:, 2] > _NEARLY_LEVEL)
        by_twist = _moved(normal[knot])[:, :2] * [0, 0, 0, 1, 1, 1]
        rows = np.zeros((len(knot), 2, 13 + SIZE))
        rows[..., :6], rows[..., 12:19] = by_twist, by_twist @ camera.twist_jacobian(state)[knot]
        rows[..., -1] = normal[knot, :2]
        return Terms(np.column_stack([knot, knot]), rows.swapaxes(1, 2) @ rows / _LEVEL_STD_RAD**2 / len(normal))

    def _odometry(self, twist: np.ndarray) -> Terms:
        """Between two knots, the corrected motion is the measured one."""
        dt, onward = np.diff(self.stamps), np.diff(self.position, axis=0)
        turned = Rotation.from_rotvec(twist[:-1, 3:]).apply(onward)
        rows = np.zeros((len(dt), 6, 13 + SIZE))
        rows[:, :, :6], rows[:, :, 6:12], rows[:, :, -1] = np.eye(6), -_moved(turned), np.diff(twist, axis=0)
        rows[:, :3, -1] -= turned - onward
        shift = np.maximum(np.diff(self._wander(), axis=0), 1e-8)
        rows /= np.sqrt(np.column_stack([shift, np.outer(dt, [4 * self.tilt_std**2] * 3)]))[..., None]
        return Terms(_lagged(len(twist), 1), rows.swapaxes(1, 2) @ rows)

    def _wander(self) -> np.ndarray:
        """[knots, 3]: the variance that the measured position has gathered. It is large across a gap in the log."""
        rows = self.motion.time.searchsorted(self.stamps[[0, -1]]) + np.array([-1, 1])
        time, std = (values[max(rows[0], 0) : rows[1]] for values in (self.motion.time, self.motion.velocity_std))
        rate = np.nan_to_num(np.maximum(std, 0.002), nan=1.0) ** 2 * _VELOCITY_ERROR_S
        return frames.interpolate(self.stamps, time, np.cumsum(rate * np.diff(time, prepend=time[0])[:, None], 0))

    def _step(self, terms: list[Terms], twist: np.ndarray, camera: Camera, prior: Camera) -> tuple[np.ndarray, Camera]:
        """One Gauss-Newton step, with the knots eliminated."""
        knots, sums = np.concatenate([t.knots for t in terms]), np.concatenate([t.sums for t in terms])
        places, size = (6 * knots[..., None] + np.arange(6)).reshape(-1, 12), twist.size
        index = np.repeat(places, 12, 1).ravel(), np.tile(places, 12).ravel()
        inner = sparse.csc_array((sums[:, :12, :12].ravel(), index), (size, size))
        border = np.zeros((size, SIZE + 1))
        np.add.at(border, places, sums[:, :12, 12:])
        # Gravity holds the tilt. Where the session starts is the origin.
        hold = np.zeros_like(twist)
        hold[:, 3:5] = np.minimum(np.diff(self.stamps, prepend=0) / _TILT_ERROR_S, 1)[:, None] / self.tilt_std**2
        border[:, -1] += (hold * twist).ravel()
        hold[: self.held], hold[0, [0, 1, 2, 5]] = _HELD, _HELD
        solved = splu((inner + sparse.diags_array(hold.ravel())).tocsc(), permc_spec="NATURAL").solve(border)
        reduced = sums[:, 12:, 12:].sum(0) - border.T @ solved
        information = reduced[:-1, :-1] + prior.information
        change = -np.linalg.solve(information, reduced[:-1, -1] + prior.information @ (camera.vector - prior.vector))
        return -(solved @ np.append(change, 1)).reshape(-1, 6), Camera(camera.vector + change, information)


def tilt_std(motion: Motion) -> float:
    """How good the motion is. An error of tilt, times gravity, is the error of velocity after a second."""
    known = motion.velocity_std[np.isfinite(motion.velocity_std)]
    return max(float(np.median(known)) / frames.GRAVITY if len(known) else 0, _LEAST_TILT_STD_RAD)


def _lagged(count: int, lag: int) -> np.ndarray:
    later = np.arange(lag, count)
    return np.column_stack([later, later - lag])


def _revisits(gaze: np.ndarray, eye: np.ndarray) -> np.ndarray:
    """Pairs of frames, far apart in time, that look at the same ground from about the same place."""
    apart = np.linalg.norm(gaze[:, None] - gaze, axis=-1) + np.linalg.norm(eye[:, None] - eye, axis=-1) / 2
    apart[~np.tri(len(eye), k=-_REVISIT_VIEWS, dtype=bool)] = np.inf
    later = np.flatnonzero(apart.min(1) < _REVISIT_M)
    return np.column_stack([later, apart[later].argmin(1)])


def _moved(lever: np.ndarray) -> np.ndarray:
    """[n, 6, 6]: the same twist, about a point that lies `lever` further on."""
    matrix = np.tile(np.eye(6), (len(lever), 1, 1))
    matrix[:, :3, 3:] = np.cross(lever[:, None], np.eye(3))
    return matrix


def _chained(knots: np.ndarray, sums: np.ndarray, eye: np.ndarray, base: np.ndarray, by_mount: np.ndarray) -> Terms:
    """Matches in terms of the unknowns. `eye` is each pair's, and `base` each knot's."""
    chain = np.zeros((len(knots), 13, 13 + SIZE))
    chain[:, :6, :6], chain[:, :6, 6:12] = _moved(eye - base[knots[:, 0]]), -_moved(eye - base[knots[:, 1]])
    chain[:, :6, 12:19], chain[:, 6:, 19:] = by_mount, np.eye(7)
    return Terms(knots, chain.swapaxes(1, 2) @ sums @ chain)

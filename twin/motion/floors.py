"""Flat stretches of ground, found among the footholds. They stop height from drifting and calibrate the legs."""

from dataclasses import dataclass, replace

import numpy as np

from twin.motion import unknowns as u
from twin.motion.banded import NormalEquations
from twin.motion.factors import Feet
from twin.motion.rotations import UP
from twin.motion.stances import Stances

_SEED = 10
"""This many footholds in a row must lie on a plane, which those on stairs or across a kerb do not."""
_FLAT_M, _YIELDING_S = 0.005, 0.2
"""A foothold this near a plane is on it. Soft feet get more: what they seem to move in this time."""
_MOST_FLOORS = 12
LEVEL_STD = 0.001
"""How far from level a floor that was built to be level is."""
_SOFT_DRIFT_OVER_M = 1.0
_USUAL_SLOPE, _ANY_SLOPE_STD = 0.07, 0.5


@dataclass(frozen=True)
class Floors:
    """Planes through the centres of the feet that stood on them."""

    stances: Stances
    member: np.ndarray
    """Each stance's floor, or -1."""
    origin: np.ndarray
    plane: np.ndarray
    """[floors, 3]: slope along x and y, and the height at `origin`."""
    level: np.ndarray
    tolerance: float

    def __len__(self) -> int:
        return len(self.plane)

    def normals(self, intervals: int) -> np.ndarray:
        """[intervals, 4, 3]. Each foot keeps its foothold's normal until halfway to the next."""
        normal, stances = np.tile(UP, (intervals, 4, 1)), self.stances
        up = np.column_stack([-self.plane[:, :2], np.ones(len(self))])
        up = np.vstack([up / np.linalg.norm(up, axis=1, keepdims=True), UP])
        for leg in np.unique(stances.leg):
            own = np.flatnonzero(stances.leg == leg)
            halfway = (stances.last[own[:-1]] + stances.first[own[1:]]) / 2
            normal[:, leg] = up[self.member[own[np.searchsorted(halfway, np.arange(intervals))]]]
        return normal

    def corrected(self, step: np.ndarray) -> "Floors":
        return replace(self, plane=self.plane + step.reshape(-1, 3))

    def judged(self, covariance: np.ndarray) -> "Floors":
        """Takes a floor as level where that explains its slope better than "any slope" does.

        The plainest case goes first, since each level floor fixes the tilt and so shows up a ramp beside it.
        """
        # Soft feet lose more height at one speed than at another, which looks like a slope of this size.
        doubt = (LEVEL_STD**2 + ((self.tolerance - _FLAT_M) / _SOFT_DRIFT_OVER_M) ** 2) * np.eye(2)
        level, plane, slopes = np.zeros(len(self), bool), self.plane.ravel(), _slope_places(len(self))
        for _ in range(len(self)):
            spread, slope = covariance[slopes[:, :, None], slopes[:, None]] + doubt, plane[slopes]
            misfit = np.einsum("ni,nij,nj->n", slope, np.linalg.inv(spread), slope)
            odds = np.log(_USUAL_SLOPE**4 / np.linalg.det(spread)) - misfit
            floor = np.where(level | (odds < 0), np.inf, misfit).argmin()
            if level[floor] or odds[floor] < 0:
                break
            gain = covariance[:, slopes[floor]] @ np.linalg.inv(spread[floor])
            plane, covariance = plane - gain @ slope[floor], covariance - gain @ covariance[slopes[floor]]
            level[floor] = True
        return replace(self, level=level)

    def add_to(self, equations: NormalEquations, feet: Feet) -> None:
        on = self.member >= 0
        floor, knot, leg = self.member[on], self.stances.middle[on], self.stances.leg[on]
        centre, plane = feet.centre[knot, leg], self.plane[floor]
        basis = np.column_stack([centre[:, :2] - self.origin[floor], np.ones(len(floor))])
        above = centre[:, 2] - np.sum(basis * plane, axis=1)
        up = np.column_stack([-plane[:, :2], np.ones(len(floor))])
        local, rest = np.zeros((len(floor), u.KNOT)), np.zeros((len(floor), u.CONSTANTS + 3 * len(self) + 1))
        local[:, u.POSITION], local[:, u.ATTITUDE] = up, np.cross(feet.arm[knot, leg], up)
        rest[:, u.OF_LEGS.start : u.SINKING] = np.einsum("ni,nij->nj", up, feet.by_constants[knot, leg])
        np.put_along_axis(rest, u.CONSTANTS + 3 * floor[:, None] + np.arange(3), -basis, 1)
        rest[:, -1] = above
        typical = np.array([1.5 * np.median(np.abs(above[floor == one])) for one in range(len(self))])
        roughness = np.hypot(typical, self.tolerance / 10)[floor]
        std = (roughness * (1 + (above / (3 * roughness)) ** 2))[:, None]
        equations.add_rows(knot, local / std, rest / std)

        scale = np.repeat(1 / np.where(self.level, LEVEL_STD, _ANY_SLOPE_STD), 2)
        slopes = u.CONSTANTS + _slope_places(len(self)).ravel()
        equations.add_shared(np.column_stack([np.diag(scale), scale * self.plane[:, :2].ravel()]), slopes)


def _slope_places(floors: int) -> np.ndarray:
    return 3 * np.arange(floors)[:, None] + np.arange(2)


def find_floors(stances: Stances, centre: np.ndarray, scatter: float) -> Floors:
    """Grows planes from the flattest runs of footholds, forwards and backwards in time."""
    points, tolerance = centre[stances.middle, stances.leg], max(_FLAT_M, scatter * _YIELDING_S)
    member, origins = np.full(len(points), -1), []
    planes: list[np.ndarray] = []
    runs = np.arange(len(points) - _SEED + 1)[:, None] + np.arange(_SEED)
    worst = np.abs(_fit(points[runs])[2]).max(1, initial=0)
    for seed in np.argsort(worst, kind="stable")[: np.sum(worst < tolerance)]:
        if (member[runs[seed]] < 0).all() and len(planes) < _MOST_FLOORS:
            taken = _grow(points, runs[seed], member < 0, tolerance)
            origin, plane, _ = _fit(points[taken])
            member[taken] = len(planes)
            origins.append(origin)
            planes.append(plane)
    shaped = np.reshape(origins, (-1, 2)), np.reshape(planes, (-1, 3))
    return Floors(stances, member, *shaped, np.zeros(len(planes), bool), tolerance)


def _grow(points: np.ndarray, seed: np.ndarray, free: np.ndarray, tolerance: float) -> np.ndarray:
    taken = seed
    while True:
        origin, plane, _ = _fit(points[taken])
        near = np.arange(max(taken[0] - _SEED, 0), min(taken[-1] + _SEED + 1, len(points)))
        above = points[near, 2] - (points[near, :2] - origin) @ plane[:2] - plane[2]
        grown = np.union1d(taken, near[free[near] & (np.abs(above) < tolerance)])
        if len(grown) == len(taken):
            return taken
        taken = grown


def _fit(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The origin, plane and residuals of each set of points [..., n, 3]."""
    mean = points.mean(-2, keepdims=True)
    xy, z = (points - mean)[..., :2], (points - mean)[..., 2:]
    slope = np.linalg.solve(xy.swapaxes(-1, -2) @ xy + 1e-4 * np.eye(2), xy.swapaxes(-1, -2) @ z)
    return mean[..., 0, :2], np.concatenate([slope[..., 0], mean[..., 0, 2:]], -1), (z - xy @ slope)[..., 0]

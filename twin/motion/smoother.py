"""Robust least squares over one stretch: every sample informs every other, before and after it."""

from dataclasses import dataclass

import numpy as np

from twin.motion import contact, factors
from twin.motion import unknowns as u
from twin.motion.banded import NormalEquations, Solution
from twin.motion.floors import Floors, find_floors, find_footholds
from twin.motion.readings import Readings, averaged
from twin.motion.rotations import UP

_FIRST_SCATTER_MS = (0.1, 0.03, 0.01)
"""The first passes forgive much, so that a poor start cannot lock the wrong feet in."""
_LEAST_SCATTER_WITHOUT_ACCEL_MS = 0.03
_SLIDE_MEMORY_S = 0.05
"""A foot's errors last about this long, so intervals within it are not independent evidence."""


@dataclass(frozen=True)
class Smoothed:
    path: u.Path
    covariance: np.ndarray
    """[knots, 9, 9]"""
    constants: u.Constants
    loaded: np.ndarray
    """[knots - 1, 4]"""
    foot_speed: np.ndarray
    trust: contact.Trust


class _Smoother:
    def __init__(self, readings: Readings, belief: u.Constants) -> None:
        self.readings, self.belief, self.constants = readings, belief, belief.mean
        still = np.zeros((len(readings.knots), 3))
        self.path = u.Path(still, still, readings.inertial.rough_attitude(readings.knots))
        self.feet = factors.place_feet(readings, self.path, self.constants)
        self.floors: Floors | None = None
        self.dt = float(readings.dt.mean())
        known = readings.joints_known[:, None]
        self.candidates = _throughout(known & (np.ones(4, bool) if readings.loaded is None else readings.loaded))
        guess = self.candidates & _throughout(self._lowest_feet()) if readings.loaded is None else self.candidates
        self.trust = contact.Trust(np.full(len(guess), 2 * _FIRST_SCATTER_MS[0]), guess.astype(float))

    def _lowest_feet(self) -> np.ndarray:
        inertial, knots = self.readings.inertial, self.readings.knots
        support = np.linalg.norm(averaged(knots, inertial.time, inertial.force, 3 * self.dt), axis=1)
        return contact.lowest_feet(self.feet.arm[..., 2], support)

    def slide(self) -> tuple[np.ndarray, np.ndarray]:
        normal = self.floors.normals(len(self.candidates)) if self.floors else UP
        return factors.slide(self.feet, normal, self.readings.robot.foot_radius, self.constants), normal

    def reweigh(self, least: float = 0.0) -> None:
        least = max(least, 0 if self.readings.inertial.has_accel else _LEAST_SCATTER_WITHOUT_ACCEL_MS)
        velocity = self.slide()[0] / self.readings.dt[:, None, None]
        self.trust = contact.trust_feet(velocity, self.candidates, self.dt, least)

    def improve(self, robust: bool = True) -> Solution:
        """One Gauss-Newton step."""
        readings = self.readings
        equations = NormalEquations(len(readings.knots), u.KNOT, u.CONSTANTS + 3 * len(self.floors or ()))
        std = self.trust.scatter * np.sqrt(readings.dt * np.maximum(readings.dt, _SLIDE_MEMORY_S))
        scale = np.sqrt(self.trust.weight) / std[:, None]
        factors.add_feet(equations, self.feet, *self.slide(), readings.robot.foot_radius, scale)
        factors.add_imu(equations, readings, self.path, self.constants, robust)
        factors.add_priors(equations, readings, self.path)
        factors.add_belief(equations, self.belief, self.constants)
        if self.floors:
            self.floors.add_to(equations, self.feet)
        step = equations.solve()
        self.path, self.constants = self.path.corrected(step.chain), self.constants + step.shared[: u.CONSTANTS]
        self.feet = factors.place_feet(readings, self.path, self.constants)
        if self.floors:
            self.floors = self.floors.corrected(step.shared[u.CONSTANTS :])
        return step

    def find_floors(self) -> None:
        self.floors = find_floors(find_footholds(self.trust.standing, self.dt), self.feet.centre)


def _throughout(at_knots: np.ndarray) -> np.ndarray:
    return at_knots[1:] & at_knots[:-1]


def smooth(readings: Readings, belief: u.Constants) -> Smoothed:
    smoother = _Smoother(readings, belief)
    for least in _FIRST_SCATTER_MS:
        smoother.improve(robust=least < _FIRST_SCATTER_MS[0])
        smoother.reweigh(least)
    for _ in range(2):
        smoother.improve()
        smoother.reweigh()
        smoother.find_floors()
    step = smoother.improve()
    if smoother.floors:
        smoother.floors = smoother.floors.judged(step.shared_covariance[u.CONSTANTS :, u.CONSTANTS :])
    smoother.reweigh()
    step = smoother.improve()
    smoother.reweigh()
    DEBUG[:] = [smoother]

    constants = u.Constants(smoother.constants, step.shared_covariance[: u.CONSTANTS, : u.CONSTANTS])
    speed = np.linalg.norm(smoother.slide()[0], axis=-1) / readings.dt[:, None]
    return Smoothed(smoother.path, step.chain_covariance(), constants, smoother.candidates, speed, smoother.trust)


DEBUG: list = []

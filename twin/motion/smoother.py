"""Robust least squares over one stretch: every sample informs every other, before and after it."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from twin.motion import contact, factors
from twin.motion import unknowns as u
from twin.motion.banded import NormalEquations, Solution
from twin.motion.floors import Floors, find_floors, find_footholds
from twin.motion.readings import Readings
from twin.motion.rotations import UP

_FIRST_SCATTER_MS = (0.1, 0.03, 0.01)
"""The first passes forgive much, so that a poor start cannot lock the wrong feet in."""
_LEAST_SCATTER_WITHOUT_ACCEL_MS = 0.02
_SOFT_SCATTER_MS = 0.025
_LEAST_STRIDE_MS = 0.03
_EDGE_SHARE = 0.3
_SLIDE_MEMORY_S = 0.035
"""A foot's errors last about this long, or a few IMU samples, so nearer intervals are not independent evidence."""


@dataclass(frozen=True)
class Smoothed:
    path: u.Path
    covariance: np.ndarray
    """[knots, 9, 9]"""
    constants: u.Constants
    softness: float
    """0 for feet that stand rigidly, 1 for those that give too much to calibrate the legs by."""
    foot_speed: np.ndarray
    """[knots - 1, 4, 2], the speed beyond rolling, along the ground and across it."""
    trust: contact.Trust


class _Smoother:
    def __init__(self, readings: Readings, belief: u.Constants) -> None:
        self.readings, self.belief, self.constants = readings, belief, belief.mean
        still = np.zeros((len(readings.knots), 3))
        self.path = u.Path(still, still, readings.inertial.rough_attitude(readings.knots))
        self.feet = factors.place_feet(readings, self.path, self.constants)
        self.floors: Floors | None = None
        self.dt = float(readings.dt.mean())
        loaded = guess = readings.loaded
        if loaded is None or guess is None:
            supported = ~contact.in_flight(uniform_filter1d(readings.specific_force, 3, axis=0))[:, None]
            guess = supported & contact.lowest_feet(self.feet.arm[..., 2])
            # Without an accelerometer, swinging feet agree with each other as well as standing ones do.
            loaded = supported.repeat(4, 1) if readings.inertial.has_accel else guess
        self.candidates, self.guess = (
            _throughout((feet | readings.resting[:, None]) & readings.joints_known[:, None]) for feet in (loaded, guess)
        )
        self.trust = contact.Trust(
            np.full(len(self.guess), 2 * _FIRST_SCATTER_MS[0]), 1.0 * self.guess, 1.0 * self.guess
        )
        landing = np.diff(guess.astype(int), axis=0).max(1) > 0
        self.unseen = readings.inertial.unseen_landing() * maximum_filter1d(landing, 3) / np.sqrt(3)

    def slide(self) -> tuple[np.ndarray, np.ndarray]:
        normal = self.floors.normals(len(self.candidates)) if self.floors else UP
        return factors.slide(self.feet, normal, self.readings.robot.foot_radius, self.constants), normal

    def reweigh(self, least: float = 0.0) -> None:
        candidates = self.guess if least > _FIRST_SCATTER_MS[-1] else self.candidates
        least = max(least, 0 if self.readings.inertial.has_accel else _LEAST_SCATTER_WITHOUT_ACCEL_MS)
        slid, normal = self.slide()
        dt = self.readings.dt[:, None]
        self.trust = contact.trust_feet(slid / dt[..., None], normal, self.feet.stride / dt, candidates, self.dt, least)
        if self.readings.loaded is None:
            self.trust = self.trust._replace(pressing=self.trust.weight)

    def walking_scatter(self) -> float:
        """The feet's scatter where it counts: in the steps, not in the pauses."""
        strides = np.sum(self.feet.stride * self.trust.weight, axis=1)
        order = np.argsort(self.trust.scatter)
        return float(self.trust.scatter[order[np.searchsorted(np.cumsum(strides[order]), strides.sum() / 2)]])

    def softness(self) -> float:
        return 1 / (1 + (_SOFT_SCATTER_MS / self.walking_scatter()) ** 4)

    def improve(self, robust: bool = True) -> Solution:
        """One Gauss-Newton step."""
        readings = self.readings
        equations = NormalEquations(len(readings.knots), u.KNOT, u.CONSTANTS + 3 * len(self.floors or ()))
        std = self.trust.scatter * np.sqrt(readings.dt * (_SLIDE_MEMORY_S + 5 * readings.inertial.period))
        scale = np.sqrt(np.stack([self.trust.weight, self.trust.pressing], -1)) / std[:, None, None]
        # The moments of landing and leaving are where load is misjudged and feet scuff.
        scale *= np.where(minimum_filter1d(self.candidates, 3, axis=0), 1, _EDGE_SHARE)[..., None]
        # A leg that does not move says nothing of the constants, though its noise would seem to. Nor does the way
        # that soft feet move say anything of the encoders: only where they stand does.
        telling = (self.feet.stride > _LEAST_STRIDE_MS * self.dt)[..., None] * np.repeat(
            [1 - self.softness(), 1], [12, 3]
        )
        factors.add_feet(equations, self.feet, *self.slide(), scale, telling)
        factors.add_imu(equations, readings, self.path, self.constants, self.unseen, robust)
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
        loaded = self.readings.loaded
        standing = self.trust.standing if loaded is None else self.trust.standing & _throughout(loaded)
        self.floors = find_floors(find_footholds(standing, self.dt), self.feet.centre, self.walking_scatter())

    def judge_floors(self, step: Solution) -> None:
        if self.floors:
            self.floors = self.floors.judged(step.shared_covariance[u.CONSTANTS :, u.CONSTANTS :])


def _throughout(at_knots: np.ndarray) -> np.ndarray:
    return at_knots[1:] & at_knots[:-1]


def smooth(readings: Readings, belief: u.Constants) -> Smoothed:
    smoother = _Smoother(readings, belief)
    for least in _FIRST_SCATTER_MS:
        smoother.improve(robust=least < _FIRST_SCATTER_MS[0])
        smoother.reweigh(least)
    # Once more with full faith in the IMU, so that what the first passes blamed on it is not held against it.
    smoother.improve(robust=False)
    for _ in range(2):
        smoother.reweigh()
        smoother.find_floors()
        smoother.judge_floors(smoother.improve())
        smoother.reweigh()
        step = smoother.improve()
    smoother.reweigh()

    constants = u.Constants(smoother.constants, step.shared_covariance[: u.CONSTANTS, : u.CONSTANTS])
    slid, normal = smoother.slide()
    speed = np.stack([np.linalg.norm(np.cross(slid, normal), axis=-1), np.abs(np.sum(slid * normal, axis=-1))], -1)
    speed /= readings.dt[:, None, None]
    return Smoothed(smoother.path, step.chain_covariance(), constants, smoother.softness(), speed, smoother.trust)

"""Robust least squares over one window: every sample informs every other, before and after it."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from twin.motion import contact, factors
from twin.motion import unknowns as u
from twin.motion.banded import NormalEquations, Solution
from twin.motion.floors import Floors, find_floors
from twin.motion.readings import Readings
from twin.motion.rotations import UP
from twin.motion.stances import find_stances, throughout
from twin.motion.trust import FootSpeeds, Trust, trust_feet

_FIRST_SCATTER_MS = 0.2
_LEAST_SCATTER_WITHOUT_ACCEL_MS = 0.02
_SOFT_SCATTER_MS = 0.025
_LEAST_STRIDE_MS = 0.03
_EDGE_SHARE = 0.3
"""Landing and leaving are where load is misjudged and feet scuff, so they count for less."""
_SLIDE_MEMORY_S, _SLIDE_MEMORY_SAMPLES = 0.035, 5
"""A foot's errors last this long plus so many IMU samples, so nearer intervals are not independent evidence."""


@dataclass(frozen=True)
class Smoothed:
    path: u.Path
    covariance: np.ndarray
    """[knots, 9, 9]"""
    constants: u.Constants
    softness: float
    """0 for feet that stand rigidly, 1 for those that give too much to calibrate the legs by."""
    speeds: FootSpeeds
    trust: Trust


def smooth(readings: Readings, belief: u.Constants) -> Smoothed:
    smoother = _Smoother(readings, belief)
    # The first passes forgive much, so that a poor start cannot lock the wrong feet in.
    for least, robust, feet in ((0.1, False, smoother.guess), (0.03, True, smoother.guess), (0.01, True, None)):
        smoother.improve(robust)
        smoother.reweigh(least, feet)
    # Once more with full faith in the IMU, so that what those passes blamed on it is not held against it.
    smoother.improve(robust=False)
    for _ in range(2):
        smoother.reweigh()
        smoother.find_floors()
        smoother.judge_floors(smoother.improve())
        smoother.reweigh()
        step = smoother.improve()
    smoother.reweigh()
    constants = u.Constants(smoother.constants, step.shared_covariance[: u.CONSTANTS, : u.CONSTANTS])
    covariance = step.chain_covariance()
    return Smoothed(smoother.path, covariance, constants, smoother.softness(), smoother.speeds(), smoother.trust)


class _Smoother:
    def __init__(self, readings: Readings, belief: u.Constants) -> None:
        self.readings, self.belief, self.constants = readings, belief, belief.mean
        self.dt, still = float(readings.dt.mean()), np.zeros((len(readings.knots), 3))
        self.path = u.Path(still, still, readings.inertial.rough_attitude(readings.knots))
        self.feet = factors.place_feet(readings, self.path, self.constants)
        self.floors: Floors | None = None
        possible, likely = self._feet_on_ground()
        self.candidates, self.guess = (
            throughout((feet | readings.resting[:, None]) & readings.joints_known[:, None])
            for feet in (possible, likely)
        )
        self.trust = Trust(np.full(len(self.guess), _FIRST_SCATTER_MS), 1.0 * self.guess, 1.0 * self.guess)
        landing = (likely[1:] & ~likely[:-1]).any(1)
        self.unseen = readings.inertial.unseen_landing() * maximum_filter1d(landing, 3) / np.sqrt(3)

    def _feet_on_ground(self) -> tuple[np.ndarray, np.ndarray]:
        """Those that may be, and those that probably are."""
        readings = self.readings
        if readings.loaded is not None:
            return readings.loaded, readings.loaded
        supported = ~contact.in_flight(uniform_filter1d(readings.specific_force, 3, axis=0))[:, None]
        likely = supported & contact.lowest_feet(self.feet.arm[..., 2])
        # Without an accelerometer, swinging feet agree with each other as well as standing ones do.
        return supported.repeat(4, 1) if readings.inertial.has_accel else likely, likely

    def slide(self) -> tuple[np.ndarray, np.ndarray]:
        normal = self.floors.normals(len(self.candidates)) if self.floors else UP
        return factors.slide(self.feet, normal, self.readings.robot.foot_radius, self.constants), normal

    def speeds(self) -> FootSpeeds:
        (slid, normal), dt = self.slide(), self.readings.dt[:, None]
        across = np.sum(slid * normal, axis=-1)
        along = np.linalg.norm(slid - across[..., None] * normal, axis=-1)
        return FootSpeeds(along / dt, np.abs(across) / dt, self.feet.stride / dt)

    def reweigh(self, least: float = 0.0, feet: np.ndarray | None = None) -> None:
        least = max(least, 0 if self.readings.inertial.has_accel else _LEAST_SCATTER_WITHOUT_ACCEL_MS)
        feet = self.candidates if feet is None else feet
        self.trust = trust_feet(self.speeds(), feet, self.readings.loaded is not None, self.dt, least)

    def walking_scatter(self) -> float:
        """The feet's scatter where it counts: in the steps, not in the pauses."""
        strides, order = np.sum(self.feet.stride * self.trust.weight, axis=1), np.argsort(self.trust.scatter)
        travelled = np.cumsum(strides[order])
        return float(self.trust.scatter[order[np.searchsorted(travelled, travelled[-1] / 2)]])

    def softness(self) -> float:
        return 1 / (1 + (_SOFT_SCATTER_MS / self.walking_scatter()) ** 4)

    def improve(self, robust: bool = True) -> Solution:
        """One Gauss-Newton step."""
        readings = self.readings
        equations = NormalEquations(len(readings.knots), u.KNOT, u.CONSTANTS + 3 * len(self.floors or ()))
        self._add_feet(equations)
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

    def _add_feet(self, equations: NormalEquations) -> None:
        memory = _SLIDE_MEMORY_S + _SLIDE_MEMORY_SAMPLES * self.readings.inertial.period
        std = self.trust.scatter * np.sqrt(self.readings.dt * memory)
        scale = np.sqrt(np.stack([self.trust.weight, self.trust.pressing], -1)) / std[:, None, None]
        scale *= np.where(minimum_filter1d(self.candidates, 3, axis=0), 1, _EDGE_SHARE)[..., None]
        # A leg that does not move says nothing of the constants, though its noise would seem to. Nor does the way
        # that soft feet move say anything of the encoders: only where they stand does.
        moving = self.feet.stride > _LEAST_STRIDE_MS * self.dt
        telling = moving[..., None] * np.repeat([1 - self.softness(), 1], [12, 3])
        factors.add_feet(equations, self.feet, *self.slide(), scale, telling)

    def find_floors(self) -> None:
        loaded = self.readings.loaded
        standing = self.trust.standing if loaded is None else self.trust.standing & throughout(loaded)
        stances = find_stances(standing, self.readings.knots)
        self.floors = find_floors(stances, self.feet.centre, self.walking_scatter())

    def judge_floors(self, step: Solution) -> None:
        if self.floors:
            self.floors = self.floors.judged(step.shared_covariance[u.CONSTANTS :, u.CONSTANTS :])

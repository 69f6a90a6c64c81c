"""What the smoother solves for: the IMU's path, and the constants of the sensors and the feet."""

from dataclasses import dataclass

import numpy as np

from twin.motion.rotations import turn

POSITION, VELOCITY, ATTITUDE, KNOT = slice(0, 3), slice(3, 6), slice(6, 9), 9
"""Places in a knot's correction, all in the world frame."""

GYRO_BIAS, GYRO_SCALE, ACCEL_BIAS = slice(0, 3), slice(3, 6), slice(6, 9)
ENCODER_OFFSET, GYRO_LAG, ACCEL_LAG, SINKING = slice(9, 21), 21, 22, 23
"""The lags are behind the joints, in seconds. `SINKING` is the height that soft feet seem to lose per metre."""
OF_IMU, OF_LEGS, CONSTANTS = slice(0, 9), slice(9, 24), 24
ENCODER_OFFSET_STD = 0.015
"""How far off a hand-zeroed joint usually is."""
_DRIFT_SHARE = 0.02
"""How much a constant may change in one window, as a share of how much it differs between robots."""


@dataclass(frozen=True)
class Path:
    """The IMU's place and velocity in the world, and the base's attitude, at each knot."""

    position: np.ndarray
    velocity: np.ndarray
    world_from_base: np.ndarray

    def corrected(self, step: np.ndarray) -> "Path":
        attitude = turn(step[:, ATTITUDE]) @ self.world_from_base
        return Path(self.position + step[:, POSITION], self.velocity + step[:, VELOCITY], attitude)


@dataclass(frozen=True)
class Constants:
    """A normal belief about the constants."""

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def before_any_data(cls, has_gyro: bool, has_accel: bool) -> "Constants":
        std = np.full(CONSTANTS, 1e-7)
        std[ENCODER_OFFSET], std[SINKING] = ENCODER_OFFSET_STD, 0.02
        if has_gyro:
            std[GYRO_BIAS], std[GYRO_SCALE], std[GYRO_LAG] = 0.02, 0.005, 0.005
        if has_accel:
            std[ACCEL_BIAS], std[ACCEL_LAG] = 0.15, 0.005
        return cls(np.zeros(CONSTANTS), np.diag(std**2))

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))

    def loosened(self, towards: "Constants") -> "Constants":
        """Half forgotten, for the next stretch: biases drift, and errors that repeat must not count as news."""
        covariance = 2 * np.linalg.inv(np.linalg.inv(self.covariance) + np.linalg.inv(towards.covariance))
        covariance += _DRIFT_SHARE**2 * towards.covariance
        return Constants(self.mean, covariance)

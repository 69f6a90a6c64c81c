"""The drive's law and its delay. The Isaac Gym worker loads this file, so it needs only NumPy and Python 3.8."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from twin.parameters import Parameters

MAX_DELAY_S = 0.25


def reported_torque(
    error: np.ndarray, speed: np.ndarray, kp: np.ndarray, kd: np.ndarray, limit: np.ndarray, parameters: Parameters
) -> np.ndarray:
    """PD on `error` (target minus reported angle), held under a DC motor's torque-speed line and the torque limit.

    The joint receives this times `motor_strength`.
    """
    wanted = kp * parameters["kp_factor"] * error - kd * parameters["kd_factor"] * speed
    stall, pace = limit * parameters["stall_torque_factor"], speed / parameters["no_load_speed_rads"]
    return np.clip(np.clip(wanted, -stall * (1 + pace), stall * (1 - pace)), -limit, limit)


class DelayLine:
    """Turns each policy step's targets into what the drives see at each physics step.

    A step in which the target changes gets the mean over that step, so results vary smoothly with the delay.
    """

    def __init__(self, target: np.ndarray, delay_s: np.ndarray, dt: float, period_s: float) -> None:
        self.dt, self.steps = dt, round(period_s / dt)
        self.delay_s = np.array(delay_s, float).reshape(-1)
        self._sent = np.repeat(target[:, None], int(np.ceil(MAX_DELAY_S / period_s)) + 2, axis=1)

    def reset(self, ids: np.ndarray, target: np.ndarray, delay_s: np.ndarray) -> None:
        self._sent[ids], self.delay_s[ids] = target[:, None], np.reshape(delay_s, -1)

    def send(self, target: np.ndarray) -> np.ndarray:
        """[count, 12] in, [count, steps, 12] out."""
        self._sent[:, 1:] = self._sent[:, :-1]
        self._sent[:, 0] = target
        whole, rest = np.divmod(np.minimum(self.delay_s, MAX_DELAY_S) / self.dt, self.steps)
        robots, age = np.arange(len(target)), whole.astype(int)
        newer, older = self._sent[robots, age, None], self._sent[robots, age + 1, None]
        return older + np.clip(np.arange(1, self.steps + 1) - rest[:, None], 0, 1)[..., None] * (newer - older)

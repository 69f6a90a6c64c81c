"""The drives' delay and gains, from the torque that they report. It needs no model of the body."""

from dataclasses import dataclass

import numpy as np

from analysis.identify.excerpt import Excerpt
from analysis.identify.regression import Term, alike, independent, one_each, pooled, solve, summarise
from twin.actuator import MAX_DELAY_S
from twin.parameters import Z90, Estimate
from twin.replay.commands import Commands
from twin.robot import Robot

_SMOOTHING_S = 0.006
_GAIN_FLOOR = {"kp_factor": 0.0006, "kd_factor": 0.0015}
"""Jitter and a drive's own filters bias the gains by about this much, however long the log."""
_SAME_GAIN = 0.02
_UNTIMED_INFERENCE_S = 0.005


@dataclass(frozen=True)
class Drive:
    estimates: dict[str, Estimate]
    asked: np.ndarray
    """[n, 12], the torque that the law asks for, before any limit."""
    target_delay_s: float
    """From a command's time until the drive's law sees it."""
    lag_s: float
    """From the law's output to the reported torque."""


def fit_drive(excerpt: Excerpt, torque: np.ndarray, robot: Robot, rng: np.random.Generator) -> Drive:
    """The law is torque + lag * d(torque)/dt = kp_factor * kp * (delayed target - angle) - kd_factor * kd * speed."""
    average = excerpt.average(max(_SMOOTHING_S, 1.5 * excerpt.dt), 2 * _SMOOTHING_S)
    time = excerpt.time[average.centres]
    weight = average.within(excerpt.usable[:, None] & (np.abs(torque) < 0.95 * robot.torque_limit)).astype(float)
    reported, damping = average(torque), average(-excerpt.kd * excerpt.velocity)
    holding = average(excerpt.kp * excerpt.position)
    terms = {
        "kd_factor": Term(one_each(damping), 1, alike(1, 0.3, 0.1)),
        "lag": Term(average(-excerpt.rate(torque))[..., None], 0, independent(0.02)),
        "zero": Term(one_each(np.ones_like(reported)), 0, independent(0.3, 12)),
    }
    delay, stiffness = _rough_delay(excerpt, average.centres, reported, holding, damping, weight), np.ones(12)
    for _ in range(2):
        pulling = excerpt.kp * excerpt.target(delay)
        terms["kp_factor"] = Term(one_each(average(pulling) - holding), 1, alike(1, 0.3, 0.1))
        terms["later"] = Term((stiffness * average(-excerpt.rate(pulling)))[..., None], 0, independent(0.02))
        fit = solve(time, reported, weight, terms)
        delay, stiffness = delay + float(fit["later"][0]), fit["kp_factor"]
    drawn, lag = fit.draw(1000, rng), float(fit["lag"][0])
    estimates = {
        name: summarise(name, pooled(drawn[name], _SAME_GAIN), floor, rng) for name, floor in _GAIN_FLOOR.items()
    }
    # A drive that first sees a target at one sample shows it from half a sample earlier on, once interpolated.
    half_step = float(np.clip(lag, 0, excerpt.dt)) / 2
    std = np.hypot(drawn["later"].std(), max(0.3 * excerpt.dt, 0.2 * abs(lag)))
    estimates["action_delay_s"] = delay_estimate(delay + half_step, std, excerpt.commands)
    error = excerpt.target(delay) - excerpt.position
    asked = stiffness * excerpt.kp * error - fit["kd_factor"] * excerpt.kd * excerpt.velocity + fit["zero"]
    return Drive(estimates, asked, delay, lag)


def delay_estimate(delay_s: float, std: float, commands: Commands) -> Estimate:
    low, value, high = np.clip(delay_s + Z90 * std * np.array([[-1], [0], [1]]), 0, None)
    if not commands.lack_inference:
        return Estimate(value, low, high)
    note = "Counted from when each target was sent, without inference: log the tick of the state that each step read."
    return Estimate(value, low, high + _UNTIMED_INFERENCE_S, note)


def _rough_delay(
    excerpt: Excerpt,
    rows: np.ndarray,
    reported: np.ndarray,
    holding: np.ndarray,
    damping: np.ndarray,
    weight: np.ndarray,
) -> float:
    """The best of a coarse scan, with gains that all joints share."""
    some = np.flatnonzero(weight.all(1))
    some = some[:: len(some) // 300 + 1]
    delays, width = np.arange(-0.02, MAX_DELAY_S, 0.004), 3.5 * max(_SMOOTHING_S, 1.5 * excerpt.dt)
    errors = []
    for delay in delays:
        target = excerpt.commands.mean_target(excerpt.time[rows[some]] - delay - width / 2, width)
        design = np.column_stack([(excerpt.kp[rows[some]] * target - holding[some]).ravel(), damping[some].ravel()])
        errors.append(
            np.abs(reported[some].ravel() - design @ np.linalg.lstsq(design, reported[some].ravel())[0]).sum()
        )
    return float(delays[np.argmin(errors)])

"""A robot with its legs in the air, fitted in the twin.

With no contact the replay never diverges, so the fit can minimise the replay's own error. That also copes with joints
that stick and with late or repeated samples, which mislead a regression on accelerations.
"""

import numpy as np

from analysis.identify.body import COMMANDED_GAIN_STD, JOINT_PRIORS, WITH_KP
from analysis.identify.drive import delay_estimate
from analysis.identify.excerpt import Spans, inside, sample_period
from analysis.identify.regression import Fit, Term, independent, one_each, solve, summarise
from recorder.errors import MissingChannel
from recorder.session import Session
from twin.parameters import TABLE, Estimate, Parameters, batch, stack
from twin.replay.actions import STEP_S, Windows, hanging_windows, replayable, tile
from twin.replay.commands import Commands
from twin.robot import Robot
from twin.simulators.interface import Backend

ROUNDS = 3
_PIECE_S, _SETTLING_S, _ROW_S = 1.0, 0.05, 0.02
_MOVING_RADS, _LEAST_MOVING_S = 0.2, 1.0
_PRIORS = JOINT_PRIORS | {
    "joint_torque_bias_nm": (0.0, independent(0.3, 12)),
    "motor_strength": (1.0, independent(0.2)),
    "action_delay_s": (0.005, independent(0.02)),
}
_PER_STRENGTH = (*JOINT_PRIORS, "joint_torque_bias_nm")
_NUDGES = {
    "armature_kgm2": 0.003,
    "joint_friction_nm": 0.05,
    "joint_damping_nms": 0.03,
    "joint_torque_bias_nm": 0.05,
    "motor_strength": 0.03,
    "action_delay_s": 0.002,
}
_SCALE_DOUBT = 0.04
"""Only the weight and inertia of the model's legs say how large a torque is."""
_FINE_LOG_S = 0.002
"""In a slower log, the motion tells the delay better than the torque does."""


def fit_hanging(
    session: Session,
    robot: Robot,
    commands: Commands,
    pieces: Spans,
    held_out: Spans,
    start: Parameters,
    drives_known: bool,
    backend: Backend,
    rng: np.random.Generator,
) -> dict[str, Estimate]:
    """With `drives_known`, the gains and the delay in `start` were measured from torques."""
    starts = replayable(session, commands, tile(pieces, _PIECE_S), _PIECE_S)
    if not len(starts):
        raise MissingChannel(f"the log has no {_PIECE_S:g} s under position control with steady gains")
    fine, coarse = (hanging_windows(session, robot, commands, starts, _PIECE_S, dt) for dt in (STEP_S, 2 * STEP_S))
    fit = _gauss_newton(fine, coarse, held_out, start, backend)
    drawn, (kp, kd) = fit.draw(2000, rng), np.median([commands.kp, commands.kd], axis=1)
    drawn |= {name: drawn[name] * drawn["motor_strength"] for name in _PER_STRENGTH}
    # A simulator's step acts as inertia and damping of its own, in proportion to the gains.
    floors = {
        "armature_kgm2": kd * STEP_S,
        "joint_friction_nm": 0.02,
        "joint_damping_nms": np.hypot(kp * STEP_S / 2, 0 if drives_known else COMMANDED_GAIN_STD * kd),
        "joint_torque_bias_nm": 0.04,
        "motor_strength": 0,
    }
    notes, estimates = {} if drives_known else {"motor_strength": WITH_KP}, {}
    for name, floor in floors.items():
        doubt = np.hypot(floor, _SCALE_DOUBT * drawn[name][0])
        estimates[name] = summarise(name, drawn[name], doubt, rng, notes.get(name, ""), fit.informed(name))
    period = sample_period(session.channels["joints"])
    if not drives_known or period > _FINE_LOG_S:
        std = np.hypot(drawn["action_delay_s"].std(), max(period, STEP_S) / 2)
        estimates["action_delay_s"] = delay_estimate(float(fit["action_delay_s"][0]), std, commands)
    return estimates


def _gauss_newton(fine: Windows, coarse: Windows, held_out: Spans, start: Parameters, backend: Backend) -> Fit:
    """Errors come from the fine replay, and slopes from the coarse one, which costs half as much."""
    time, measured = _rows(fine.time), _rows(fine.measured)
    counts = ~inside(time, held_out) & _rows(fine.time - fine.time[:, :1] > _SETTLING_S)
    # A joint that only sits shows how the simulator's friction creeps, and nothing of the robot.
    moves = (np.abs(np.diff(measured, axis=0)) > _MOVING_RADS * _ROW_S).sum(0) > _LEAST_MOVING_S / _ROW_S
    # Torques are fitted per unit of strength. Strength then moves only against the links' own weight and inertia,
    # a small effect that would otherwise be lost in the errors of the other slopes.
    now = dict(start)

    def whole(robot: Parameters) -> Parameters:
        return robot | {name: robot[name] * robot["motor_strength"] for name in _PER_STRENGTH}

    for _ in range(ROUNDS):
        # A joint's angle depends on its own parameters far more than on its neighbours', so all are nudged at once.
        robots = [now, *(now | {name: now[name] + nudge} for name, nudge in _NUDGES.items())]
        plain, *nudged = coarse.replay(whole(stack(robots)), backend)
        wanted, terms = measured - _rows(fine.replay(whole(batch(now, 1)), backend)[0]), {}
        for (name, nudge), angles in zip(_NUDGES.items(), nudged, strict=True):
            slope, (mean, covariance) = _rows(angles - plain) / nudge, _PRIORS[name]
            wanted += slope * now[name]
            columns = one_each(slope) if len(covariance) == 12 else slope[..., None]
            terms[name] = Term(columns, mean, covariance, 0.1 if name == "motor_strength" else TABLE[name].least)
        fit = solve(time, wanted, np.outer(counts, moves).astype(float), terms)
        now |= {name: np.resize(fit[name], TABLE[name].size) for name in terms}
    return fit


def _rows(values: np.ndarray) -> np.ndarray:
    """One row every `_ROW_S`, from [window, step, ...]."""
    every = round(values.shape[1] * _ROW_S / _PIECE_S)
    return values[:, every - 1 :: every].reshape(-1, *values.shape[2:])

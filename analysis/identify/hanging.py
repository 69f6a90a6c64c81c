"""A robot with its legs in the air, fitted in the twin.

With no contact the replay never diverges, so the fit can minimise the replay's own error. That also copes with joints
that stick and with late or repeated samples, which mislead a regression on accelerations.
"""

import numpy as np

from analysis.identify.body import COMMANDED_GAIN_STD, JOINT_PRIORS, WITH_KP
from analysis.identify.drive import delay_estimate
from analysis.identify.excerpt import Spans, inside, sample_period
from analysis.identify.regression import Term, independent, one_each, solve, summarise
from recorder.errors import MissingChannel
from recorder.session import Session
from twin.parameters import TABLE, Estimate, Parameters, batch, stack
from twin.replay.actions import STEP_S, hanging_windows, replayable, tile
from twin.replay.commands import Commands
from twin.robot import Robot
from twin.simulators.interface import Backend

ROUNDS = 3
_PIECE_S, _SETTLING_S, _ROW_S = 1.0, 0.05, 0.02
_PRIORS = JOINT_PRIORS | {
    "joint_torque_bias_nm": (0.0, independent(0.3, 12)),
    "motor_strength": (1.0, independent(0.2)),
    "action_delay_s": (0.005, independent(0.02)),
}
_NUDGES = {
    "armature_kgm2": 0.003,
    "joint_friction_nm": 0.05,
    "joint_damping_nms": 0.03,
    "joint_torque_bias_nm": 0.05,
    "motor_strength": 0.03,
    "action_delay_s": 0.002,
}
_SCALE_DOUBT = 0.03
"""Only the weight and inertia of the model's legs say how large a torque is."""
_FLOOR = {"armature_kgm2": 0.0005, "joint_friction_nm": 0.01, "joint_damping_nms": 0.005, "joint_torque_bias_nm": 0.01}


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
    """Gauss-Newton from `start`. With `drives_known`, its gains and delay were measured and stay."""
    starts = replayable(session, commands, tile(pieces, _PIECE_S), _PIECE_S)
    if not len(starts):
        raise MissingChannel(f"the log has no {_PIECE_S:g} s under position control with steady gains")
    fine, coarse = (hanging_windows(session, robot, commands, starts, _PIECE_S, dt) for dt in (STEP_S, 2 * STEP_S))

    def rows(values: np.ndarray) -> np.ndarray:
        """One row every `_ROW_S` from [window, step, ...]."""
        every = round(values.shape[1] * _ROW_S / _PIECE_S)
        return values[:, every - 1 :: every].reshape(-1, *values.shape[2:])

    time = rows(fine.time)
    counts = ~inside(time, held_out) & rows(fine.time - starts[:, None] > _SETTLING_S)
    names = [name for name in _PRIORS if not (drives_known and name == "action_delay_s")]
    now = dict(start)
    for _ in range(ROUNDS):
        # A joint's angle depends on its own parameters far more than on its neighbours', so all are nudged at once.
        plain, *nudged = coarse.replay(stack([now, *(now | {n: now[n] + _NUDGES[n]} for n in names)]), backend)
        wanted, terms = rows(fine.measured - fine.replay(batch(now, 1), backend)[0]), {}
        for name, angles in zip(names, nudged, strict=True):
            slope, (mean, covariance) = rows(angles - plain) / _NUDGES[name], _PRIORS[name]
            wanted += slope * now[name]
            columns = one_each(slope) if len(covariance) == 12 else slope[..., None]
            terms[name] = Term(columns, mean, covariance, 0.1 if name == "motor_strength" else TABLE[name].least)
        fit = solve(time, wanted, np.outer(counts, np.ones(12)), terms)
        now |= {name: np.resize(fit[name], TABLE[name].size) for name in names}

    drawn = fit.draw(2000, rng)
    floors = {name: np.hypot(_FLOOR.get(name, 0), _SCALE_DOUBT * fit[name]) for name in names}
    # A simulator's step adds inertia and takes away damping, in proportion to the gains.
    floors["armature_kgm2"] = np.hypot(floors["armature_kgm2"], np.median(commands.kd, 0) * STEP_S / 2)
    floors["joint_damping_nms"] = np.hypot(floors["joint_damping_nms"], np.median(commands.kp, 0) * STEP_S / 2)
    estimates = {}
    if not drives_known:
        floors["joint_damping_nms"] = np.hypot(
            floors["joint_damping_nms"], COMMANDED_GAIN_STD * np.median(commands.kd, 0)
        )
        std = np.hypot(drawn.pop("action_delay_s").std(), sample_period(session.channels["joints"]) / 2)
        whole = commands.from_state_time or not session.has("policy")
        estimates["action_delay_s"] = delay_estimate(float(fit["action_delay_s"][0]), std, whole)
    notes = {} if drives_known else {"motor_strength": WITH_KP}
    return estimates | {name: summarise(name, drawn[name], floors[name], rng, notes.get(name, "")) for name in drawn}

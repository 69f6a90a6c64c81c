"""Identification from start to end: choose the data, fit the drives and then the body, and test the result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.findings import Finding
from analysis.identify.body import fit_body
from analysis.identify.drive import fit_drive
from analysis.identify.equations import Equations, calibrated
from analysis.identify.excerpt import SLOWEST_S, Excerpt, Spans, hold_out, inside, liveliest, take_excerpt
from analysis.identify.friction import fit_friction
from analysis.identify.hanging import fit_hanging
from analysis.identify.limits import findings_of, settled
from analysis.identify.saturation import fit_saturation
from analysis.identify.validation import joint_rmse, replay_table, whole_run_rmse
from recorder.errors import InputError, MissingChannel
from recorder.session import Channel, Session
from twin import frames
from twin.attempts import Attempt
from twin.controller import Controller
from twin.motion.trajectory import Motion
from twin.parameters import Estimate, Parameters
from twin.replay.actions import WINDOW_S, Ground, Windows, cut_windows, hangs, tile
from twin.replay.commands import Commands, commands_of
from twin.robot import Robot
from twin.simulators.interface import Backend

_SHORTEST_S = 1.0


@dataclass(frozen=True)
class Identification:
    estimates: dict[str, Estimate]
    """Gains and strength have one component unless the joints differ."""
    fitted: Parameters
    metrics: dict[str, float]
    findings: list[Finding]
    replay: pd.DataFrame
    """Empty if the log allows no replay."""
    held_out: list[Windows]
    """The windows that the fit did not see."""


def identify(
    session: Session,
    robot: Robot,
    motion: Motion | None,
    terrain: Ground | None,
    attempts: Sequence[Attempt],
    base: Parameters,
    backend: Backend,
    mass_kg: float | None = None,
    seed: int = 0,
    controller: Controller | None = None,
) -> Identification:
    """`session` is on one clock. `controller` gives the default pose, and the gains if the log has none."""
    if mass_kg is not None and not robot.mass / 2 <= mass_kg <= 3 * robot.mass:
        raise InputError(f"A mass of {mass_kg:g} kg cannot be this whole robot's: its model has {robot.mass:.1f} kg.")
    joints, rng = session.need("joints", "position"), np.random.default_rng(seed)
    commands = _commands(session, controller)
    spans = _spans(joints, commands, attempts)
    pieces = liveliest(joints, robot, spans)
    starts = tile(pieces, WINDOW_S)
    held_out = hold_out(joints, robot, starts)
    excerpt = take_excerpt(session, commands, pieces, held_out)
    if excerpt.usable.sum() * excerpt.dt < _SHORTEST_S / 2:
        raise MissingChannel("the log has too little under position control with steady gains")

    found = _fit_drives(excerpt, robot, rng)
    if hangs(session):
        known = with_estimates(base, found)
        found |= fit_hanging(session, robot, excerpt.commands, pieces, held_out, known, bool(found), backend, rng)
    elif motion is not None and session.has("imu", "gyro", "accel") and excerpt.dt < SLOWEST_S:
        equations = Equations(session, robot, excerpt, motion)
        body = fit_body(equations, mass_kg, rng)
        found = body.estimates | found | {"friction": fit_friction(equations, body.foot_force)}
    if controller is not None:
        found |= _initial_pose(session, attempts, controller.default_pose)
    estimates = settled(found, session, excerpt)
    twins = {"nominal": base, "fitted": with_estimates(base, estimates)}
    if motion is not None and not hangs(session):
        twins["fitted"]["encoder_offset_rad"] = np.zeros(12) + calibrated(motion, "encoder_offset_rad")

    groups = []
    if commands is not None and (hangs(session) or motion is not None):
        groups = cut_windows(session, robot, commands, motion, terrain, starts)
    table = replay_table(groups, twins, attempts, backend)
    table.insert(2, "held_out", inside(table["window"].to_numpy() + WINDOW_S / 2, held_out))
    unseen = table[table["held_out"]]
    metrics = {f"joint_rmse_{name}_rad": joint_rmse(unseen, name) for name in twins if len(unseen)}
    if hangs(session):
        errors = whole_run_rmse(session, robot, excerpt.commands, spans[np.diff(spans).argmax()], twins, backend)
        metrics |= {f"joint_rmse_whole_run_{name}_rad": error for name, error in errors.items()}
    kept = [windows.some(inside(windows.time.mean(1), held_out)) for windows in groups]
    kept = [windows for windows in kept if len(windows.time)]
    return Identification(estimates, twins["fitted"], metrics, findings_of(estimates, unseen), table, kept)


def _commands(session: Session, controller: Controller | None) -> Commands | None:
    """Torques show the body even where the targets are missing, as under the maker's own controller."""
    try:
        return commands_of(session, (controller.kp, controller.kd) if controller else None)
    except MissingChannel:
        if session.has("joints", "torque") and session.has("imu", "gyro", "accel") and not hangs(session):
            return None
        raise


def _spans(joints: Channel, commands: Commands | None, attempts: Sequence[Attempt]) -> Spans:
    first = joints.time[0] if commands is None else max(joints.time[0], commands.time[0])
    spans = np.clip([(attempt.start, attempt.end) for attempt in attempts], first, joints.time[-1])
    spans = spans[np.diff(spans)[:, 0] >= _SHORTEST_S]
    if not len(spans):
        raise MissingChannel(f"no attempt has {_SHORTEST_S:g} s of joint angles and targets")
    return spans


def with_estimates(base: Parameters, estimates: dict[str, Estimate]) -> Parameters:
    """Each known value in place of the base's; where there is only a bound, the nearest value that keeps it."""
    fitted = dict(base)
    for name, estimate in estimates.items():
        bounded = np.fmin(np.fmax(base[name], estimate.low), estimate.high)
        fitted[name] = np.where(np.isnan(estimate.value), bounded, estimate.value)
    return fitted


def _fit_drives(excerpt: Excerpt, robot: Robot, rng: np.random.Generator) -> dict[str, Estimate]:
    if excerpt.torque is None or excerpt.logged_commands is None or excerpt.dt > SLOWEST_S:
        return {}
    drive = fit_drive(excerpt, excerpt.torque, robot, rng)
    return drive.estimates | fit_saturation(excerpt, excerpt.torque, drive, robot, rng)


def _initial_pose(session: Session, attempts: Sequence[Attempt], default_pose: np.ndarray) -> dict[str, Estimate]:
    """Trainers draw the factor for each joint, so the interval holds 90% of the joints' own factors."""
    joints, bent = session.channels["joints"], np.abs(default_pose) > 0.3
    starts = np.array([attempt.start for attempt in attempts if attempt.memory_known])
    if not len(starts) or not bent.any():
        return {}
    factors = frames.interpolate(starts, joints.time, joints["position"])[:, bent] / default_pose[bent]
    return {"initial_joint_factor": Estimate(*np.quantile(factors, [[0.5], [0.05], [0.95]]).clip(0))}

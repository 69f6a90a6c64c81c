"""What a log could not show, and what to record next."""

import numpy as np
import pandas as pd

from analysis import labels
from analysis.findings import Finding
from analysis.identify.excerpt import SLOWEST_S, Excerpt
from analysis.identify.regression import TOO_STILL
from analysis.identify.validation import joint_rmse
from recorder.session import Session
from twin.parameters import TABLE, Estimate
from twin.replay.commands import hangs

_WIDEST = {
    "action_delay_s": 0.025,
    "kp_factor": 0.3,
    "kd_factor": 0.4,
    "no_load_speed_rads": np.inf,
    "stall_torque_factor": np.inf,
    "motor_strength": 0.4,
    "armature_kgm2": 0.02,
    "joint_friction_nm": 0.6,
    "joint_damping_nms": 0.8,
    "payload_kg": 5.0,
    "torso_com_shift_m": 0.06,
    "friction": 0.5,
    "initial_joint_factor": np.inf,
}
"""Every parameter that identification answers for. A wider interval than this is only the prior speaking."""
_OFTEN_SHARED = ("kp_factor", "kd_factor", "motor_strength")
_FROM_TORQUE = ("kp_factor", "kd_factor", "no_load_speed_rads", "stall_torque_factor")
_FROM_GROUND = ("payload_kg", "torso_com_shift_m", "friction")
_POOR_FIT_RAD = 0.06


def settled(found: dict[str, Estimate], session: Session, excerpt: Excerpt) -> dict[str, Estimate]:
    """An answer for every parameter: what was found, less what is too vague to use, and a reason for the rest."""
    sizes = {name: 1 if name in _OFTEN_SHARED else TABLE[name].size for name in _WIDEST}
    estimates = {name: Estimate.unknown(size, _reason(name, session, excerpt)) for name, size in sizes.items()}
    for name, estimate in found.items():
        vague = estimate.high - estimate.low > _WIDEST.get(name, np.inf)
        value, low, high = np.where(vague, np.nan, [estimate.value, estimate.low, estimate.high])
        estimates[name] = Estimate(value, low, high, TOO_STILL if vague.any() else estimate.note)
    return estimates


def _reason(name: str, session: Session, excerpt: Excerpt) -> str:
    if name == "initial_joint_factor":
        return "It needs the policy, and a recording that begins before the policy does."
    if name in _FROM_TORQUE and excerpt.torque is None:
        return "Record the torques that the drives report."
    if name in (*_FROM_TORQUE, "action_delay_s") and excerpt.logged_commands is None:
        return "Record the targets and gains that the controller sends."
    if name in _FROM_GROUND and hangs(session):
        return "A robot that hangs does not show it: record it walking."
    if excerpt.dt > SLOWEST_S:
        return f"The log runs at {1 / excerpt.dt:.0f} Hz: record joints, torques and the IMU at 200 Hz or more."
    return "Record the gyro and the accelerometer too, or hang the robot and say so with `base: fixed` in the map."


def findings_of(estimates: dict[str, Estimate], unseen: pd.DataFrame) -> list[Finding]:
    """`unseen` is the replay of the held-out windows."""
    by_note: dict[str, list[str]] = {}
    for name, estimate in estimates.items():
        if np.isnan(estimate.value).all():
            by_note.setdefault(estimate.note, []).append(labels.title(name).lower())
    findings = [
        Finding(
            code="not_identified", severity="info", message=f"This log does not pin down {', '.join(names)}.", fix=note
        )
        for note, names in by_note.items()
    ]
    # The median window, since a stumble or a wrong patch of the map spoils a few whatever the parameters are.
    errors = [[joint_rmse(rows, name) for name in ("nominal", "fitted")] for _, rows in unseen.groupby("window")]
    nominal, fitted = np.median(errors or [[0, 0]], axis=0)
    if fitted > _POOR_FIT_RAD or fitted > 1.25 * nominal + 0.005:
        message = (
            f"In a typical held-out window, the fitted twin's joints are off by {1000 * fitted:.0f} mrad, and "
            f"the nominal twin's by {1000 * nominal:.0f} mrad. Something that the model lacks moves this robot."
        )
        fix = "Check the robot's model, the logged gains and the rebuilt ground before you trust the parameters."
        findings.append(Finding(code="poor_fit", severity="warning", message=message, fix=fix))
    return findings

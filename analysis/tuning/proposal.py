"""The rule that turns estimates into ranges, and the gaps between estimates and the trained ranges."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analysis import labels
from analysis.findings import Finding, Severity
from analysis.results import Results
from recorder.errors import InputError
from twin.parameters import TABLE, Estimate, Parameters
from twin.ranges import Ranges

MARGINS = {
    "payload_kg": (0.5, 0),
    "torso_com_shift_m": (0.01, 0),
    "friction": (0.15, 0),
    "kp_factor": (0.05, 0),
    "kd_factor": (0.05, 0),
    "motor_strength": (0.05, 0),
    "armature_kgm2": (0.002, 0.15),
    "joint_friction_nm": (0.1, 0.15),
    "joint_damping_nms": (0.03, 0.15),
    "no_load_speed_rads": (0, 0.1),
    "stall_torque_factor": (0, 0.1),
    "action_delay_s": (0.003, 0),
    "initial_joint_factor": (0.1, 0),
    "encoder_offset_rad": (0.01, 0),
    "gyro_bias_rads": (0.01, 0),
    "gyro_noise_rads": (0.01, 0.25),
    "attitude_noise_rad": (0.005, 0.25),
    "joint_position_noise_rad": (0.001, 0.25),
    "joint_velocity_noise_rads": (0.1, 0.25),
    "camera_position_m": (0.005, 0),
    "camera_rpy_deg": (1, 0),
    "camera_horizontal_fov_deg": (1, 0),
    "camera_subpixel_noise_px": (0.05, 0.25),
    "camera_hole_share": (0.02, 0.25),
    "camera_min_range_m": (0.02, 0),
    "depth_age_s": (0.01, 0),
}
"""What training can randomize, with the margin around the evidence: so much, plus this share of the value."""
SESSIONS_TO_NARROW = 3
NO_LIMIT_RADS = 1000.0
"""Stands in a range for the no-load speed of a motor that has shown none."""
_EITHER_SIGN = ("encoder_offset_rad", "gyro_bias_rads")
"""They are drawn anew at each power-up, for any joint or axis."""
_TORQUE_SPEED_LINE = ("no_load_speed_rads", "stall_torque_factor")
_NOTABLE_MARGINS = 0.5
_SATURATION_GAP = 5.0
"""The size given to a torque-speed line that the run reached and training did not have."""


@dataclass(frozen=True)
class Gap:
    name: str
    component: int
    """The one that lies farthest outside."""
    size: float
    """How far outside the trained range, in margins."""


def margin(name: str, value: np.ndarray) -> np.ndarray:
    fixed, share = MARGINS[name]
    return fixed + share * np.abs(value)


def propose(sessions: Sequence[dict[str, Estimate]], trained: Ranges | None, nominal: Parameters) -> Ranges:
    """`trained` is None where it is unknown; the proposal then holds only what was measured."""
    proposed = dict(trained or {})
    for name in MARGINS:
        estimates = [session[name] for session in sessions if name in session]
        if not estimates:
            continue
        value, low, high = (_stacked(name, [getattr(e, part) for e in estimates]) for part in ("value", "low", "high"))
        old = _trained(name, trained or {}, nominal)
        # A line that training did not have is no place to widen from, and nor is a range that is unknown.
        anew = np.full(len(old), trained is None)
        if name in _TORQUE_SPEED_LINE:
            anew |= np.isinf(_trained(_TORQUE_SPEED_LINE[0], trained or {}, nominal)).all(1)
        new = _range(name, value, low, high, old, anew)
        if (new != old).any():
            new = np.where(np.isinf(new), NO_LIMIT_RADS, new).clip(TABLE[name].least, TABLE[name].most)
            proposed[name] = _rounded(new, old)
    return proposed


def propose_from(results: Sequence[Results]) -> Ranges:
    first = leading(results)
    return propose(evidence(results), first.trained_ranges, first.nominal)


def evidence(results: Sequence[Results]) -> list[dict[str, Estimate]]:
    """Each session's estimates, and the sensor values that give the twin the policy's errors of that session."""
    reproducing = [{name: at.estimate() for name, at in one.summary.reproducing.items()} for one in results]
    return [*(one.estimates for one in results), *reproducing]


def leading(results: Sequence[Results], same_ranges: bool = True) -> Results:
    """The analysis whose trained ranges and nominal robot stand for all of these."""
    first = next((one for one in results if one.trained_ranges is not None), results[0])
    for other in results:
        if other.robot.name != first.robot.name:
            raise InputError(f"{first.folder} is of a {first.robot.name}, but {other.folder} of a {other.robot.name}.")
        if same_ranges and other.summary.trained_ranges not in (None, first.summary.trained_ranges):
            raise InputError(f"{first.folder} and {other.folder} have different trained ranges: choose with --ranges.")
    return first


def _stacked(name: str, parts: list[np.ndarray]) -> np.ndarray:
    """[session, size]"""
    return np.array([np.broadcast_to(part, TABLE[name].size) for part in parts])


def _trained(name: str, trained: Ranges, nominal: Parameters) -> np.ndarray:
    """[size, 2], infinite for a motor with no torque-speed line."""
    pairs = np.broadcast_to(trained.get(name, nominal[name][:, None]), (TABLE[name].size, 2))
    return np.where((pairs >= NO_LIMIT_RADS).all(1, keepdims=True), np.inf, pairs)


def _range(
    name: str, value: np.ndarray, low: np.ndarray, high: np.ndarray, old: np.ndarray, anew: np.ndarray
) -> np.ndarray:
    """[size, 2] from the sessions' estimates, each [session, size]."""
    known = np.isfinite(value)
    least, most = np.where(known, np.fmin(low, value), np.nan), np.where(known, np.fmax(high, value), np.nan)
    # A bound asks only that the range reach it.
    least = np.fmin(least, np.where(~known & (high < old[:, 0]), high, np.nan))
    most = np.fmax(most, np.where(~known & (low > old[:, 1]), low, np.nan))
    if name in _EITHER_SIGN:
        most = np.full(most.shape, np.fmax.reduce(np.abs([least, most]), None))
        least = -most
    least, most = _over_legs(np.fmin, least), _over_legs(np.fmax, most)
    below, above = margin(name, least), margin(name, most)
    widened = np.column_stack([np.fmin(old[:, 0], least - below), np.fmax(old[:, 1], most + above)])
    room = 2 if TABLE[name].of_the_day else 1
    around = np.column_stack([least - room * below, most + room * above])
    # A value with no interval, such as one that reproduces the policy's errors, is no session's measurement.
    agreed = ((high > low).sum(0) >= SESSIONS_TO_NARROW) & (np.fmax.reduce(low) - np.fmin.reduce(high) <= below)
    agreed = _over_legs(np.logical_and, agreed[None]) & (not TABLE[name].of_the_day and name not in _EITHER_SIGN)
    narrowed = np.column_stack([np.fmax(widened[:, 0], least - 2 * below), np.fmin(widened[:, 1], most + 2 * above)])
    return np.select(
        [(anew & np.isfinite(least + most))[:, None], (agreed & ~anew)[:, None]], [around, narrowed], widened
    )


def _over_legs(join: np.ufunc, values: np.ndarray) -> np.ndarray:
    """Joins [session, size] over the sessions, and over the same joint of the four legs."""
    size = values.shape[1]
    return np.resize(join.reduce(values.reshape(-1, min(size, 3))), size)


def _rounded(pairs: np.ndarray, old: np.ndarray) -> np.ndarray:
    """New ends go outwards to three digits of the largest."""
    digits = 2 - np.floor(np.log10(np.abs(pairs).max(1, keepdims=True).clip(1e-9)))
    scaled = (pairs * 10**digits).round(6)
    outwards = np.column_stack([np.floor(scaled[:, 0]), np.ceil(scaled[:, 1])]) / 10**digits
    return np.where(pairs == old, old, outwards.round(12) + 0.0)


def find_gaps(estimates: dict[str, Estimate], trained: Ranges | None, nominal: Parameters) -> list[Gap]:
    """The parameters whose whole interval lies outside the trained range, largest first.

    No real robot is exactly nominal, so one that training held fixed must be off by more than its margin.
    """
    gaps = []
    for name in estimates.keys() & MARGINS.keys() - {"stall_torque_factor"} if trained is not None else ():
        estimate, (least, most) = estimates[name], _trained(name, trained or {}, nominal).T
        with np.errstate(invalid="ignore"):
            beyond = np.fmax(least - estimate.high, estimate.low - most)
            size = np.where(
                np.isinf(beyond) & (beyond > 0),
                _SATURATION_GAP,
                beyond / margin(name, np.fmin(estimate.low, estimate.high)),
            )
        size = np.where(size > np.where(least == most, 1, 0), size, 0)
        if size.any():
            gaps.append(Gap(name, int(size.argmax()), float(size.max())))
    return sorted(gaps, key=lambda gap: (-gap.size, gap.name))


def gap_findings(estimates: dict[str, Estimate], trained: Ranges | None, nominal: Parameters) -> list[Finding]:
    findings = []
    for gap in find_gaps(estimates, trained, nominal):
        name, estimate = gap.name, estimates[gap.name]
        low, high = (part[gap.component % len(part)] for part in (estimate.low, estimate.high))
        least, most = _trained(name, trained or {}, nominal)[gap.component]
        what = labels.title(name, labels.component(name, gap.component) if len(estimate.low) > 1 else "")
        training = f"{'held it at' if least == most else 'covered'} {labels.quantity(name, least, most)}"
        if np.isinf(least):
            training = "gave the motors their full torque at any speed"
        message = f"{what}: measured {labels.interval(name, low, high)}, and training {training}."
        fix = f"Train with the proposed range of {name}."
        severity: Severity = "warning" if gap.size > _NOTABLE_MARGINS else "info"
        findings.append(Finding(code="outside_trained_range", severity=severity, message=message, fix=fix))
    return findings

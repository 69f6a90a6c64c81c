"""What the checks on both sides of the network share."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from analysis.findings import Finding, Severity
from policies.mismatch import Mismatch

_SUSTAINED_STEPS, MOST_ROWS = 15, 1000
_FIXES = {
    "joint_order": "Map joints by name between the robot's order and the manifest's `joints`.",
    "joint_sign": "Give these joints the direction that the trainer's model has.",
    "default_pose": "Use the manifest's default_pose, both in the observation and in the target.",
    "observation_scale": "Give this term the unit and the scale that the manifest has.",
    "observation_offset": "Remove the offset from this term, or calibrate the sensor.",
    "observation_frame": "Give this term in the base frame (x forward, y left, z up), turned once at most.",
    "quaternion_order": "Reorder the quaternion to what the function that takes it expects.",
    "observation_frozen": "Find why this term is not refreshed at each step.",
    "observation_stale": "Read the newest state at each step, or train with this much delay.",
    "observation_mismatch": "Look for a filter, a clip or another source on this term that training did not have.",
    "action_scale": "Use the manifest's action.scale, joint by joint.",
    "target_late": "Send each target in the step that computes it.",
    "target_mismatch": "Look for a filter, a ramp or a clip on the targets that training did not have.",
}


def sustained(outside: np.ndarray) -> np.ndarray:
    """The steps at which a signal is wrong, if it is wrong for most of some stretch. Lost samples come singly."""
    wrong, span = outside.any(1), min(_SUSTAINED_STEPS, len(outside))
    mostly = uniform_filter1d(wrong.astype(float), span, mode="constant") > 0.6
    rows = np.flatnonzero(wrong & mostly)
    return rows if len(rows) >= span // 2 else rows[:0]


def wiring_finding(code: str, severity: Severity, message: str, time: float) -> Finding:
    blocks = code in {"joint_order", "joint_sign"}
    return Finding(code=code, severity=severity, message=message, fix=_FIXES[code], time=time, blocks_fit=blocks)


def is_mild(found: Mismatch) -> bool:
    """A filter or a calibration may be deliberate."""
    small_offset = found.kind == "offset" and abs(found.offset).max() < 0.04
    return small_offset or (found.kind == "unexplained" and found.relative < 0.7)

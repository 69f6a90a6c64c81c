"""Are the targets what the actions give?"""

from collections.abc import Iterator

import numpy as np

from analysis.checks.loop import in_charge
from analysis.checks.wiring import MOST_ROWS, is_mild, sustained, wiring_finding
from analysis.checks.wording import listed, spread_out, when
from analysis.findings import Finding
from policies.mismatch import explain
from policies.observation import ObservationBuilder
from policies.steps import Steps
from recorder.session import Session


def check_targets(session: Session, builder: ObservationBuilder, steps: Steps) -> Iterator[Finding]:
    default, joints = builder.per_joint(builder.manifest.default_pose), session.robot.joints
    expected, sent = builder.target(builder.clip_action(steps.action)) - default, steps.target - default
    if foreign := _foreign_targets(session, steps, expected + default):
        yield foreign
        return
    wrong = sustained((abs(sent - expected) > 0.005) & in_charge(session, steps)[:, None])
    if not len(wrong):
        return
    rows = wrong[spread_out(len(wrong), MOST_ROWS)]
    late = {
        f"belongs to the action {n} step{'s' * (n > 1)} before": expected[np.maximum(rows - n, 0)] for n in (1, 2, 3)
    }
    found = explain(sent[rows], expected[rows], 0.005, late)
    codes = {"scale": "action_scale", "offset": "default_pose", "order": "joint_order", "sign": "joint_sign"}
    code = (codes | {"alternative": "target_late"}).get(found.kind, "target_mismatch")
    message = (
        f"The targets are not what the actions give {when(session, *steps.time[wrong[[0, -1]]])}. "
        f"Measured from the default pose, {listed(found.details(joints, 'rad'))}."
    )
    soft_start = wrong[-1] < min(len(steps) / 2, 2 / steps.period_s)
    mild = is_mild(found) or code == "target_late" or soft_start
    yield wiring_finding(code, "warning" if mild else "fault", message, steps.time[wrong[0]])


def _foreign_targets(session: Session, steps: Steps, expected: np.ndarray) -> Finding | None:
    """Commands that leap away from the policy's target and back to it, between its steps."""
    targets = session.need("targets", "position").between(*steps.time[[0, -1]])
    targets = targets.rows(
        np.append(True, (targets["position"][1:] != targets["position"][:-1]).any(1))[: len(targets)]
    )
    step = np.searchsorted(steps.time, targets.time, "right") - 1
    near = [expected[(step + shift).clip(0, len(steps) - 1)].astype(np.float32) for shift in (-1, 0, 1)]
    position = targets["position"]
    own = np.any([abs(position - values).max(1) < 0.005 for values in near], 0)
    away = np.maximum(np.min(near, 0) - position, position - np.max(near, 0)).max(1) > 0.05
    both = np.bincount(step[own], minlength=len(steps)) * np.bincount(step[away], minlength=len(steps)) > 0
    rows = sustained(both[:, None])
    if not len(rows):
        return None
    return Finding(
        code="second_controller",
        severity="fault",
        message=f"{away.sum()} commands that are not the policy's come between its own, "
        f"{when(session, *steps.time[rows[[0, -1]]])}.",
        fix="Stop the vendor's controller, or any other program that commands the joints, before yours starts.",
        time=steps.time[rows[0]],
        blocks_fit=True,
    )

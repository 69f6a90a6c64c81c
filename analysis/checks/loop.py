"""The control loop: its timing, its gains, and inputs that the policy never met in training."""

from collections.abc import Iterator

import numpy as np

from analysis.checks.drives import Drives
from analysis.checks.wording import listed, longest, when
from analysis.findings import Finding
from policies.observation import ObservationBuilder
from policies.steps import Steps, sensors_at
from recorder.session import Session

_WIDEST_COMMANDS = ((-2.0, 2.0), (-1.5, 1.5), (-2.5, 2.5))


def check_timing(session: Session, period_s: float, steps: Steps, unbroken: np.ndarray) -> Iterator[Finding]:
    """`unbroken` marks the intervals within which the log lost no step."""
    time, gaps = steps.time[1:][unbroken], np.diff(steps.time)[unbroken]
    if len(gaps) < 10:
        return
    during, usual = when(session, *steps.time[[0, -1]]), gaps[gaps < 5 * np.median(gaps)].mean()
    uneven = abs(gaps - np.median(gaps)) > 0.4 * period_s
    if abs(usual / period_s - 1) > 0.03 and abs(np.median(gaps) / period_s - 1) > 0.03:
        yield Finding(
            code="loop_rate",
            severity="fault" if abs(usual / period_s - 1) > 0.1 else "warning",
            message=f"The policy runs at {1 / usual:.1f} Hz {during}. It was trained at {1 / period_s:g} Hz.",
            fix="Schedule each step at a fixed time on a steady clock, at the trained rate.",
            time=steps.time[0],
        )
    if (uneven.mean() > 0.02 and uneven.sum() > 3) or gaps.max() > 5 * max(period_s, usual):
        yield Finding(
            code="loop_jitter",
            severity="fault" if uneven.mean() > 0.1 and uneven.sum() > 5 else "warning",
            message=f"{uneven.mean():.1%} of the policy's steps come over {400 * period_s:.0f} ms early or late "
            f"{during}. The longest takes {1000 * gaps.max():.0f} ms, {when(session, time[gaps.argmax()])}.",
            fix="Move logging and image work off the control thread, and give that thread real-time priority.",
            time=time[gaps.argmax()],
        )


def in_charge(session: Session, steps: Steps) -> np.ndarray:
    """False for the last steps of a policy that runs on after a safety stop has taken the stiffness away."""
    if not session.has("targets", "kp"):
        return np.ones(len(steps), bool)
    stiff = session.channels["targets"].latest("kp", steps.time + 0.6 * steps.period_s).max(1) > 0
    return np.logical_or.accumulate(stiff[::-1])[::-1] | ~stiff.any()


def check_gains(session: Session, builder: ObservationBuilder, steps: Steps) -> Iterator[Finding]:
    """Without the commanded gains, the torque shows them, but a drive's own error may look like a small mistake."""
    targets, problems = session.need("targets", "position"), []
    span = steps.time[[0, -1]]
    commanded = "kp" in targets and "kd" in targets
    if commanded:
        sent = np.stack([targets.latest(gain, steps.time + steps.period_s / 2) for gain in ("kp", "kd")], 1)
        trained = np.stack([builder.per_joint(builder.manifest.kp), builder.per_joint(builder.manifest.kd)])
        wrong = (abs(sent - trained) > 0.02 * trained + 1e-6).any((1, 2)) & in_charge(session, steps)
        # A soft start is short.
        if wrong.sum() < min(len(steps) / 2, 2 / steps.period_s):
            return
        found, span = list(np.median(sent[wrong], 0)), steps.time[wrong][[0, -1]]
    else:
        drives = Drives.of(session, *steps.time[[0, -1]])
        if not drives.knows_torque or drives.command.signals.keys() & {"kp", "kd"}:
            return
        factors, asked, error = drives.fit()
        found = list(np.where(error < 0.25 * asked.std(0), factors.T, np.nan))
    for gain, values, gross in zip(("kp", "kd"), found, (0.25, 0.45), strict=True):
        trained = builder.per_joint(getattr(builder.manifest, gain))
        groups: dict[str, list[str]] = {}
        for joint in np.flatnonzero(abs(values - trained) > (0.02 if commanded else gross) * trained + 1e-6):
            text = f"{values[joint]:.{3 if commanded else 2}g}, not {trained[joint]:g},"
            groups.setdefault(text, []).append(session.robot.joints[joint])
        problems += [
            f"{gain} is {text} on {'all joints' if len(on) == 12 else listed(on)}" for text, on in groups.items()
        ]
    if problems:
        yield Finding(
            code="wrong_gains",
            severity="fault",
            message=f"The gains that {'are sent' if commanded else 'the torques show'} "
            f"{when(session, *span)} are not the trained ones: {listed(problems)}.",
            fix="Send the manifest's kp and kd while the policy runs.",
            time=span[0],
            blocks_fit=not commanded,
        )


def check_inputs(session: Session, builder: ObservationBuilder, steps: Steps, action: np.ndarray) -> Iterator[Finding]:
    manifest, least = builder.manifest, max(round(0.3 * builder.manifest.rate_hz), 3)
    trained, outside = manifest.trainer.commands, []
    for axis, (low, high) in enumerate(trained or _WIDEST_COMMANDS):
        command, margin = steps.command[:, axis], (0.1 + 0.15 * (high - low)) * bool(trained)
        text = f"The {('forward', 'sideways', 'yaw rate')[axis]} command reaches {{:.2f}} {{}}. "
        text += f"Training had {low:g} to {high:g}." if trained else f"Few trainers go beyond {high:g}."
        outside.append(((command < low - margin) | (command > high + margin), command, text))
    sensors = sensors_at(session, steps.state_time)
    spin = abs(sensors.angular_velocity).max(1)
    outside.append((spin > 8, spin, "The base turns at up to {:.0f} rad/s {}, far beyond any gait."))
    for mask, values, text in outside:
        rows = longest(mask)
        if rows.stop - rows.start >= least:
            message = text.format(max(values[rows], key=abs), when(session, *steps.time[rows][[0, -1]]))
            fix = "Limit the input on the robot to what training covered, or train on a wider range."
            yield Finding(
                code="input_out_of_range", severity="warning", message=message, fix=fix, time=steps.time[rows][0]
            )
    clipped = abs(action) >= (manifest.action.clip or np.inf) - 1e-4
    if clipped.any(1).sum() >= least:
        time, joints = steps.time[clipped.any(1)][0], (manifest.joints[j] for j in np.flatnonzero(clipped.any(0)))
        yield Finding(
            code="action_saturation",
            severity="warning",
            message=f"The actions of {listed(joints)} sit at their clip in {clipped.any(1).sum()} steps, "
            f"first {when(session, time)}.",
            fix="The policy is far from anything that it met in training: look at what happened just before.",
            time=time,
        )

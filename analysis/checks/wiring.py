"""Between the robot and the network: sensors into observations, and actions into targets."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

from analysis.checks.sensors import QUATERNION_MISTAKES
from analysis.checks.wording import listed, spread_out, when
from analysis.findings import Finding, Severity
from policies.manifest import Term
from policies.mismatch import Mismatch, explain, rms
from policies.observation import ObservationBuilder, component_names, moved_terms
from policies.steps import Steps, attitude_at, sensors_at
from recorder.session import Session
from twin import frames

_NOISE = {
    "angular_velocity": (0.03, "rad/s"),
    "gravity": (0.01, ""),
    "roll_pitch": (0.01, "rad"),
    "command": (0.03, ""),
    "joint_position": (0.01, "rad"),
    "joint_velocity": (0.2, "rad/s"),
    "last_action": (0.01, ""),
    "constant": (1e-4, ""),
}
"""A difference too small to matter, before the term's scale."""
_SUSTAINED_STEPS, _MOST_ROWS = 15, 1000
_LAGS_S = np.r_[0.001:0.03:0.001, 0.03:0.201:0.005]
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


def _sustained(outside: np.ndarray) -> np.ndarray:
    """The steps at which a signal is wrong, if it is wrong for most of some stretch. Lost samples come singly."""
    wrong, span = outside.any(1), min(_SUSTAINED_STEPS, len(outside))
    mostly = uniform_filter1d(wrong.astype(float), span, mode="constant") > 0.6
    rows = np.flatnonzero(wrong & mostly)
    return rows if len(rows) >= span // 2 else rows[:0]


def _finding(code: str, severity: Severity, message: str, time: float) -> Finding:
    blocks = code in {"joint_order", "joint_sign"}
    return Finding(code=code, severity=severity, message=message, fix=_FIXES[code], time=time, blocks_fit=blocks)


class ObservationCheck:
    """Holds each logged term against the same term rebuilt from the raw channels."""

    def __init__(
        self, session: Session, builder: ObservationBuilder, steps: Steps, logged: np.ndarray, last_action: np.ndarray
    ) -> None:
        self.session, self.builder, self.steps, self.logged = session, builder, steps, logged
        self.last_action, self.lag = last_action, 0.0
        sample = np.median(np.diff(session.channels["joints"].time[:1000])) if session.has("joints") else 0
        # With no tick to name the state, a step may have read any of the last period's.
        self.doubt = [-sample, 0, sample] if steps.exact else np.linspace(-sample, sample + steps.period_s, 12)
        if not steps.exact:
            rows = spread_out(len(steps), 300)
            self.lag = min(np.r_[0, _LAGS_S[steps.period_s > _LAGS_S]], key=lambda lag: self._misfit(rows, lag))

    def _rebuilt(self, rows: np.ndarray, lag: float = 0.0, **wrong: np.ndarray) -> np.ndarray:
        sensors = replace(sensors_at(self.session, self.steps.state_time[rows] - self.lag - lag), **wrong)
        return self.builder.build(sensors, self.steps.command[rows], self.last_action[rows], rows)

    def _misfit(self, rows: np.ndarray, lag: float) -> float:
        return np.nansum(np.log(abs(self._rebuilt(rows, lag) - self.logged[rows]).mean(0) + 1e-6))

    def findings(self) -> Iterator[Finding]:
        every = np.arange(len(self.steps))
        low = high = rebuilt = self._rebuilt(every)
        for lag in self.doubt:
            near = self._rebuilt(every, lag - self.lag)
            low, high = np.minimum(low, near), np.maximum(high, near)
        beyond, wrong = np.maximum(low - self.logged, self.logged - high), []
        for term, place in self.builder.layout:
            if term.name != "clock":
                noise = _NOISE[term.name][0] * abs(self.builder.scale[place])
                wrong.append((term, place, _sustained(beyond[:, place] > noise + 1e-6)))
        wrong = [(term, place, rows) for term, place, rows in wrong if len(rows)]
        some = spread_out(len(every), _MOST_ROWS)
        if len(wrong) > 1 and (
            moved := moved_terms(self.builder.manifest.observation, self.logged[some], rebuilt[some])
        ):
            message = f"The observation's terms are in another order {when(self.session, *self.steps.time[[0, -1]])}"
            fix = "Join the terms in the order of the manifest's observation.terms."
            time = self.steps.time[0]
            yield Finding(
                code="observation_order", severity="fault", message=f"{message}: {listed(moved)}.", fix=fix, time=time
            )
            return
        for term, place, rows in wrong:
            yield self._diagnose(term, place, rows)

    def _diagnose(self, term: Term, place: slice, wrong: np.ndarray) -> Finding:
        rows, scale = wrong[spread_out(len(wrong), _MOST_ROWS)], self.builder.scale[place]

        def unscaled(observation: np.ndarray) -> np.ndarray:
            return (observation[:, place] - self.builder.offset[place]) / np.where(scale == 0, 1, scale)

        (noise, unit), suspects = _NOISE[term.name], self._suspects(term, place, rows)
        alternatives = {text: unscaled(values) for text, (_, values) in suspects.items()}
        found = explain(unscaled(self.logged[rows]), unscaled(self._rebuilt(rows)), noise, alternatives)
        code = suspects[found.alternative][0] if found.alternative else _observation_code(term, found)
        details = listed(found.details(component_names(term, self.builder.manifest.joints), unit))
        during = when(self.session, *self.steps.time[wrong[[0, -1]]])
        message = f"The policy's {term.name} input is not what the raw channels give {during}: {details}."
        mild = _is_mild(found) or (code == "observation_stale" and "ms" in found.alternative and found.relative < 0.5)
        return _finding(code, "warning" if mild else "fault", message, self.steps.time[wrong[0]])

    def _suspects(self, term: Term, place: slice, rows: np.ndarray) -> dict[str, tuple[str, np.ndarray]]:
        """Known mistakes in this term: what to call each, its code, and the observation that it would give."""
        if term.name in {"last_action", "command"}:
            late = {f"is {n} step{'s' * (n > 1)} old": self._rebuilt(np.maximum(rows - n, 0)) for n in (1, 2, 3)}
            suspects = {text: ("observation_stale", values) for text, values in late.items()}
            if term.name == "last_action":
                sensors, action = sensors_at(self.session, self.steps.state_time[rows]), self.last_action[rows]
                target = self.builder.target(action)[:, self.builder.to_network]
                wrong = self.builder.build(sensors, self.steps.command[rows], target)
                suspects["is the last target, not the last action"] = "observation_scale", wrong
            return suspects
        lag = min(_LAGS_S, key=lambda lag: rms((self._rebuilt(rows[:100], lag) - self.logged[rows[:100]])[:, place]))
        suspects = {f"is {1000 * (lag + self.lag):.0f} ms old": ("observation_stale", self._rebuilt(rows, lag))}
        if term.name in {"angular_velocity", "gravity", "roll_pitch"} and self.session.has("imu", "quat_xyzw"):
            suspects |= self._turned(term, place, rows)
        return suspects

    def _turned(self, term: Term, place: slice, rows: np.ndarray) -> dict[str, tuple[str, np.ndarray]]:
        time = self.steps.state_time[rows] - self.lag
        attitude, name = attitude_at(self.session, time), term.name.replace("roll_pitch", "gravity")
        true = getattr(sensors_at(self.session, time), name)
        in_world = frames.rotate(attitude, true)
        wrong = {
            "is in the world frame": ("observation_frame", in_world),
            "is turned by the attitude once too often": ("observation_frame", frames.unrotate(attitude, true)),
        }
        if name == "gravity":
            quat = Rotation.from_matrix(attitude).as_quat()
            for text, mistake in QUATERNION_MISTAKES.items():
                code = "quaternion_order" if "quaternion" in text else "observation_frame"
                wrong[f"comes from {text}"] = code, frames.unrotate(frames.matrix(mistake(quat)), in_world)
        if term.size == 3 and not term.components and self.builder.scale[place].all():
            logged = self.logged[rows, place] / self.builder.scale[place]
            left, _, right = np.linalg.svd(logged.T @ true)
            mount = Rotation.from_matrix(left * [1, 1, np.linalg.det(left @ right)] @ right)
            roll, pitch, yaw = np.round(mount.as_euler("xyz", degrees=True, suppress_warnings=True)) + 0
            text = f"is turned by a fixed roll, pitch and yaw of {roll:g}°, {pitch:g}° and {yaw:g}°"
            wrong[text] = "observation_frame", mount.apply(true)
        return {text: (code, self._rebuilt(rows, 0, **{name: values})) for text, (code, values) in wrong.items()}


def _is_mild(found: Mismatch) -> bool:
    """A filter or a calibration may be deliberate."""
    small_offset = found.kind == "offset" and abs(found.offset).max() < 0.04
    return small_offset or (found.kind == "unexplained" and found.relative < 0.7)


def _observation_code(term: Term, found: Mismatch) -> str:
    of_joints = term.full_size == 12 and term.name != "constant"
    match found.kind:
        case "order" | "sign":
            return f"joint_{found.kind}" if of_joints else "observation_frame"
        case "offset" if term.name == "joint_position":
            return "default_pose"
        case "unexplained":
            return "observation_mismatch"
    return f"observation_{found.kind}"


def check_targets(session: Session, builder: ObservationBuilder, steps: Steps) -> Iterator[Finding]:
    default, joints = builder.per_joint(builder.manifest.default_pose), session.robot.joints
    expected, sent = builder.target(builder.clip_action(steps.action)) - default, steps.target - default
    if foreign := _foreign_targets(session, steps, expected + default):
        yield foreign
        return
    wrong = _sustained(abs(sent - expected) > 0.005)
    if not len(wrong):
        return
    rows = wrong[spread_out(len(wrong), _MOST_ROWS)]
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
    mild = _is_mild(found) or code == "target_late"
    yield _finding(code, "warning" if mild else "fault", message, steps.time[wrong[0]])


def _foreign_targets(session: Session, steps: Steps, expected: np.ndarray) -> Finding | None:
    """Commands that leap away from the policy's target and back to it, between its steps."""
    targets = session.need("targets", "position").between(*steps.time[[0, -1]])
    step = np.searchsorted(steps.time, targets.time, "right") - 1
    near = [expected[(step + shift).clip(0, len(steps) - 1)].astype(np.float32) for shift in (-1, 0, 1)]
    position = targets["position"]
    own = np.any([abs(position - values).max(1) < 0.005 for values in near], 0)
    away = np.maximum(np.min(near, 0) - position, position - np.max(near, 0)).max(1) > 0.05
    both = np.bincount(step[own], minlength=len(steps)) * np.bincount(step[away], minlength=len(steps)) > 0
    rows = _sustained(both[:, None])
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

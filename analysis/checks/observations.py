"""Are the observations what the sensors give?"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from analysis.checks.sensors import QUATERNION_MISTAKES
from analysis.checks.wiring import MOST_ROWS, is_mild, sustained, wiring_finding
from analysis.checks.wording import listed, spread_out, when
from analysis.findings import Finding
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
_LAGS_S = np.r_[0.001:0.03:0.001, 0.03:0.201:0.005]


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
                wrong.append((term, place, sustained(beyond[:, place] > noise + 1e-6)))
        wrong = [(term, place, rows) for term, place, rows in wrong if len(rows)]
        some = spread_out(len(every), MOST_ROWS)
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
        rows, scale = wrong[spread_out(len(wrong), MOST_ROWS)], self.builder.scale[place]

        def unscaled(observation: np.ndarray) -> np.ndarray:
            return (observation[:, place] - self.builder.offset[place]) / np.where(scale == 0, 1, scale)

        (noise, unit), suspects = _NOISE[term.name], self._suspects(term, place, rows)
        alternatives = {text: unscaled(values) for text, (_, values) in suspects.items()}
        found = explain(unscaled(self.logged[rows]), unscaled(self._rebuilt(rows)), noise, alternatives)
        code = suspects[found.alternative][0] if found.alternative else _observation_code(term, found)
        details = listed(found.details(component_names(term, self.builder.manifest.joints), unit))
        during = when(self.session, *self.steps.time[wrong[[0, -1]]])
        message = f"The policy's {term.name} input is not what the raw channels give {during}: {details}."
        mild = is_mild(found) or (code == "observation_stale" and "ms" in found.alternative and found.relative < 0.5)
        return wiring_finding(code, "warning" if mild else "fault", message, self.steps.time[wrong[0]])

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

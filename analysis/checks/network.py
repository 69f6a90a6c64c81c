"""Does the network, on what the log says it was given, give the logged actions? If not, what does?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from analysis.checks.slips import LONGEST_MEMORY, WARM_UP, rerun, usual_slips
from analysis.checks.wording import when
from analysis.findings import Finding
from policies.controller import Memory
from policies.logged import LoggedRun, rebuilt_observation
from policies.observation import ObservationBuilder
from policies.steps import regular_intake
from recorder.session import Session

_WINDOW = 50
_SETTLING = 100
_MOST_TRIES = 10
_SAME = 2e-3
"""In the action's own units: above what float32 and another runtime change."""
_GROSS = 0.3
_ROUNDING = 0.01
"""Up to this, half precision or quantization may be the cause."""
_FIXES = {
    "history_layout": "Lay the history out as the manifest says. Run `pietwin check-policy` to prove the manifest.",
    "memory_not_carried": "Feed each step's memory output to the next step, and zero it only when the policy starts.",
    "memory_not_reset": "Zero the memory each time that the policy starts.",
    "observation_scale": "Give this term the unit and the scale that the manifest has, and log the observations.",
    "depth_preparation": "Prepare depth as the manifest's depth section says, step for step.",
    "depth_stale": "Give the network the newest frame, and log the number of the frame that it got.",
    "wrong_checkpoint": "Give --policy the checkpoint that ran, or deploy this one with its normalizer. "
    "If it is the same, see that its memory starts at zero, and run `pietwin check-policy`.",
}


@dataclass(frozen=True)
class NetworkCheck:
    session: Session
    run: LoggedRun
    """On the logged observations if there are any. It need not have been advanced."""
    logged: np.ndarray | None
    """The observations."""
    action: np.ndarray
    unbroken: np.ndarray
    """The steps that follow the one before, with none lost from the log in between."""
    frame_known: np.ndarray
    from_start: bool
    left_over: Memory | None
    """As the previous attempt ended."""
    CODES = _FIXES.keys() - {"observation_scale", "depth_stale"}
    """Those that only this check gives."""

    def findings(self) -> Iterator[Finding]:
        slight = None
        for rows, error in islice(self._misses(), _MOST_TRIES):
            if slight and slight.severity == "warning":
                break
            if error <= _ROUNDING and (slight or not self._proven(rows)):
                continue
            if not self._proven(rows) and not self._beyond_doubt(rows):
                continue
            finding = self._diagnose(rows, error)
            if finding.severity == "fault":
                yield finding
                return
            slight = slight or finding
        if slight:
            yield slight

    @cached_property
    def sure(self) -> np.ndarray:
        """The steps whose inputs the log gives in full."""
        return self.unbroken & self.frame_known & (self.logged is not None)

    def _proven(self, rows: slice) -> bool:
        """The log gives all that the network has met since it started. A memory can hold a difference for seconds."""
        return self.from_start and bool(self.sure[: rows.stop].all())

    def _misses(self) -> Iterator[tuple[slice, float]]:
        """The windows in which the actions differ, and by how much. Those with sure inputs are preferred."""
        step, worst = np.arange(len(self.action)), _SAME
        doubted = np.maximum.accumulate(np.where(self.sure, -_SETTLING, step))
        settled = (step - doubted >= _SETTLING) & (self.from_start | (step >= _SETTLING))
        for start in range(0, len(step) - 4, _WINDOW):
            rows = slice(start, min(start + _WINDOW, len(step)))
            error, exact = self._error(rows), bool(settled[rows].all())
            if error > worst and (exact or ((self.from_start or start >= WARM_UP) and not settled[start:].any())):
                worst = max(worst, min(1.5 * error, _ROUNDING))
                yield rows, error

    def _error(self, rows: slice) -> float:
        return _size(self.run.advance(rows.stop).action[rows] - self.action[rows])

    def _beyond_doubt(self, rows: slice) -> bool:
        """The miss lasts, and is far more than filling in another way what the log leaves open would make it."""
        run, longer, others = self.run, slice(rows.start, min(rows.stop + _WINDOW, len(self.action))), []
        run.advance(longer.stop)
        breaks = np.flatnonzero(~self.unbroken[: longer.stop])
        if len(breaks) or not self.from_start:
            start = max(min(breaks.max(initial=0), rows.start - WARM_UP), rows.start - LONGEST_MEMORY, 0)
            for memory in filter(None, (run.memory_at(run.time[step]) for step in (rows.start, longer.stop - 1))):
                others.append(run.actions_from(memory.restarted(), start, longer.stop)[rows.start - start :])
        if self.logged is None:
            builder = ObservationBuilder(run.policy.manifest, run.robot.joints)
            earlier = replace(run.steps, state_time=run.state_time - (0.001 if run.steps.exact else 0.005))
            others.append(
                rerun(run, longer, observation=rebuilt_observation(builder, self.session, earlier, run.last_action))
            )
        if run.depth and (spec := run.policy.manifest.depth) and not self.frame_known[: longer.stop].all():
            older = regular_intake(run.depth, replace(run.steps, state_time=run.state_time - 0.1), spec.every_steps)
            others.append(rerun(run, longer, intake=older))
        ours, halves = run.action[longer], np.array_split(np.arange(longer.stop - longer.start), 2)
        doubts = [sum(_size((actions - ours)[half]) for actions in others) for half in halves]
        return all(
            _size((ours - self.action[longer])[half]) > 3 * doubt for half, doubt in zip(halves, doubts, strict=True)
        )

    def _diagnose(self, rows: slice, error: float) -> Finding:
        logged, as_trained, time = self.action[rows], self.run.action[rows], self.run.time[rows]
        message = (
            f"On the inputs that the log gives, {self.run.policy.name} misses the logged actions by {error:.2g} "
            f"{when(self.session, time[0], time[-1])}."
        )
        suspects = list(usual_slips(self.run, rows, self.left_over))
        code, text, actions = min(
            suspects, key=lambda suspect: _size(suspect[2] - logged), default=("", "", as_trained)
        )
        by_depth = [values - as_trained for kind, _, values in suspects if kind == "depth_preparation"]
        digest = self.session.metadata.get("policy_sha256")
        if (left := _size(actions - logged)) < (0.25 if self._proven(rows) else 0.4) * error:
            message += f" The robot seems to run it with {text}, which leaves {left:.1g}."
        elif error <= _ROUNDING:
            fix = "Half precision or quantization does this. If you use neither, check the checkpoint and its inputs."
            return Finding(code="actions_differ_slightly", severity="info", message=message, fix=fix, time=time[0])
        elif digest and digest != self.run.policy.sha256:
            code, message = "wrong_checkpoint", f"{message} The recording names another file, SHA-256 {digest[:12]}."
        elif not self.sure[rows].all() and error < _GROSS:
            message += " The log leaves some of those inputs open, so the cause cannot be told."
            fix = "Log each step's observation and the number of the frame last taken in, and record again."
            return Finding(code="actions_differ", severity="warning", message=message, fix=fix, time=time[0])
        elif self.logged is None:
            code = "wrong_checkpoint"
            message += " The log has no observations, so a mistake in one of their terms would look the same."
        elif by_depth and (share := _explained(logged - as_trained, by_depth)) > 0.6:
            code = "depth_preparation"
            message += f" Changes to the depth image account for {share:.0%} of that, though no usual one does alone."
        else:
            code, message = "wrong_checkpoint", f"{message} No usual slip in history, memory or depth explains that."
        return Finding(code=code, severity="fault", message=message, fix=_FIXES[code], time=time[0])


def _size(difference: np.ndarray) -> float:
    return float(np.median(np.sqrt(np.mean(difference**2, 1))))


def _explained(difference: np.ndarray, directions: list[np.ndarray]) -> float:
    """The share of its square that lies along these directions, with weights fitted on the other half of the joints."""
    basis, left = np.stack(directions, -1), 0.0
    for fitted, held in ((slice(0, None, 2), slice(1, None, 2)), (slice(1, None, 2), slice(0, None, 2))):
        weights = np.linalg.lstsq(basis[:, fitted].reshape(-1, len(directions)), difference[:, fitted].ravel(), 1e-2)[0]
        left += np.sum((difference[:, held] - basis[:, held] @ weights) ** 2)
    return float(1 - left / np.sum(difference**2))

"""Does the network, on what the log says it was given, give the logged actions? If not, what does?"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from analysis.checks.wording import when
from analysis.findings import Finding
from policies.logged import SETTLING_STEPS, LoggedRun, rebuilt_observation
from policies.observation import ObservationBuilder
from policies.steps import regular_intake
from policies.variants import depth_variants, history_variants
from recorder.session import Session

_WINDOW, _WARM_UP = 50, 50
_SAME = 2e-3
"""In the action's own units: above what float32 and another runtime change."""
_ROUNDING = 0.01
"""Up to this, half precision or quantization may be the cause."""
_FIXES = {
    "history_layout": "Lay the history out as the manifest says. Run `pietwin check-policy` to prove the manifest.",
    "memory_not_carried": "Feed each step's memory output to the next step, and zero it only when the policy starts.",
    "depth_preparation": "Prepare depth as the manifest's depth section says, step for step.",
    "wrong_checkpoint": "Give --policy the checkpoint that ran, or deploy this one with its normalizer. "
    "If it is the same, run `pietwin check-policy`.",
}
_IMAGE_MISTAKES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "the image mirrored left to right": lambda image: image[:, ::-1],
    "the image upside down": lambda image: image[::-1],
    "the image turned by 180°": lambda image: image[::-1, ::-1],
    "millimetres taken for metres": lambda image: image * 1000.0,
    "metres divided by 1000 again": lambda image: image / 1000,
    "an empty image": np.zeros_like,
}


@dataclass(frozen=True)
class NetworkCheck:
    session: Session
    run: LoggedRun
    """On the logged observations if there are any. It need not have been advanced."""
    action: np.ndarray
    sure: np.ndarray
    """The steps whose inputs the log gives in full. After any other, the memory is in doubt for a while."""
    from_start: bool
    CODES = tuple(_FIXES)

    def findings(self) -> Iterator[Finding]:
        step = np.arange(len(self.action))
        doubted = np.maximum.accumulate(np.where(self.sure, -SETTLING_STEPS, step))
        settled = (step - doubted >= SETTLING_STEPS) & (self.from_start | (step >= SETTLING_STEPS))
        tried, slight = 0, None
        for start in range(0, len(step) - 10, _WINDOW):
            rows = slice(start, min(start + _WINDOW, len(step)))
            error = _size(self.run.advance(rows.stop).action[rows] - self.action[rows])
            # Where the inputs are in doubt, a few windows are enough to tell a gross mismatch.
            exact = bool(settled[rows].all())
            if error <= _SAME or (not exact and (settled[rows.stop :].any() or tried >= 5 or start < _WARM_UP)):
                continue
            if error > _ROUNDING or slight is None:
                tried += 1
                if not (exact and self.from_start) and error < 4 * self._doubt(rows, exact):
                    continue
                finding = self._diagnose(rows, error)
                if finding.severity == "fault":
                    yield finding
                    return
                slight = slight or finding
            if tried >= 10:
                break
        if slight and self.from_start:
            yield slight

    def _rerun(self, run: LoggedRun, rows: slice, warm_up: int = _WARM_UP, forget: bool = False) -> np.ndarray:
        """The actions of a changed run in these rows, from the unchanged run's memory a little earlier."""
        start = max(rows.start - warm_up, 0)
        memory = None if forget else self.run.memory_at(self.run.time[start])
        return run.actions_from(memory, start, rows.stop)[rows.start - start :]

    def _doubt(self, rows: slice, exact: bool) -> float:
        """How far the actions move when what the log leaves open is filled in another way."""
        run, others = self.run, []
        if not (exact and self.from_start):
            others.append(self._rerun(run, rows, min(rows.start - 10, 5 * SETTLING_STEPS), forget=True))
        if not exact:
            earlier = replace(run.steps, state_time=run.state_time - run.policy.period_s / 4)
            if run.steps.observation is None:
                builder = ObservationBuilder(run.policy.manifest, run.robot.joints)
                observation = rebuilt_observation(builder, self.session, earlier, run.last_action)
                others.append(self._rerun(replace(run, observation=observation), rows))
            if run.depth and (spec := run.policy.manifest.depth):
                older = replace(run.steps, state_time=run.state_time - 0.1)
                others.append(
                    self._rerun(replace(run, intake=regular_intake(run.depth, older, spec.every_steps)), rows)
                )
        return sum(_size(actions - run.action[rows]) for actions in others)

    def _suspects(self, rows: slice) -> Iterator[tuple[str, str, np.ndarray]]:
        run, manifest = self.run, self.run.policy.manifest
        for text, changed in history_variants(manifest):
            yield "history_layout", text, self._rerun(replace(run, policy=run.policy.altered(changed)), rows)
        if manifest.memory:
            forgetful = replace(run, policy=run.policy.altered(manifest, carry_memory=False))
            yield "memory_not_carried", "the memory zeroed at every step", self._rerun(forgetful, rows)
        if not (run.depth and run.intake):
            return
        first = max(rows.start - _WARM_UP, 0)
        indices = np.unique(run.intake.index[first : rows.stop]).tolist()
        images = dict(zip(indices, run.depth.read(indices), strict=True))

        def seeing(change: Callable[[np.ndarray], np.ndarray]) -> LoggedRun:
            assert run.depth
            return replace(run, depth=replace(run.depth, read=lambda wanted: (change(images[i]) for i in wanted)))

        for text, changed in depth_variants(manifest):
            yield (
                "depth_preparation",
                text,
                self._rerun(replace(seeing(np.asarray), policy=run.policy.altered(changed)), rows),
            )
        for text, mistake in _IMAGE_MISTAKES.items():
            yield "depth_preparation", text, self._rerun(seeing(mistake), rows)

    def _diagnose(self, rows: slice, error: float) -> Finding:
        logged, as_trained, time = self.action[rows], self.run.action[rows], self.run.time[rows]
        suspects = list(self._suspects(rows))
        message = (
            f"On the inputs that the log gives, {self.run.policy.name} misses the logged actions by {error:.2g} "
            f"{when(self.session, time[0], time[-1])}."
        )
        code, text, actions = min(
            suspects, key=lambda suspect: _size(suspect[2] - logged), default=("", "", as_trained)
        )
        by_depth = [values - as_trained for kind, _, values in suspects if kind == "depth_preparation"]
        digest = self.session.metadata.get("policy_sha256")
        if (left := _size(actions - logged)) < 0.25 * error:
            message += f" The robot seems to run it with {text}, which leaves {left:.1g}."
        elif error <= _ROUNDING:
            fix = "Half precision or quantization does this. If you use neither, check the checkpoint and its inputs."
            return Finding(code="actions_differ_slightly", severity="info", message=message, fix=fix, time=time[0])
        elif digest and digest != self.run.policy.sha256:
            code, message = "wrong_checkpoint", f"{message} The recording names another file, SHA-256 {digest[:12]}."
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

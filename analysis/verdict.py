"""Bug or gap, in plain sentences."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from analysis import labels
from analysis.findings import Finding
from analysis.results import Cause, ObstacleResult, Results, Summary
from analysis.tuning.proposal import find_gaps, gap_findings

Kind = Literal["bug", "gap", "limit", "clear", "open"]
_HEADLINES: dict[Kind, str] = {
    "bug": "A bug. Mend it before you retrain.",
    "gap": "A gap. The field differs from training.",
    "limit": "The policy's own limit. It fails here as trained, too.",
    "clear": "No bug and no gap found.",
    "open": "No verdict on the policy.",
}
_DOUBTS = {
    "damaged": "Part of the recording is damaged.",
    "depth_unmatched": "The depth frames could not be matched to the policy's steps.",
    "observation_width": "The logged observations do not fit this policy, so they could not be checked.",
    "poor_fit": "The fitted twin follows the log poorly, so distrust its parameters.",
}
"""Warnings that are about the evidence, not about a gap."""
_MOSTLY, _CLEARLY = 0.5, 0.2
"""Of an ensemble of twins: the share that makes an outcome the usual one, and a change in it beyond chance."""


@dataclass(frozen=True)
class Gap:
    """A parameter that was measured outside what the policy was trained on."""

    name: str
    component: int
    title: str
    value: str
    sentence: str


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    headline: str
    sentences: list[str]
    faults: list[Finding]
    gaps: list[Gap]
    """At most three: first those that change a failed obstacle's outcome in the twin, then the largest."""


def verdict(results: Results) -> Verdict:
    summary = results.summary
    faults = [finding for finding in summary.findings if finding.severity == "fault"]
    failure, gaps = first_failure(summary), _largest_gaps(results)
    warnings = {finding.code for finding in summary.findings if finding.severity == "warning"}
    doubts = [doubt for code, doubt in _DOUBTS.items() if code in warnings]
    kind: Kind
    if faults:
        kind, advice = "bug", f"The log shows {labels.counted(len(faults), 'fault')}, which no range mends."
    elif not summary.policy_name:
        kind, advice = "open", "The raw signals show no fault. Give the policy to check its wiring and its ranges."
    elif failure and _fails_anyway(failure):
        kind, advice = "limit", "The checks found no bug. Train on harder obstacles of this kind."
    elif gaps:
        retrain = "Retrain" if failure else "For more margin, retrain"
        kind, advice = "gap", f"The checks found no bug. {retrain} with the proposed ranges."
    elif warnings - _DOUBTS.keys() - {"left_out"}:
        kind, advice = "gap", "The checks found no bug. The warnings say what differs."
    elif summary.trained_ranges is None:
        kind, advice = "open", "The checks found no bug, but gaps cannot be judged: the trained ranges are unknown."
    elif doubts or any(skipped.analysis == "identification" for skipped in summary.skipped):
        kind, advice = "open", "The checks found no bug, but this recording is too little to rule out a gap."
    elif failure:
        kind, advice = "open", "Neither a bug nor a measured gap explains the failure."
    else:
        kind, advice = "clear", "Nothing that this recording pins down lies clearly outside the trained ranges."
    sentences = [*_what_happened(summary), *(_twins(failure) if failure else []), advice, *doubts]
    return Verdict(kind, _HEADLINES[kind], sentences, faults, gaps[:3])


def first_failure(summary: Summary) -> ObstacleResult | None:
    return next((obstacle for obstacle in summary.obstacles if obstacle.outcome != "cleared"), None)


def obstacle_name(obstacle: ObstacleResult) -> str:
    return f"{100 * abs(obstacle.size_m):.0f} cm {obstacle.kind.replace('_', ' ')}"


def _what_happened(summary: Summary) -> list[str]:
    failure, count = first_failure(summary), len(summary.obstacles)
    cleared = sum(obstacle.outcome == "cleared" for obstacle in summary.obstacles)
    falls = [moment.time - summary.start for moment in summary.moments if moment.kind == "fall"]
    if failure:
        others = f"cleared {cleared} of {count} obstacles and " * (count > 1)
        verb = "fell" if failure.outcome == "fell" else "got stuck"
        return [f"The robot {others}{verb} at the {obstacle_name(failure)}, at {failure.time - summary.start:.1f} s."]
    every = {1: "its one obstacle", 2: "both obstacles"}.get(count, f"all {count} obstacles")
    sentences = [f"The robot cleared {every}."] * bool(count)
    return sentences + [f"{'It' if count else 'The robot'} fell at {time:.1f} s." for time in falls[:1]]


def _fails_anyway(obstacle: ObstacleResult) -> bool:
    """Neither the trained robot nor any one change would mostly have cleared it."""
    shares = [obstacle.success_as_trained, obstacle.success_as_fitted, *(cause.success for cause in obstacle.causes)]
    return obstacle.success_as_trained is not None and all((share or 0) < _MOSTLY for share in shares)


def _twins(obstacle: ObstacleResult) -> list[str]:
    trained, fitted = obstacle.success_as_trained, obstacle.success_as_fitted
    if trained is None or fitted is None:
        return []
    shares = f"the twin clears it in {trained:.0%} of tries as trained, and in {fitted:.0%} as fitted to this recording"
    if fitted >= _MOSTLY and trained - fitted < _CLEARLY:
        return [f"The failure does not repeat: {shares}."]
    changes = [(best.description[:1].lower() + best.description[1:], best.success) for best in _helpful(obstacle)[:1]]
    return [f"{_capital(shares)}.", *(f"With {change}, that rises to {success:.0%}." for change, success in changes)]


def _largest_gaps(results: Results) -> list[Gap]:
    estimates, failure = results.estimates, first_failure(results.summary)
    evidence = estimates, results.trained_ranges, results.nominal
    gaps = []
    for gap, finding in zip(find_gaps(*evidence), gap_findings(*evidence), strict=True):
        name, estimate = gap.name, estimates[gap.name]
        value, low, high = (part[gap.component % len(part)] for part in (estimate.value, estimate.low, estimate.high))
        title = labels.title(name, labels.component(name, gap.component) if len(estimate.value) > 1 else "")
        shown = labels.interval(name, low, high) if np.isnan(value) else labels.quantity(name, value)
        gaps.append(Gap(name, gap.component, title, shown, _capital(finding.message.removeprefix(f"{title}: "))))
    helps = {cause.change: cause.success for cause in _helpful(failure)} if failure else {}
    return sorted(gaps, key=lambda gap: -helps.get(gap.name, 0))


def _helpful(obstacle: ObstacleResult) -> list[Cause]:
    return [cause for cause in obstacle.causes if cause.success - (obstacle.success_as_fitted or 0) >= _CLEARLY]


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]

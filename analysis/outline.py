"""What a summary says of the recording itself, before any analysis."""

from collections import defaultdict
from pathlib import Path

from analysis.findings import Finding
from analysis.results import Moment, Span, Summary
from analysis.study import Study
from recorder.session import Event

_LOST_DATA = ("damaged", "left_out")
_MOST_TEXTS = 3


def outline(study: Study, source: Path, session_file: str) -> Summary:
    session, options = study.session, study.setup.options
    attempts = [Span(start=attempt.start, end=attempt.end) for attempt in study.attempts]
    times = [part.time for part in (*session.channels.values(), session.depth) if part]
    return Summary(
        name=source.resolve().stem,
        simulated=session.metadata.get("simulated") == "true",
        robot=session.robot.to_dict(),
        session=session_file,
        sim=options.sim,
        seed=options.seed,
        start=min(time[0] for time in times),
        end=max(time[-1] for time in times),
        attempts=attempts,
        findings=event_findings([event for event in session.events if event.kind != "marker"]),
        moments=[Moment(time=e.time, kind=e.kind, text=e.text) for e in session.events if e.kind == "marker"],
    )


def event_findings(events: list[Event]) -> list[Finding]:
    """One for each kind of event, however often it happened."""
    by_kind = defaultdict(list)
    for event in sorted(events, key=lambda event: event.time):
        by_kind[event.kind].append(event)
    findings = []
    for kind, same in by_kind.items():
        texts = list(dict.fromkeys(event.text for event in same))[:_MOST_TEXTS]
        if more := len(same) - len(texts):
            texts.append(f"The recording has {more} more of this kind.")
        message, lost = " ".join(texts), kind in _LOST_DATA
        findings.append(Finding(code=kind, severity="warning" if lost else "info", message=message, time=same[0].time))
    return findings

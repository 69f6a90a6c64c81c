"""The text of `pietwin info`."""

from collections.abc import Iterator

from analysis.needs import lacking
from recorder.reader import CUT_SHORT, Overview
from recorder.storage.tally import Tally


def describe(overview: Overview) -> Iterator[str]:
    streams = sorted(overview.streams, key=lambda stream: (stream.name.startswith("undecoded"), stream.name))
    longest = max(streams, key=lambda stream: stream.count, default=Tally("", "", []))
    yield f"{overview.robot.name}, {longest.last - longest.first:.1f} s"
    yield from (f"{name}: {_printable(value)}" for name, value in overview.metadata.items())
    if overview.cut_short:
        yield CUT_SHORT

    yield ""
    rows = [["channel", "samples", "rate", "gaps", "longest step", "clock", "signals"], *map(_row, streams)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    yield from (f"{each.name}: time runs backwards {each.backwards} times." for each in streams if each.backwards)

    if overview.events:
        shown = len(overview.events)
        yield "\nEvents" + f" (the last {shown} of {overview.event_count})" * (overview.event_count > shown)
        for event in overview.events:
            yield f"{event.time - longest.first:8.1f} s  {event.kind}: {_printable(event.text)}"

    yield "\nAnalyses"
    kinds = [(stream.name.split("/")[0], stream.signals) for stream in streams]
    signals = {name for kind, own in kinds for name in (kind, *(f"{kind}.{signal}" for signal in own))}
    for analysis, lacks in lacking(signals, overview.metadata.get("base") == "fixed").items():
        yield f"  no   {analysis}: needs {'; '.join(lacks)}" if lacks else f"  yes  {analysis}"


def _row(stream: Tally) -> list[str]:
    rate = f"{stream.rate_hz:.1f} Hz" if stream.rate_hz else ""
    signals = "frames" if stream.name == "depth" else " ".join(stream.signals)
    step = f"{1e3 * stream.longest_gap_s:.0f} ms"
    return [
        _printable(cell)
        for cell in (stream.name, str(stream.count), rate, str(stream.gaps), step, stream.clock, signals)
    ]


def _printable(text: str) -> str:
    """A file's text must not steer the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)

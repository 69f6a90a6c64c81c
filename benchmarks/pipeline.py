"""Each feature through the command line and from Python: python -m benchmarks.pipeline FOLDER [SECONDS...]

Every figure is one run of a new process. A command's time includes its start; Python's leaves out the imports,
though its memory holds those of every feature. The results of `analyze` stay in FOLDER, under the session's length.
"""

import math
import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from analysis import replays
from analysis.demo import POLICY
from analysis.field_scene import export_scene
from analysis.options import Options
from analysis.pipeline import analyze
from analysis.results import Results, load_results
from analysis.side_by_side import compare_policies
from analysis.study import Study, opened
from analysis.tuning.proposal import propose_from
from analysis.tuning.setup import Setup
from analysis.tuning.trainers import write_for
from analysis.what_if import what_if
from app.report import report_html
from app.scene.recording import save_recording
from benchmarks.memory import PeakMemory
from benchmarks.sessions import session_file
from recorder.reader import read_overview
from twin.log_export import export_log

OTHER_POLICY = "lite3_vendor_ppo"
_OPTIONS, _ANY = Options(policy=POLICY), math.inf
_TOOK = "Seconds after the imports: "


@dataclass(frozen=True)
class Files:
    session: Path
    folder: Path
    scratch: Path

    @property
    def results(self) -> Results:
        return load_results(self.folder)

    def replay(self, mode: Callable[[Study], object]) -> None:
        with opened([self.session], _OPTIONS) as study:
            mode(study)


@dataclass(frozen=True)
class Feature:
    command: str | None
    python: Callable[[Files], object] | None
    longest_s: tuple[float, float] = (_ANY, _ANY)
    """For the command and for Python. On a longer session they would only repeat minutes of another row's work."""


def _replay(mode: str, python: Callable[[Study], object]) -> Feature:
    command = f"replay {{session}} --policy {POLICY} --mode {mode}"
    return Feature(command, lambda files: files.replay(python), (120, 15))


FEATURES = {
    "analyze": Feature(
        f"analyze {{session}} --policy {POLICY} -o {{folder}}",
        lambda files: analyze([files.session], files.scratch / "results", _OPTIONS),
        (_ANY, 120),
    ),
    "help": Feature("--help", None),
    "info": Feature("info {session}", lambda files: read_overview(files.session)),
    "replay, logged": _replay("logged", lambda study: replays.replay_policies(study, [study.policy])),
    "replay, actions": _replay("actions", lambda study: replays.replay_actions(study, {})),
    "replay, twin": _replay("twin", lambda study: replays.replay_twins(study, {}, None, True)),
    "what-if at one obstacle": Feature(None, lambda files: what_if(files.results, 0, {"action_delay_s": 0.03})),
    "tune": Feature(
        "tune {folder} --format legged_gym",
        lambda files: write_for("legged_gym", propose_from([files.results]), Setup.of(files.results)),
    ),
    "compare two policies": Feature(
        f"compare {{folder}} --policy {OTHER_POLICY}",
        lambda files: compare_policies(files.results, OTHER_POLICY),
        (_ANY, 120),
    ),
    "report": Feature("report {folder} -o {scratch}/report.html", lambda files: report_html(files.results)),
    "view, to a file": Feature(
        "view {folder} -o {scratch}/view.rrd",
        lambda files: save_recording(files.results, files.scratch / "view.rrd"),
        (_ANY, 120),
    ),
    "export-scene": Feature(
        "export-scene {folder} -o {scratch}/scene",
        lambda files: export_scene(files.results, files.scratch / "scene"),
        (_ANY, 120),
    ),
    "export-log": Feature(
        "export-log {session} -o {scratch}/log",
        lambda files: export_log(files.session, files.scratch / "tables", "parquet", False),
        (120, 15),
    ),
}


@dataclass(frozen=True)
class Run:
    seconds: float
    gigabytes: float
    status: int
    lines: list[tuple[float, str]]
    """What it printed, each line with the seconds since its start."""


def run(*arguments: str) -> Run:
    began, pipes = perf_counter(), {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, *arguments], text=True, **pipes) as process, PeakMemory(process.pid) as peak:
        lines = [(perf_counter() - began, line.rstrip()) for line in process.stdout]
        status = process.wait()
        return Run(perf_counter() - began, peak.gigabytes, status, lines)


def time_in_python(name: str, *paths: str) -> None:
    began = perf_counter()
    FEATURES[name].python(Files(*map(Path, paths)))
    print(f"\n{_TOOK}{perf_counter() - began}")


def measure(name: str, session: Path, folder: Path, seconds: int) -> dict[str, Run]:
    feature, runs = FEATURES[name], {}
    with TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        if feature.command and seconds <= feature.longest_s[0]:
            words = (word.format(session=session, folder=folder, scratch=scratch) for word in feature.command.split())
            runs["command"] = run("-m", "app.cli", *words)
        if feature.python and seconds <= feature.longest_s[1]:
            code = "import sys, benchmarks.pipeline as p; p.time_in_python(*sys.argv[1:])"
            runs["Python"] = run("-c", code, name, str(session), str(folder), scratch)
    return runs


def _cell(done: Run | None) -> str:
    if done is None or done.status:
        return f"{'failed' if done else '':>20}"
    seconds = next((float(line.removeprefix(_TOOK)) for _, line in done.lines if line.startswith(_TOOK)), done.seconds)
    return f"{seconds:9.2f} s{done.gigabytes:6.2f} GB" if done.seconds > 0.3 else f"{seconds:9.2f} s{'':9}"


def _show_analysis(done: Run, results: Results) -> None:
    stages = [(0.0, "Starting"), *((at, line[6:]) for at, line in done.lines if re.match(r"[ \d]{3}%  ", line))]
    for (start, stage), (end, _) in pairwise(stages):
        print(f"  {stage.lower():38}{end - start:9.2f} s")
    summary = results.summary
    tried = sum(one.success_as_fitted is not None for one in summary.obstacles)
    faults = [finding.code for finding in summary.findings if finding.severity == "fault"]
    print(f"  {len(summary.obstacles)} obstacles, {tried} tried by twins; faults: {faults}; skipped: {summary.skipped}")


def main(root: Path, lengths: list[int]) -> int:
    """The number of runs that failed. The others go on."""
    failures = 0
    for seconds in lengths:
        session, folder = session_file(root, seconds), root / f"{seconds}s"
        print(f"{f'{seconds} s: wall time, and peak memory':40}{'command':>20}{'Python':>20}")
        for name in FEATURES:
            runs = measure(name, session, folder, seconds)
            print(f"{name:40}", *(_cell(runs.get(side)) for side in ("command", "Python")), sep="")
            for failed in (one for one in runs.values() if one.status):
                failures += 1
                print(f"  status {failed.status}", *(line for _, line in failed.lines[-5:]), sep="\n  ")
            if name == "analyze" and not runs["command"].status:
                _show_analysis(runs["command"], load_results(folder))
            sys.stdout.flush()
    return failures


if __name__ == "__main__":
    sys.exit(bool(main(Path(sys.argv[1]).resolve(), [int(seconds) for seconds in sys.argv[2:]] or [15, 120])))

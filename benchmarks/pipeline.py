"""The main job through the command line and from Python, on simulated sessions of several lengths.

python -m benchmarks.pipeline FOLDER [SECONDS...]. Sessions that FOLDER already holds are not made again.
"""

import os
import subprocess
import sys
import time
from itertools import cycle, islice, pairwise
from pathlib import Path

import pandas as pd

from analysis.courses import course
from analysis.demo import POLICY
from analysis.pipeline import Options, analyze
from analysis.simulated import ordinary_robot, simulate_session
from policies.runtime import load_policy
from recorder.writer import write_session
from twin.robot import load_robot

LENGTHS_S = (15, 120, 2400)
OBSTACLES = (("step", 0.2), ("stairs", 0.08))
_PYTHON_UP_TO_S = 120


def endless_session(folder: Path, seconds: int) -> Path:
    """A step and stairs, up and down, over and over, at 1 m/s."""
    path = folder / f"{seconds}s.mcap"
    if not path.exists():
        robot, ground = load_robot("lite3"), course(list(islice(cycle(OBSTACLES), seconds // 2)))
        controller, body = load_policy(POLICY).controller(robot, 1), ordinary_robot(robot, payload_kg=1.5)
        session, truth = simulate_session(robot, controller, ground.scene, body, seconds)
        if truth.fell:
            raise SystemExit(f"The simulated robot fell after {truth.time[-1] - truth.time[0]:.0f} s.")
        write_session(path, session)
    return path


def command(*arguments: object) -> tuple[float, float]:
    """Seconds and peak gigabytes. A small process starts it, since a child's peak begins at its parent's size."""
    line = [sys.executable, "-m", "app.cli", *map(str, arguments)]
    child = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, capture_output=True)"
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-Sc", f"{child}; print(r.getrusage(-1).ru_maxrss)", *line])
    return time.perf_counter() - start, int(peak) / 1e6


def measure(folder: Path, seconds: int) -> dict[str, float]:
    session, results = endless_session(folder, seconds), folder / f"{seconds}s"
    row = {"--help": command("--help")[0], "info": command("info", session)[0]}
    row["analyze"], row["analyze, peak GB"] = command("analyze", session, "--policy", POLICY, "-o", results)
    row["tune"], row["report"] = command("tune", results)[0], command("report", results, "-o", results / "r.html")[0]
    if seconds <= _PYTHON_UP_TO_S:
        for mode in ("logged", "actions", "twin"):
            row[f"replay, {mode}"] = command("replay", session, "--policy", POLICY, "--mode", mode)[0]
        stages: list[tuple[str, float]] = []
        analyze(
            [session], results, Options(policy=POLICY), lambda stage, _: stages.append((stage, time.perf_counter()))
        )
        row["Python: analyze"] = stages[-1][1] - stages[0][1]
        for (stage, start), (_, end) in pairwise(stages):
            row[f"  {stage.lower()}"] = row.get(f"  {stage.lower()}", 0) + end - start
    return row


def main(folder: Path, lengths: list[int]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame({f"{seconds} s": measure(folder, seconds) for seconds in lengths})
    print(f"Wall seconds on {os.cpu_count()} cores\n{table.to_string(float_format='{:.2f}'.format, na_rep='')}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(seconds) for seconds in sys.argv[2:]] or list(LENGTHS_S))

"""Times each feature through each interface on sessions of several lengths, and runs the peers in the same run.

It needs the `bench` and `dev` extras, Chromium, and 20 GB of disk for the 40-minute session.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

Parts = dict[str, list[object]]
"""By name: a module and its arguments."""
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def side_by_side(folder: Path, options: argparse.Namespace) -> Parts:
    """Each uses one core and judges by CPU time, so two run at once. The longest come first."""
    real = {name: [f"--{name}", path] if (path := getattr(options, name)) else [] for name in ("go1", "sweeps")}
    return {
        "recorder": ["benchmarks.recorder", *options.seconds],
        "sessions": ["benchmarks.sessions", folder, *options.seconds],
        "ppo": ["benchmarks.ppo"],
        "twins": ["benchmarks.twins"],
        "terrain": ["benchmarks.terrain"],
        "identify": ["benchmarks.identify", *real["sweeps"]],
        "motion": ["benchmarks.motion", *real["go1"]],
        "demo": ["app.cli", "demo", "-o", folder / "demo"],  # It compiles every kernel before anything is timed.
    }


def alone(folder: Path, options: argparse.Namespace) -> Parts:
    """These judge by the wall clock."""
    parts: Parts = {"training": ["benchmarks.training"]}
    for seconds in options.seconds:
        parts[f"pipeline-{seconds}"] = ["benchmarks.pipeline", folder, seconds]
        parts[f"app-{seconds}"] = ["benchmarks.app", folder / f"{seconds}s"]
    return parts


def run(folder: Path, settings: dict[str, str], part: tuple[str, list[object]]) -> str | None:
    """Gives the part's name if it failed. What it prints is in the folder as it comes."""
    (name, arguments), began = part, perf_counter()
    log = folder / f"{name}.txt"
    with log.open("w") as out:
        command = [sys.executable, "-u", "-m", *map(str, arguments)]
        status = subprocess.call(command, stdout=out, stderr=out, env=os.environ | settings)
    print(f"\n== {name}: {'FAILED after ' * bool(status)}{perf_counter() - began:.0f} s ==\n{log.read_text()}", end="")
    sys.stdout.flush()
    return name if status else None


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--folder", type=Path, help="keeps the sessions for the next run, and what each part prints")
    parser.add_argument("--seconds", type=int, nargs="+", default=[15, 120, 2400], help="the sessions' lengths")
    parser.add_argument("--only", nargs="+", metavar="PART", help="such as motion, pipeline or app-120")
    parser.add_argument("--go1", type=Path, help="real data for benchmarks.motion")
    parser.add_argument("--sweeps", type=Path, help="real data for benchmarks.identify")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder, failed = Path(options.folder or scratch).resolve(), []
        folder.mkdir(parents=True, exist_ok=True)
        groups = (side_by_side(folder, options), 2, _ONE_THREAD), (alone(folder, options), 1, {})
        names = {name: {name, name.split("-")[0]} for parts, _, _ in groups for name in parts}
        if unknown := set(options.only or []).difference(*names.values()):
            parser.error(f"there is no part {unknown.pop()}. The parts are {', '.join(names)}")
        for parts, at_once, settings in groups:
            chosen = [part for part in parts.items() if not options.only or names[part[0]] & set(options.only)]
            with ThreadPoolExecutor(at_once) as pool:
                failed += filter(None, pool.map(partial(run, folder, settings), chosen))
    if failed:
        sys.exit(f"\nThese parts failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()

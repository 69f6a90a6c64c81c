"""Many sessions: analysed side by side, on this machine or a cluster, and tallied by obstacle."""

import multiprocessing
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pandas as pd

from analysis.options import Options
from analysis.pipeline import analyze
from analysis.results import Results, load_results
from analysis.study import Setup
from recorder.errors import InputError
from recorder.importers.sources import find_sources, kind_of, natural_order
from recorder.reader import read_overview

if TYPE_CHECKING:
    from distributed import Client

_SIZE_STEP_M = 0.05


@dataclass(frozen=True)
class Analysed:
    source: Path
    folder: Path
    state: Literal["analysed", "skipped", "bad input", "failed"]
    reason: str = ""


def separate_runs(inputs: Sequence[Path]) -> list[Path]:
    """The runs among `inputs`, or within a single folder of runs. Empty if the inputs are the parts of one run."""
    if len(inputs) > 1:
        return list(inputs) if sum(map(_is_run, inputs)) > 1 else []
    inside = sorted(inputs[0].glob("[!.]*"), key=natural_order)
    runs = [path for path in inside if _is_run(path)]
    return runs if (len(runs) > 1 or any(map(Path.is_dir, runs))) and "pcap" not in map(kind_of, inside) else []


def _is_run(path: Path) -> bool:
    """It holds the robot's own state, unlike a camera's recording, which is a part of some run."""
    try:
        kind = kind_of(path)
        if kind == "folder":
            parts = [] if (path / "summary.json").exists() or path.name == "truth" else find_sources([path])
            return any(
                part.kind in ("pcap", "bag") or (part.kind == "session" and _is_run(part.path)) for part in parts
            )
        return kind == "session" and any(stream.name.startswith("joints") for stream in read_overview(path).streams)
    except InputError:
        return path.suffix == ".mcap"


def run_campaign(runs: Sequence[Path], out: Path, options: Options, scheduler: str | None = None) -> Iterator[Analysed]:
    """Each run gets a folder under `out`, and is reported as it ends. Finished work is skipped, so this resumes."""
    setup, jobs = Setup.load(options), dict[Future, tuple[Path, Path]]()
    if (out / "summary.json").exists() or out.is_file():
        raise InputError(f"{out} is a file or holds the results of one session: choose another output for several.")
    with ExitStack() as stack:
        if scheduler:
            pool, job = stack.enter_context(_cluster(scheduler)).get_executor(pure=False), _analyze
        else:
            pool, job = ThreadPoolExecutor(os.cpu_count()), _analyze_apart
            stack.callback(pool.shutdown, cancel_futures=True)
        for run, name in zip(runs, _folder_names(runs), strict=True):
            if _finished(out / name, setup.fingerprint([run])):
                yield Analysed(run, out / name, "skipped")
            else:
                jobs[pool.submit(job, run.resolve(), (out / name).resolve(), options.absolute())] = run, out / name
        for future in as_completed(jobs):
            # Dask cancels what is left when its scheduler goes away.
            match ConnectionError("The cluster dropped it.") if future.cancelled() else future.exception():
                case None:
                    yield Analysed(*jobs[future], "analysed")
                case InputError() as error:
                    yield Analysed(*jobs[future], "bad input", str(error))
                case error:
                    yield Analysed(*jobs[future], "failed", repr(error))


def _analyze(run: Path, out: Path, options: Options) -> None:
    analyze([run], out, options)


def _analyze_apart(run: Path, out: Path, options: Options) -> None:
    """In a process of its own, so that a crash or a lack of memory takes no other session with it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(_analyze, run, out, options).result()


def _cluster(address: str) -> "Client":
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask: install PIE Twin with its `cluster` extra.") from error
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error


def _folder_names(runs: Sequence[Path]) -> list[str]:
    """Runs of one name are told apart by where they lie, so that a name never depends on their order."""
    paths = [run.resolve() for run in runs]
    if len(set(paths)) < len(paths):
        raise InputError("A session is given twice.")
    names = [path.name.removesuffix(".mcap") for path in paths]
    root, counts = os.path.commonpath(paths), Counter(names)
    return [
        name if counts[name] == 1 else "_".join(p.relative_to(root).parts) for name, p in zip(names, paths, strict=True)
    ]


def _finished(folder: Path, fingerprint: str) -> bool:
    with suppress(InputError):
        return load_results(folder).summary.fingerprint == fingerprint
    return False


def success_table(campaign: Sequence[Results]) -> pd.DataFrame:
    """Success by obstacle kind and size: the share cleared in the field, and the twins' mean shares."""
    columns = ["kind", "size_m", "field", "twin_as_trained", "twin_as_fitted"]
    rows = [
        (
            o.kind,
            round(round(o.size_m / _SIZE_STEP_M) * _SIZE_STEP_M, 2),
            o.outcome == "cleared",
            o.success_as_trained,
            o.success_as_fitted,
        )
        for results in campaign
        for o in results.summary.obstacles
    ]
    groups = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns[1:], float)).groupby(columns[:2])
    return groups.size().rename("trials").to_frame().join(groups.mean()).reset_index()

"""What the analysis commands show in a terminal."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from rich import box, progress
from rich.console import Console
from rich.table import Table

from analysis import labels
from analysis.options import Progress
from analysis.results import Results, Summary
from analysis.verdict import obstacle_name, verdict
from app.obstacles import AT_A_GLANCE, failures_first

# Messages hold the user's own file names and notes, which must not be read as markup.
console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 10_000)
_COLOURS = {"fault": "red", "warning": "yellow", "info": "dim"}


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Where the output is not a terminal, each stage is a line."""
    errors = Console(stderr=True, markup=False, highlight=False)
    if not errors.is_terminal:
        shown: set[str] = set()

        def once(stage: str, done: float) -> None:
            if stage not in shown:
                errors.print(f"{done:4.0%}  {stage}")
            shown.add(stage)

        yield once
        return
    words = progress.TextColumn("{task.description}", markup=False)
    columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn(), words
    with progress.Progress(*columns, console=errors, transient=True) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda stage, done: bar.update(task, description=stage, completed=done)


def show_table(table: pd.DataFrame) -> None:
    shown = Table(box=box.SIMPLE_HEAD)
    for name in table.columns:
        shown.add_column(name, overflow="fold")
    for row in table.itertuples(index=False):
        shown.add_row(*("–" if pd.isna(v) else labels.number(v) if isinstance(v, float) else str(v) for v in row))
    console.print(shown)


def show_results(results: Results) -> None:
    summary, judged = results.summary, verdict(results)
    console.print(f"\n{judged.headline}{' (Simulated recording.)' * summary.simulated}", style="bold")
    console.print(" ".join(judged.sentences), end="\n\n")
    for finding in summary.findings:
        console.print(f"{finding.severity}: {finding.message} {finding.fix}".strip(), style=_COLOURS[finding.severity])
    for skipped in summary.skipped:
        console.print(f"not done: {skipped.analysis}, because {skipped.reason}.", style="dim")
    if summary.obstacles:
        _show_obstacles(summary)


def _show_obstacles(summary: Summary) -> None:
    """Every failure, but only as many of the others as leave the verdict on the screen."""
    failures = sum(one.outcome != "cleared" for one in summary.obstacles)
    shown, rows = failures_first(summary.obstacles)[: max(failures, AT_A_GLANCE)], []
    for one in shown:
        shares = (
            None if share is None else f"{share:.0%}" for share in (one.success_as_trained, one.success_as_fitted)
        )
        rows.append((f"{one.time - summary.start:.1f} s", obstacle_name(one), one.outcome, *shares))
    show_table(pd.DataFrame(rows, columns=["at", "obstacle", "field", "twin clears as trained", "as fitted"]))
    if more := len(summary.obstacles) - len(shown):
        console.print(f"The robot cleared {more} more, which the app and the report list.\n")


def show_planted(results: Results, planted: dict[str, float | list[float]]) -> None:
    """Per-joint values are averaged over the legs."""
    rows, trained = [], results.trained_ranges or {}
    for name, true in planted.items():
        estimate, values = results.estimates[name], np.atleast_1d(true)
        for index in np.flatnonzero(values):
            value, low, high = (
                part[index :: len(values)].mean() for part in (estimate.value, estimate.low, estimate.high)
            )
            covered = trained.get(name, results.nominal[name][:, None])
            title = labels.title(name, labels.parts(name)[index] if len(values) > 1 else "")
            numbers = covered[index % len(covered)], [values[index]], [value]
            rows.append((title, *(labels.quantity(name, *part) for part in numbers), labels.interval(name, low, high)))
    show_table(pd.DataFrame(rows, columns=["parameter", "trained on", "planted", "found", "90% interval"]))


def show_how_to_open(folder: Path) -> None:
    """With the command as it was started, since a virtual environment's need not be on the PATH."""
    started = Path(sys.argv[0])
    on_path = shutil.which("pietwin") == str(started) or started.suffix == ".py"
    command = (
        "pietwin"
        if on_path
        else shlex.quote(os.path.relpath(started) if started.is_relative_to(Path.cwd()) else str(started))
    )
    where = shlex.quote(str(folder))
    console.print(f"The results are in {folder}. Open them with one of:")
    for name, use in (("app", "the review app"), ("view", "robot and twin in Rerun"), ("report", "one HTML file")):
        console.print(f"  {command} {name} {where}".ljust(len(command + where) + 12) + f"# {use}", soft_wrap=True)

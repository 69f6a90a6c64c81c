"""What `train` and `evaluate` show in a terminal."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

if TYPE_CHECKING:
    from policies.training.trainer import Trainer

_LINE_EVERY_S = 10.0


def show_training(trainer: "Trainer", seconds: float) -> None:
    console, total = (
        Console(quiet=trainer.rank > 0, markup=False, highlight=False, soft_wrap=True),
        trainer.recipe.steps,
    )
    console.print(f"Training on {trainer.rollout.device.type} from step {trainer.step:,} of {total:,}.")
    console.print(f"Curves: tensorboard --logdir {trainer.folder} --host 127.0.0.1")
    with Progress(console=console, transient=True) as bar:
        task, shown = bar.add_task("starting", total=total, completed=trainer.step), -float("inf")
        for progress in trainer.run(seconds):
            bar.update(task, completed=progress.step, description=progress.phase)
            if time.monotonic() - shown > _LINE_EVERY_S:
                shown, figures = time.monotonic(), progress.figures
                levels = (f"{name[6:]} {value:.1f}" for name, value in figures.items() if name.startswith("level/"))
                console.print(
                    f"{progress.step:>12,}  {progress.phase}: {figures['speed/steps_per_s']:,.0f} steps/s, "
                    f"reward {figures['task/reward_per_s']:.2f}/s, levels {', '.join(levels)}"
                )
    if trainer.step < total:
        console.print(f"Paused at step {trainer.step:,}. The same command resumes.")
    else:
        console.print(f"Done at step {trainer.step:,}. Next: pietwin export {trainer.folder}")


@contextmanager
def evaluation_progress() -> Iterator[Callable[[int, int], None]]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Running courses")
        yield lambda done, total: bar.update(task, completed=done, total=total)


def show_evaluation(report: dict[str, Any]) -> None:
    console, levels = Console(markup=False, highlight=False), report["levels"]
    console.print(f"{report['policy']}, simulated, {report['robots']} robots per terrain\n")
    endings = next(iter(report["endings"].values()))
    rows = {t: [level, report["standard_error"][t], *report["endings"][t].values()] for t, level in levels.items()}
    console.print(_table("Mean level of 10, and how runs ended", ["level", "std error", *endings], rows))
    console.print(_table("Share that cleared each level, of those that reached it", range(1, 11), report["success"]))
    if estimates := next(iter(report["estimator_rmse"].values())):
        rows = {terrain: list(errors.values()) for terrain, errors in report["estimator_rmse"].items()}
        console.print(_table("The estimator's RMSE, in m/s and m", estimates, rows, digits=3))
    if errors := report.get("camera_errors"):
        rows = {error: list(by_terrain.values()) for error, by_terrain in errors["levels"].items()}
        console.print(_table(f"Mean level by camera error, {errors['robots']} robots", errors["levels"]["none"], rows))


def _table(title: str, columns: Iterable[Any], rows: dict[str, list], digits: int = 2) -> Table:
    table = Table("", title=title, title_justify="left", box=box.SIMPLE, min_width=len(title), collapse_padding=True)
    for column in columns:
        table.add_column(str(column).replace("_", " "), justify="right")
    for name, values in rows.items():
        table.add_row(name, *("-" if value is None else f"{value:.{digits}f}" for value in values))
    return table

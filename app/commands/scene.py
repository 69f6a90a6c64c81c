"""`export-scene`."""

from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command("export-scene")
def export_scene(
    results: Annotated[Path, typer.Argument(help="A folder that `pietwin analyze` wrote.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder to write to.")] = Path("field_scene"),
    obstacle: Annotated[
        int | None, typer.Option(help="Which obstacle, counted from 1. Default: the first failure, or the largest.")
    ] = None,
) -> None:
    """Write the rebuilt scene as a mesh, points and MJCF, and one obstacle as terrain for training."""
    from analysis import field_scene
    from analysis.results import load_results

    loaded = load_results(results)
    number, files = field_scene.export_scene(loaded, out, obstacle)
    for n, one in enumerate(loaded.summary.obstacles, 1):
        met = f"{one.kind} of {one.size_m:.2f} m at {one.time - loaded.summary.start:.1f} s, {one.outcome}"
        print(f"{n}: {met}{' (exported)' * (n == number)}")
    if number is None:
        print("The run met no obstacle, so there is no course to train on.")
    print(f"Wrote {', '.join(path.name for path in files)} to {out}.")

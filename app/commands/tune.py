"""`tune`."""

from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def tune(
    results: Annotated[list[Path], typer.Argument(help="Results folders of `analyze`, or folders that hold them.")],
    trainer: Annotated[str, typer.Option("--format", help="yaml, legged_gym, isaaclab or mjlab.")] = "yaml",
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="Write the ranges here, not to standard output.")
    ] = None,
    ranges: Annotated[Path | None, typer.Option(help="The present ranges: ours, or a trainer's saved config.")] = None,
    fork: Annotated[
        str, typer.Option(help="legged_gym's fork: upstream, lite3, walk-these-ways, extreme-parkour, wmp or pie.")
    ] = "lite3",
    physics_dt: Annotated[float, typer.Option(help="The trainer's physics step in seconds, for delays.")] = 0.005,
    ground_friction: Annotated[float, typer.Option(help="The friction that the trainer gives its ground.")] = 1.0,
    one_robot: Annotated[
        bool, typer.Option("--one-robot", help="All sessions are of one robot: pool their estimates.")
    ] = False,
) -> None:
    """Propose randomization ranges from one or more analysed sessions, in your trainer's terms."""
    from dataclasses import replace

    from rich.console import Console

    from analysis.results import find_results, load_results
    from analysis.tuning.proposal import leading, propose
    from analysis.tuning.saved import read_saved
    from analysis.tuning.setup import Setup
    from analysis.tuning.trainers import write_for
    from app.commands.tune_table import ranges_table
    from recorder.errors import InputError

    found = [one for path in results for one in find_results(path) or [load_results(path)]]
    sessions = list({one.folder.resolve(): one for one in found}.values())
    first = leading(sessions, same_ranges=ranges is None)
    setup = replace(Setup.of(first), physics_dt=physics_dt, ground_friction=ground_friction, fork=fork)
    saved = read_saved(ranges, setup) if ranges else None
    trained = saved.ranges if saved else first.trained_ranges
    estimates = [one.estimates for one in sessions]
    proposed = propose(estimates, trained, setup.nominal)
    text = write_for(trainer, proposed, setup)

    console = Console(stderr=out is None, markup=False, highlight=False)
    console.print(ranges_table(estimates, trained, proposed, setup.nominal, one_robot))
    if trained is None:
        console.print("The trained ranges are unknown, so these hold only what was measured. Give yours with --ranges.")
    if saved and saved.unread:
        console.print(f"No parameter here stands for {', '.join(saved.unread)}: keep these as they are.")
    for one in sessions:
        if faults := [finding.code for finding in one.summary.findings if finding.severity == "fault"]:
            console.print(f"{one.folder} has faults that no range mends: {', '.join(dict.fromkeys(faults))}.")
    if out is None:
        typer.echo(text, nl=False)
        return
    if ranges and out.resolve() == ranges.resolve():
        raise InputError(f"{out} is the config that --ranges names: write the proposal to another file.")
    try:
        out.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from error
    console.print(f"Wrote {out}.")

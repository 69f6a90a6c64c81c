"""`tune`."""

from pathlib import Path
from typing import Annotated

import typer

from app.commands.analyze import IsaacOption, ScriptOption, Sim
from recorder.errors import InputError

commands = typer.Typer()
_FORKS = "legged_gym's fork: upstream, lite3, walk-these-ways, extreme-parkour, wmp or pie."


@commands.command()
def tune(
    results: Annotated[list[Path], typer.Argument(help="Results folders of `analyze`, or folders that hold them.")],
    trainer: Annotated[str, typer.Option("--format", help="yaml, legged_gym, isaaclab or mjlab.")] = "yaml",
    out: Annotated[Path | None, typer.Option("--out", "-o", help="A file, in place of standard output.")] = None,
    ranges: Annotated[Path | None, typer.Option(help="The present ranges: ours, or a trainer's saved config.")] = None,
    fork: Annotated[str, typer.Option(help=_FORKS)] = "lite3",
    physics_dt: Annotated[float, typer.Option(help="The trainer's physics step in seconds, for delays.")] = 0.005,
    ground_friction: Annotated[float, typer.Option(help="The friction that the trainer gives its ground.")] = 1.0,
    one_robot: Annotated[bool, typer.Option("--one-robot", help="Pool the sessions' estimates in the table.")] = False,
    sim: Annotated[Sim | None, typer.Option(help="Try each obstacle under both ranges, in this simulator.")] = None,
    isaac_python: IsaacOption = None,
    allow_torchscript: ScriptOption = False,
) -> None:
    """Propose randomization ranges from one or more analysed sessions, in your trainer's terms."""
    from dataclasses import replace

    from rich.console import Console

    from analysis.results import find_results, load_results
    from analysis.tuning.proposal import evidence, leading, propose
    from analysis.tuning.saved import read_saved
    from analysis.tuning.setup import Setup
    from analysis.tuning.trainers import write_for
    from app.commands import tune_tables
    from twin.simulators.choice import backend

    if out and ranges and out.resolve() == ranges.resolve():
        raise InputError(f"{out} is the config that --ranges names: write the proposal to another file.")
    simulators = sim and backend(sim, isaac_python)
    found = [one for path in results for one in find_results(path) or [load_results(path)]]
    sessions = list({one.folder.resolve(): one for one in found}.values())
    first = leading(sessions, same_ranges=ranges is None)
    setup = replace(Setup.of(first), physics_dt=physics_dt, ground_friction=ground_friction, fork=fork)
    saved = read_saved(ranges, setup) if ranges else None
    trained = saved.ranges if saved else first.trained_ranges
    proposed = propose(evidence(sessions), trained, setup.nominal)
    text = write_for(trainer, proposed, setup)

    console = Console(stderr=out is None, markup=False, highlight=False, emoji=False)
    console.print(tune_tables.ranges_table(sessions, trained, proposed, setup.nominal, one_robot))
    for line in tune_tables.remarks(sessions, trained, saved.unread if saved else []):
        console.print(line)
    if simulators:
        console.print(tune_tables.success_table(sessions, trained or {}, proposed, simulators, allow_torchscript))
    if out is None:
        typer.echo(text, nl=False)
        return
    try:
        out.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from error
    console.print(f"Wrote {out}.")

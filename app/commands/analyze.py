"""`demo`, `analyze` and `replay`."""

from contextlib import suppress
from dataclasses import fields
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from analysis.options import Options
from recorder.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

commands = typer.Typer()


class Sim(StrEnum):
    mujoco = "mujoco"
    isaacgym = "isaacgym"


class Mode(StrEnum):
    logged = "logged"
    actions = "actions"
    twin = "twin"


_POLICY = "A manifest, a folder that holds one, or the name of a bundled policy."
RobotOption = Annotated[str | None, typer.Option(help="lite3 (the default), go1, go2 or a description file.")]
MapOption = Annotated[Path | None, typer.Option("--map", help="A column map for tables and topics.")]
MocapOption = Annotated[Path | None, typer.Option(help="Motion capture of the base, as a TUM file.")]
MassOption = Annotated[float | None, typer.Option("--mass", help="The robot's weighed mass in kg, payload included.")]
SimOption = Annotated[Sim, typer.Option(help="The simulator that the twins run in.")]
IsaacOption = Annotated[Path | None, typer.Option(help="The Python of your Isaac Gym environment.")]
ScriptOption = Annotated[bool, typer.Option("--allow-torchscript", help="Load TorchScript, which is a program.")]
SeedOption = Annotated[int, typer.Option(min=0, help="The same input and seed give the same results.")]


def _options(flags: dict[str, Any]) -> Options:
    """A command's parameters are named as the fields that they set."""
    given = {field.name: flags[field.name] for field in fields(Options) if field.name in flags}
    return Options(**given | {"sim": flags["sim"].value})


@commands.command()
def demo(
    out: Annotated[Path, typer.Option("--out", "-o", help="The results folder.")] = Path("demo"),
    live: Annotated[bool, typer.Option("--live", help="Play the robot on loopback, to try `record` on.")] = False,
    sim: SimOption = Sim.mujoco,
    isaac_python: IsaacOption = None,
    seed: SeedOption = 0,
) -> None:
    """Simulate a field test with a planted gap, and analyse it."""
    from analysis.demo import PLANTED, run_demo
    from app import console

    if live:
        return _play_live(seed)
    with console.progress_bar() as progress:
        results = run_demo(out, progress, _options(locals()))
    console.show_results(results)
    console.show_planted(results, PLANTED)
    return console.show_how_to_open(out)


def _play_live(seed: int) -> None:
    from analysis.demo import demo_session
    from twin.clock import align
    from twin.loopback import play

    typer.echo("Simulating a field test ...")
    session = align(demo_session(seed)[0])
    typer.echo("A simulated robot now plays on loopback until Ctrl-C. In a second terminal, record it with:")
    typer.echo("  pietwin record try.mcap --listen 127.0.0.1")
    with suppress(KeyboardInterrupt):
        play(session, repeats=None)


@commands.command()
def analyze(
    inputs: Annotated[list[Path], typer.Argument(help="A session, the files or folder of one run, or several runs.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The results folder.")] = Path("results"),
    policy: Annotated[str | None, typer.Option(help=_POLICY)] = None,
    ranges: Annotated[Path | None, typer.Option(help="The trained ranges, or your trainer's saved config.")] = None,
    robot: RobotOption = None,
    map_file: MapOption = None,
    mocap: MocapOption = None,
    mass_kg: MassOption = None,
    sim: SimOption = Sim.mujoco,
    isaac_python: IsaacOption = None,
    allow_torchscript: ScriptOption = False,
    seed: SeedOption = 0,
    scheduler: Annotated[str | None, typer.Option(help="Run on the Dask cluster at this address.")] = None,
) -> None:
    """From a recording to a sim-versus-real review and proposed ranges."""
    from analysis import campaign, pipeline
    from app import console

    options = _options(locals())
    runs = campaign.separate_runs(inputs)
    if scheduler and not runs and len(inputs) > 1:
        raise InputError("--scheduler takes whole runs: join these files with `pietwin import` first.")
    if runs or scheduler:
        _analyze_many(runs or inputs, out, options, scheduler)
        return
    with console.progress_bar() as progress:
        results = pipeline.analyze(inputs, out, options, progress)
    console.show_results(results)
    console.show_how_to_open(out)


def _analyze_many(runs: list[Path], out: Path, options: Options, scheduler: str | None) -> None:
    from analysis.campaign import run_campaign, success_table
    from analysis.results import load_results
    from app import console

    ended = []
    with console.progress_bar() as progress:
        for one in run_campaign(runs, out, options, scheduler):
            ended.append(one)
            progress(f"{one.source}: {one.state}", len(ended) / len(runs))
    good, bad = [one for one in ended if not one.reason], [one for one in ended if one.reason]
    skipped = sum(one.state == "skipped" for one in good)
    console.console.print(f"{len(good)} of {len(runs)} sessions are analysed; {skipped} had been already.")
    if good:
        table = success_table([load_results(one.folder) for one in good])
        table.to_csv(out / "success.csv", index=False)
        console.show_table(table)
    for one in bad:
        typer.echo(f"pietwin: {one.source}: {one.reason}", err=True)
    if bad:
        raise typer.Exit(1 if any(one.state == "failed" for one in bad) else 2)


@commands.command()
def replay(
    inputs: Annotated[list[Path], typer.Argument(help="A session, or anything that `import` takes.")],
    policy: Annotated[list[str] | None, typer.Option(help=f"{_POLICY} Repeat it to compare in logged mode.")] = None,
    mode: Annotated[
        Mode, typer.Option(help="The policy on the log, the logged targets, or closed loop.")
    ] = Mode.logged,
    changes: Annotated[
        list[str] | None, typer.Option("--set", help="NAME=VALUE: a what-if on the fitted twin.")
    ] = None,
    ranges: Annotated[Path | None, typer.Option(help="In twin mode, also try twins drawn from these ranges.")] = None,
    steer: Annotated[bool, typer.Option(help="Follow the measured path, not just the recorded commands.")] = True,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="A folder for the tables, as Parquet.")] = None,
    robot: RobotOption = None,
    map_file: MapOption = None,
    mocap: MocapOption = None,
    mass_kg: MassOption = None,
    sim: SimOption = Sim.mujoco,
    isaac_python: IsaacOption = None,
    allow_torchscript: ScriptOption = False,
    seed: SeedOption = 0,
) -> None:
    """Replay a session: other policies on its log, its targets in the twin, or the policy in the twin."""
    from analysis import replays
    from analysis.study import opened
    from analysis.tuning.saved import read_ranges
    from app import console
    from policies.runtime import load_policy
    from twin.parameters import with_values

    # `--policy A B` leaves B among the inputs.
    names = [*(policy or []), *(str(path) for path in inputs[1:] if policy and _is_policy(path))]
    inputs, values = [path for path in inputs if str(path) not in names], dict(map(_change, changes or []))
    if mode != Mode.actions and not names:
        raise InputError(f"The {mode} replay needs --policy.")
    if mode != Mode.logged and len(names) > 1:
        raise InputError("Only the logged replay takes several policies.")
    if (values and mode == Mode.logged) or (ranges and mode != Mode.twin):
        raise InputError("--set needs --mode actions or twin, and --ranges needs --mode twin.")
    if out and (out.is_file() or (out / "summary.json").exists()):
        raise InputError(f"{out} is a file or holds the results of `analyze`: choose another output.")
    # Here --ranges are to be tried, and are not the trained ones.
    options = _options(locals() | {"policy": names[0] if names else None, "ranges": None})
    others = [load_policy(name, allow_torchscript) for name in names[1:]]
    with opened(inputs, options) as study:
        with_values(study.nominal, values)
        if mode == Mode.logged:
            done = replays.replay_policies(study, [study.policy, *others])
        elif mode == Mode.actions:
            done = replays.replay_actions(study, values)
        else:
            tried = read_ranges(ranges, study.robot, study.nominal) if ranges else None
            done = replays.replay_twins(study, values, tried, steer)
    by_policy = mode == Mode.logged
    console.show_table(done.summary.set_index("policy").T.reset_index(names="") if by_policy else done.summary)
    if out:
        done.save(out)
        console.console.print(f"The tables are in {out}.")


def _is_policy(path: Path) -> bool:
    from policies.runtime import MANIFEST_NAME, bundled_policies

    return path.suffix in (".yaml", ".yml") or (path / MANIFEST_NAME).exists() or str(path) in bundled_policies()


def _change(text: str) -> tuple[str, "ArrayLike"]:
    name, _, numbers = text.partition("=")
    try:
        return name.strip(), [float(number) for number in numbers.strip("[] ").split(",")]
    except ValueError as error:
        raise InputError(f"--set takes NAME=NUMBER or NAME=A,B,C, not {text!r}.") from error

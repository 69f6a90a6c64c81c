"""`record`, `import`, `info` and `export-log`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

commands = typer.Typer()

SessionFile = Annotated[Path, typer.Argument(help="A session file.")]


@commands.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True}, add_help_option=False)
def record(context: typer.Context) -> None:
    """Record a run beside its controller. Never sends to the robot."""
    from recorder.capture.command import main

    main(context.args, "pietwin record")


@commands.command("import")
def import_recordings(
    inputs: Annotated[list[Path], typer.Argument(help="Captures, RealSense files, ROS bags, tables, or folders.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The session file to write. It must not exist.")],
    robot: Annotated[str | None, typer.Option(help="lite3 (the default), go1, go2 or a description file.")] = None,
    map_file: Annotated[Path | None, typer.Option("--map", help="Says what the columns and topics mean.")] = None,
    mocap: Annotated[str | None, typer.Option(help="Motion capture: a TUM file, a bag, or a pose topic.")] = None,
) -> None:
    """Merge the recordings of one run into a session file."""
    from recorder.importers import import_files

    print(*import_files(inputs, out, robot, map_file, mocap).lines(), f"Wrote {out}.", sep="\n")


@commands.command()
def info(session: SessionFile) -> None:
    """Show a session's channels, rates and gaps, and which analyses they allow."""
    from app.session_info import describe
    from recorder.reader import read_overview

    print(*describe(read_overview(session)), sep="\n")


@commands.command("export-log")
def export_log(
    session: SessionFile,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="A new folder. Default: SESSION_log.")] = None,
    form: Annotated[Literal["parquet", "csv"], typer.Option("--format")] = "parquet",
    raw: Annotated[bool, typer.Option("--raw", help="Every source and sample, each on its own clock.")] = False,
) -> None:
    """Write a session's channels as tables on one clock, and the measured path as TUM."""
    from twin import log_export

    folder = out or session.with_name(f"{session.stem}_log")
    files, notes = log_export.export_log(session, folder, form, raw)
    print(*notes, f"Wrote {', '.join(files)} to {folder}.", sep="\n")

"""`app`, `view`, `report` and `compare`."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from recorder.errors import InputError

commands = typer.Typer()
ResultsFolder = Annotated[Path, typer.Argument(metavar="RESULTS", help="A folder that `pietwin analyze` wrote.")]


@commands.command()
def app(
    folder: Annotated[Path, typer.Argument(help="Results to open, or a folder that holds some.")] = Path(),
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="By default, the first free one from 8501.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Review results in the browser. It is served to this machine only."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    from streamlit.web import cli

    from analysis.results import load_results

    if (folder / "summary.json").exists():
        load_results(folder)  # Unreadable results are an error here, where the app would leave them out.
    main = Path(__file__).resolve().parents[1] / "main.py"
    options = [f"--server.port={port}"] * bool(port) + ["--server.headless=true"] * (not browser)
    cli.main(["run", str(main), *options, "--", str(folder.resolve())], "streamlit")


@commands.command()
def view(
    folder: ResultsFolder,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Save an .rrd file instead of opening it.")] = None,
) -> None:
    """Open the robot and its twins in the rebuilt scene, in Rerun."""
    from analysis.results import load_results
    from app.scene.recording import save_recording
    from app.scene.window import open_window

    results = load_results(folder)
    if not out and sys.platform == "linux" and not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
        raise InputError(
            "There is no display. Save the recording with -o FILE.rrd, or use the 3D view of `pietwin app`."
        )
    with TemporaryDirectory(prefix="pietwin-") as scratch:
        recording = Path(scratch) / "recording.rrd"
        save_recording(results, recording)
        if out:
            _save(out, ".rrd", recording.read_bytes())
        else:
            raise typer.Exit(1 if open_window(recording) else 0)


@commands.command()
def report(
    folder: ResultsFolder,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="By default, report.html in RESULTS.")] = None,
) -> None:
    """Write the verdict, plots and ranges as one HTML file that opens offline."""
    from analysis.results import load_results
    from app.report import report_html

    _save(out or folder / "report.html", ".html", report_html(load_results(folder)).encode())


@commands.command()
def compare(
    folder: ResultsFolder,
    other: Annotated[Path | None, typer.Argument(help="The results of another session.")] = None,
    policy: Annotated[str | None, typer.Option(help="Another policy, to run on the log of RESULTS.")] = None,
) -> None:
    """Show two sessions side by side, or two policies on one session."""
    import pandas as pd

    from analysis.results import load_results
    from analysis.side_by_side import compare_policies, compare_sessions
    from app.console import show_table

    if other and not policy:
        comparison = compare_sessions(load_results(folder), load_results(other))
    elif policy and not other:
        comparison = compare_policies(load_results(folder), policy)
    else:
        raise InputError("Give either the results of another session, or --policy.")
    rows = [(row.label, row.first, row.second, "differs" * row.differs) for row in comparison.rows]
    show_table(pd.DataFrame(rows, columns=["", *comparison.names, ""]))


def _save(path: Path, suffix: str, content: bytes) -> None:
    # A slip of the hand must not overwrite a recording or a table.
    if path.suffix.lower() != suffix:
        raise InputError(f"The output's name must end in {suffix}, unlike {path}.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    print(f"Wrote {path}")

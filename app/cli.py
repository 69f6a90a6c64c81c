"""The `pietwin` command."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from recorder.errors import InputError

_MODULES = ("analyze", "review", "sessions", "tune", "policy", "train", "scene", "doctor")

commands = typer.Typer(
    help="A sim-to-real digital twin for legged robots: record a run, replay it, and learn what to change.",
    epilog="Start with `pietwin demo`. After a field test: record, analyze, app, tune.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _name in _MODULES:
    _group = import_module(f"app.commands.{_name}").commands
    for _command in _group.registered_commands:
        _command.short_help = _command.callback.__doc__.splitlines()[0]  # Wrapped in the list, and not cut off.
    commands.add_typer(_group)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"PIE Twin {version('pie-twin')}")
        raise typer.Exit


@commands.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    try:
        commands(prog_name="pietwin")
    except InputError as error:
        print(f"pietwin: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()

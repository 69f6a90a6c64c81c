"""The `pietwin` command."""

import sys
from importlib import import_module

import typer

from recorder.errors import InputError

_MODULES = ("analyze", "review", "sessions", "tune", "policy", "train", "scene", "doctor")

commands = typer.Typer(
    help="A sim-to-real digital twin for legged robots: record a run, replay it, and learn what to change.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _name in _MODULES:
    commands.add_typer(import_module(f"app.commands.{_name}").commands)


def main() -> None:
    try:
        commands(prog_name="pietwin")
    except InputError as error:
        print(f"pietwin: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()

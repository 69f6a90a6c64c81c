"""`demo`, `analyze` and `replay`."""

import typer

commands = typer.Typer()

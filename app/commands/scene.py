"""`export-scene`."""

import typer

commands = typer.Typer()

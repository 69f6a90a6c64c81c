"""`train`, `evaluate` and `export`."""

import typer

commands = typer.Typer()

"""`check-policy` and `draft-manifest`."""

import typer

commands = typer.Typer()

"""`app`, `view` and `report`."""

import typer

commands = typer.Typer()

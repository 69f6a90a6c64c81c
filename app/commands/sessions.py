"""`record`, `import`, `info` and `export-log`."""

import typer

commands = typer.Typer()

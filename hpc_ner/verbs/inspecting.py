"""The verb that shows how a corpus file is read."""

import typer

app = typer.Typer()

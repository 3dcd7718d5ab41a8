"""The verb that tags new text."""

import typer

app = typer.Typer()

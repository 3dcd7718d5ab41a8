"""The verb that writes the report."""

from pathlib import Path
from typing import Annotated

import typer

from hpc_ner.run import Run

app = typer.Typer()


@app.command()
def merge(
    folders: Annotated[list[Path], typer.Argument(metavar="RUN [RUN ...]")],
    output: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: RUN/report.")] = None,
) -> None:
    """Write summary.csv and episodes.csv from whatever has been recorded.

    Example: hpc-ner merge results/study
    """
    from hpc_ner.report.merge import merge

    merge([Run.open(folder) for folder in folders], output)

"""The verb that writes the report."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hpc_ner.run import Run

app = typer.Typer()


@app.command()
def merge(
    folders: Annotated[list[Path], typer.Argument(metavar="RUN [RUN ...]")],
    output: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: RUN/report.")] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=A,B", help="Keep only such cells; may be repeated. Needs --output."),
    ] = None,
    publish: Annotated[
        bool,
        typer.Option("--publish", help="Leave out corpus sentences, local paths and episodes.csv. Needs --output."),
    ] = False,
    image: Annotated[Literal["png", "svg"] | None, typer.Option(help="Figures in this format as well as PDF.")] = None,
    csv_only: Annotated[bool, typer.Option("--csv-only", help="No page, Markdown, LaTeX or figures.")] = False,
    all_tables: Annotated[bool, typer.Option("--all-tables", help="Print accuracy and the ranking too.")] = False,
) -> None:
    """Write the report from whatever has been recorded: a page, tables, paired tests and figures.

    Example: hpc-ner merge results/study
    """
    from hpc_ner.report.merge import merge

    runs = [Run.open(folder) for folder in folders]
    images = [image] if image else []
    merge(runs, output, only=only or (), publish=publish, images=images, csv_only=csv_only, all_tables=all_tables)

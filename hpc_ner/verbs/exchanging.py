"""Verbs that pass episodes and predictions to and from other systems."""

from pathlib import Path
from typing import Annotated

import typer

from hpc_ner import console
from hpc_ner.run import Run
from hpc_ner.verbs.arguments import RunFolder

app = typer.Typer()


@app.command()
def export(
    folder: RunFolder,
    predictions: Annotated[Path, typer.Option(metavar="FILE", help="JSON Lines, a line per query sentence.")],
) -> None:
    """Write out a run's predictions.

    Example: hpc-ner export results/study --predictions predictions.jsonl
    """
    from hpc_ner.report.export import export_predictions

    lines = export_predictions(Run.open(folder), predictions)
    console.say(f"Wrote {console.count(lines, 'sentence')} to {predictions}.")

"""Verbs that pass episodes and predictions to and from other systems."""

from pathlib import Path
from typing import Annotated

import typer

from hpc_ner import console
from hpc_ner.errors import InputError
from hpc_ner.run import Run
from hpc_ner.verbs.arguments import RunFolder

app = typer.Typer()


@app.command()
def export(
    folder: RunFolder,
    predictions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="JSON Lines, a line per query sentence.")
    ] = None,
    episodes: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Few-NERD's JSON Lines, a line per test episode.")
    ] = None,
) -> None:
    """Write out a run's predictions, or its episodes for another system.

    Example: hpc-ner export results/study --predictions predictions.jsonl
    """
    from hpc_ner.report.export import export_episodes, export_predictions

    if predictions is None and episodes is None:
        raise InputError("Say what to export: --predictions FILE or --episodes DIR.")
    if episodes is not None:
        files = export_episodes(Run.open(folder), episodes)
        console.say(f"Wrote {console.count(len(files), 'file')} to {episodes}, such as {files[0].name}.")
    if predictions is not None:
        lines = export_predictions(Run.open(folder), predictions)
        console.say(f"Wrote {console.count(lines, 'sentence')} to {predictions}.")


@app.command()
def score(
    folder: RunFolder,
    files: Annotated[list[Path], typer.Argument(metavar="FILE [FILE ...]", help="Predictions, as JSON Lines.")],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="What the tables call the system.")],
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite NAME's cells that the files hold.")] = False,
) -> None:
    """Score another system's predictions on a run's episodes, and add it to the report.

    Example: hpc-ner score results/study answers.jsonl --name my-llm
    """
    from hpc_ner.report.merge import merge
    from hpc_ner.report.outside import score

    run = Run.open(folder)
    score(run, files, name, overwrite=replace)
    merge([run])

"""Verbs that look after a run and its site."""

import dataclasses
import json
from typing import Annotated

import typer

from hpc_ner.run import Run
from hpc_ner.verbs.arguments import RunFolder

app = typer.Typer()


@app.command()
def status(folder: RunFolder, as_json: Annotated[bool, typer.Option("--json", help="For scripts.")] = False) -> None:
    """Show each task's state and progress.

    Example: hpc-ner status results/study
    """
    from hpc_ner.cluster.status import read_status, show_status

    run = Run.open(folder)
    tasks = read_status(run, run.read_plan())
    if as_json:
        print(json.dumps({"run": str(run.root), "tasks": [dataclasses.asdict(task) for task in tasks]}, indent=1))
    else:
        show_status(tasks)

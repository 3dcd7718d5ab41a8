"""The command line. Each verb imports what it needs, so that quick ones answer at once."""

import dataclasses
import errno
import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from hpc_ner import __version__, console
from hpc_ner.errors import InputError, WorkError
from hpc_ner.run import Run

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

_BAD_PATH = (errno.ENOENT, errno.EACCES, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EROFS, errno.ENAMETOOLONG)

Settings = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[CONFIG ...] [key=value ...]", help="Files or built-in names; later ones win. Default: demo."
    ),
]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        console.say(f"hpc_ner {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Benchmark few-shot multilingual named entity recognition, on Slurm or on this machine."""


@app.command()
def grid(
    settings: Settings = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the cells and do nothing.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="On Slurm, return only once the report is written.")] = False,
) -> None:
    """Prepare a grid, run what is missing, and write the report.

    Example: hpc-ner grid study.yaml cluster.backend=slurm cluster.partition=a100
    """
    from hpc_ner.cluster.grid import run_grid
    from hpc_ner.cluster.preview import preview
    from hpc_ner.config_loading import load_config

    config = load_config(settings or [])
    if dry_run:
        preview(config)
    else:
        run_grid(config, wait=wait)


@app.command()
def demo(settings: Annotated[list[str] | None, typer.Argument(metavar="[key=value ...]")] = None) -> None:
    """Run the whole pipeline on a small built-in sample. The same as `grid demo`."""
    grid(["demo", *(settings or [])])


@app.command()
def prepare(settings: Settings = None) -> None:
    """Draw and tokenize the episodes and stage the models, but run nothing.

    Example: hpc-ner prepare study.yaml
    """
    from hpc_ner.cluster.grid import prepared
    from hpc_ner.config_loading import load_config

    with prepared(load_config(settings or [])):
        pass


@app.command()
def task(folder: RunFolder, index: Annotated[int, typer.Argument(metavar="INDEX", help="As status lists it.")]) -> None:
    """Run or resume one task of a prepared run, here and offline.

    Example: hpc-ner task results/study 0
    """
    from hpc_ner.engine.task import run_task

    run = Run.open(folder)
    plan = run.read_plan()
    if not 0 <= index < len(plan.tasks):
        raise InputError(f"{folder} has no task {index}. Give an index from 0 to {len(plan.tasks) - 1}.")
    run_task(run, plan.config, plan.tasks[index])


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


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # or the Hub client calls home even to read its cache
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not console.out.is_terminal:
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        app(prog_name="hpc-ner")
    except (InputError, WorkError, OSError) as error:
        console.complain(f"Error: {error}")
        is_bad_path = isinstance(error, OSError) and error.errno in _BAD_PATH
        sys.exit(2 if isinstance(error, InputError) or is_bad_path else 1)

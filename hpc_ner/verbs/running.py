"""Verbs that start work."""

from typing import Annotated

import typer

from hpc_ner.errors import InputError
from hpc_ner.run import Run
from hpc_ner.verbs.arguments import RunFolder, Settings

app = typer.Typer()


@app.command()
def grid(
    settings: Settings = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show cells, tasks, costs and sbatch text; do nothing.")
    ] = False,
    wait: Annotated[bool, typer.Option("--wait", help="On Slurm, return only once the report is written.")] = False,
) -> None:
    """Prepare a grid, run what is missing, and write the report.

    Example: hpc-ner grid study.yaml cluster.backend=slurm cluster.partition=a100
    """
    from hpc_ner.config_loading import load_config

    config = load_config(settings or [])
    if dry_run:
        from hpc_ner.cluster.preview import preview

        preview(config)
    else:
        from hpc_ner.cluster.grid import run_grid

        run_grid(config, wait=wait)


@app.command()
def demo(settings: Annotated[list[str] | None, typer.Argument(metavar="[key=value ...]")] = None) -> None:
    """Run the whole pipeline on a small built-in sample. The same as `grid demo`.

    Example: hpc-ner demo output=results/first-try
    """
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
def task(
    folder: RunFolder,
    index: Annotated[int, typer.Argument(metavar="INDEX", help="As status lists it.")],
    log: Annotated[bool, typer.Option("--log", help="Print to the task's log in the run folder.")] = False,
) -> None:
    """Run or resume one task of a prepared run, here and offline.

    Example: hpc-ner task results/study 0
    """
    from hpc_ner.engine.progress import print_to_log
    from hpc_ner.engine.signals import Interrupted
    from hpc_ner.engine.task import run_task

    run = Run.open(folder)
    plan = run.read_plan()
    if not 0 <= index < len(plan.tasks):
        raise InputError(f"{folder} has no task {index}. Give an index from 0 to {len(plan.tasks) - 1}.")
    if log:
        print_to_log(run, plan.tasks[index])
    try:
        run_task(run, plan.config, plan.tasks[index])
    except Interrupted as interruption:
        raise typer.Exit(interruption.exit_status) from None

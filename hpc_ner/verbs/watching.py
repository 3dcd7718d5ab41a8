"""Verbs that look after a run and its site."""

import dataclasses
import json
import shutil
from pathlib import Path
from typing import Annotated

import typer

from hpc_ner import console
from hpc_ner.errors import InputError
from hpc_ner.run import Run
from hpc_ner.verbs.arguments import RunFolder, Settings

app = typer.Typer()


@app.command()
def status(
    folder: RunFolder,
    as_json: Annotated[bool, typer.Option("--json", help="For scripts.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep showing it while tasks are queued or run.")] = False,
) -> None:
    """Show each task's state and progress, and why one failed.

    Example: hpc-ner status results/study --watch
    """
    from hpc_ner.cluster import watching
    from hpc_ner.cluster.status import read_status

    run = Run.open(folder)
    if watch and as_json:
        raise InputError("--watch is for people and --json for scripts. Give one.")
    if watch:
        raise typer.Exit(any(task.state != "done" for task in watching.watch(run)))
    tasks = read_status(run, run.read_plan())
    if as_json:
        print(json.dumps({"run": str(run.root), "tasks": [dataclasses.asdict(task) for task in tasks]}, indent=1))
    else:
        watching.show_status(run, tasks)


@app.command()
def logs(
    folder: RunFolder,
    task: Annotated[str | None, typer.Argument(metavar="[TASK]", help="An index, or merge for the reducer.")] = None,
) -> None:
    """Print a task's log, or the ends of those that matter now.

    Example: hpc-ner logs results/study 3
    """
    from hpc_ner.cluster.watching import show_log, show_log_ends

    if task is None:
        show_log_ends(Run.open(folder))
    else:
        show_log(Run.open(folder), task)


@app.command()
def cancel(folder: RunFolder) -> None:
    """Stop a run's tasks and reducer. Their work is kept.

    Example: hpc-ner cancel results/study
    """
    from hpc_ner.cluster.cancelling import cancel

    cancel(Run.open(folder))


@app.command()
def doctor(
    settings: Settings = None,
    test_job: Annotated[
        bool, typer.Option("--test-job", help="Also train and test each model in one short job.")
    ] = False,
) -> None:
    """Check that a grid can run here: partition, GPUs, limits, folder and models.

    Example: hpc-ner doctor study.yaml site.yaml --test-job
    """
    from hpc_ner.cluster.doctor import examine
    from hpc_ner.config_loading import load_config

    examine(load_config(settings or [], may_lack_grid=True), test_job=test_job)


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Files that it holds are kept.")]) -> None:
    """Copy out the built-in configs, site profiles and sbatch templates.

    Example: hpc-ner init my-study
    """
    from hpc_ner.cluster.snapshot import PACKAGE

    sources = [path for part in ("configs", "slurm") for path in (PACKAGE / part).rglob("*") if path.is_file()]
    targets = {source: folder / source.relative_to(PACKAGE) for source in sources}
    new = {source: target for source, target in targets.items() if not target.exists()}
    for source, target in new.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
    kept = f", and kept {len(targets) - len(new)} that were there" if len(new) < len(targets) else ""
    console.say(f"Copied {console.count(len(new), 'file')} to {folder.resolve()}{kept}.")

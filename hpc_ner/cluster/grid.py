"""The whole flow: prepare, run what is missing, report."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import Timeout

from hpc_ner import console
from hpc_ner.cluster import slurm
from hpc_ner.cluster.layout import describe_ranks
from hpc_ner.cluster.local import run_locally
from hpc_ner.cluster.planning import prepare
from hpc_ner.cluster.snapshot import snapshot_package
from hpc_ner.cluster.status import read_status
from hpc_ner.config import Config
from hpc_ner.errors import WorkError
from hpc_ner.locks import lock_at
from hpc_ner.report.records import count_recorded
from hpc_ner.run import Plan, Run


@contextmanager
def prepared(config: Config) -> Iterator[tuple[Run, Plan]]:
    """The run, with no other `grid` or `prepare` at work on it."""
    run = Run.create(Path(config.output))
    lock = lock_at(run.root / ".grid.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        with console.working(f"Waiting for another grid that is at work on {run.root}"):
            lock.acquire()
    try:
        plan = prepare(run, config)
        snapshot_package(run)
        cells = sum(len(evaluation.cells) for task in plan.tasks for evaluation in task.evaluations)
        console.say(f"Prepared {run.root}: {console.count(cells, 'cell')} in {console.count(len(plan.tasks), 'task')}.")
        for line in describe_ranks(config):
            console.say(line)
        yield run, plan
    finally:
        lock.release()


def run_grid(config: Config, *, wait: bool) -> None:
    on_slurm = config.cluster.backend == "slurm"
    if on_slurm:
        slurm.require_slurm()
    with prepared(config) as (run, plan):
        counts = [count_recorded(run, task, config.episodes.test) for task in plan.tasks]
        tasks = [task for task, (done, planned) in zip(plan.tasks, counts, strict=True) if done < planned]
        if not tasks:
            console.say("Every episode is already recorded.")
        if on_slurm:
            slurm.submit(run, plan, tasks)
        elif tasks:
            run_locally(run, plan, tasks)
    if tasks and on_slurm:
        if not wait:
            console.say(f"Follow it with: hpc-ner status {shlex.quote(str(run.root))}")
            return
        slurm.wait(run)
    from hpc_ner.report.merge import merge

    merge([run])
    if unfinished := [status for status in read_status(run, plan) if status.state != "done"]:
        lines = [task.trouble for task in unfinished]
        raise WorkError("\n".join(["Some tasks did not finish. The same command takes them up again.", *lines]))

"""What submitit's jobs call on a compute node. They leave by `sys.exit`, so there is no result to unpickle."""

import signal
import sys
from pathlib import Path

from hpc_ner import console
from hpc_ner.engine.progress import print_to_log
from hpc_ner.engine.signals import Interrupted, noting_signals
from hpc_ner.engine.task import current_job, run_task
from hpc_ner.errors import InputError, WorkError, explain
from hpc_ner.run import Plan, Run
from hpc_ner.storage import read_json


def run_tasks(root: str, plan_file: str, task_ids: list[str]) -> None:
    """One after another, as they were planned when the job was submitted."""
    status = 0
    signal.signal(signal.SIGCONT, signal.SIG_DFL)  # submitit would log each one
    with noting_signals():
        run, plan = Run(Path(root)), read_json(Path(plan_file), Plan)
        tasks = {task.id: task for task in plan.tasks}
        for task in (tasks[task_id] for task_id in task_ids):
            progress = run.read_progress(task)
            if (progress.state, progress.job) == ("failed", current_job()):  # before a requeue
                status = 1
                continue
            try:
                print_to_log(run, task)
                run_task(run, plan.config, task)
            except (InputError, WorkError, OSError) as error:
                console.complain(explain(error))
                status = 1
            except Interrupted as interruption:
                sys.exit(interruption.exit_status)
        sys.exit(status)


def run_reducer(root: str) -> None:
    from hpc_ner.report.merge import merge

    merge([Run.open(Path(root))])
    sys.exit(0)

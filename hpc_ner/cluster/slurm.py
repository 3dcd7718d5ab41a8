"""Tasks as a submitit job array, and the reducer as a job that follows it."""

import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import DelayedSubmission, FailedJobError

from hpc_ner import console
from hpc_ner.cluster.jobs import Job, ask_slurm, in_flight, job_name, read_jobs, write_jobs
from hpc_ner.config import Cluster
from hpc_ner.engine.task import run_task
from hpc_ner.errors import InputError
from hpc_ner.report.merge import merge
from hpc_ner.run import Plan, Run, Task
from hpc_ner.storage import digest

MAX_TIMEOUTS = 20
REDUCER = {"time": 30, "cpus_per_task": 1, "mem": "4G"}
_WORKING_STATES = {"PENDING", "CONFIGURING", "RUNNING", "SUSPENDED", "REQUEUED", "REQUEUE_HOLD", "STOPPED"}


@dataclass(frozen=True)
class _TaskCall:
    root: str
    task_id: str

    def __call__(self) -> None:
        run = Run.open(Path(self.root))
        plan = run.read_plan()
        # A later grid may have dropped it from the plan.
        for task in plan.tasks:
            if task.id == self.task_id:
                run_task(run, plan.config, task)

    def checkpoint(self) -> DelayedSubmission:
        """Tells submitit to requeue at the time limit. All state is in the run folder already."""
        return DelayedSubmission(self)


def _reduce(root: str) -> None:
    merge([Run.open(Path(root))])


def require_slurm() -> None:
    if not all(map(shutil.which, ("sbatch", "srun", "squeue", "scontrol"))):
        raise InputError("cluster.backend is slurm, but sbatch is not on PATH. Use a login node, or backend local.")


def submit(run: Run, plan: Plan, tasks: Sequence[Task]) -> None:
    """Submit the tasks that no job in flight will finish, then a reducer that waits for all of them."""
    cluster, jobs = plan.config.cluster, read_jobs(run)
    flying = in_flight(run) if jobs.tasks else {}
    live = {task_id: job for task_id, job in jobs.tasks.items() if flying.get(job.id) in _WORKING_STATES}
    work = {task.id: digest(task.evaluations, plan.config.episodes.test) for task in tasks}
    fresh = [task for task in tasks if task.id not in live or live[task.id].work != work[task.id]]
    if len(fresh) < len(tasks):
        console.say(f"{len(tasks) - len(fresh)} of {len(tasks)} tasks are already queued or running.")
    with _submitting(cluster):
        size = _max_array_size() if len(fresh) > 1 else 1
        for start in range(0, len(fresh), size):
            array = fresh[start : start + size]
            earlier = [job.id for task in array if (job := jobs.tasks.get(task.id)) and job.id in flying]
            if cluster.max_parallel and start:
                earlier.append(_array_of(live[fresh[start - 1].id].id))  # a throttle holds within one array only
            executor = _executor(run, cluster, earlier, **_task_resources(cluster))
            submitted = executor.submit_array([_TaskCall(str(run.root), task.id) for task in array])
            for task, element in zip(array, submitted, strict=True):
                log = str(element.paths.stdout.relative_to(run.root))
                live[task.id] = jobs.tasks[task.id] = Job(id=element.job_id, work=work[task.id], log=log)
            write_jobs(run, jobs)
            console.say(f"Submitted {console.count(len(array), 'task')} as job {_array_of(submitted[0].job_id)}.")
        if fresh or flying.get(jobs.reducer or "") != "PENDING":
            arrays = sorted({_array_of(job.id) for job in live.values()})
            executor = _executor(
                run, cluster, arrays, partition=cluster.merge_partition or cluster.partition, **REDUCER
            )
            jobs.reducer = executor.submit(_reduce, str(run.root)).job_id
            write_jobs(run, jobs)
    console.say(f"Job {jobs.reducer} will write the report to {run.report}.")


def wait(run: Run) -> None:
    pause = 1.0
    with console.working("Waiting for Slurm (Ctrl-C leaves the jobs running)"):
        while in_flight(run):
            time.sleep(pause)
            pause = min(30.0, pause * 1.05)


def _max_array_size() -> int:
    """Slurm refuses a larger array whole."""
    settings = ask_slurm("scontrol", "show", "config")
    limits = re.findall(r"(?:MaxArraySize\s*= |max_array_tasks=)(\d+)", settings)
    return max(1, min(map(int, limits), default=1))


def _array_of(job_id: str) -> str:
    return job_id.partition("_")[0]


def _task_resources(cluster: Cluster) -> dict[str, Any]:
    return {
        "partition": cluster.partition,
        "time": cluster.timeout_min,
        "gres": f"gpu:{cluster.gpus_per_task}" if cluster.gpus_per_task else None,
        "cpus_per_task": cluster.cpus_per_task,
        "mem": f"{cluster.mem_gb}G" if cluster.mem_gb else None,
        "array_parallelism": cluster.max_parallel or 1_000_000,
        # Slurm's warning can come a minute early, which must not be at once for a short job.
        "signal_delay_s": min(90, 5 * cluster.timeout_min),
        "srun_args": [f"--cpus-per-task={cluster.cpus_per_task}"],
    }


def _executor(run: Run, cluster: Cluster, after: Sequence[str], **resources: Any) -> submitit.SlurmExecutor:
    # A folder for each submission: submitit would take a recycled job number's old files for its own.
    folder = run.logs / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    executor = submitit.SlurmExecutor(folder, max_num_timeout=MAX_TIMEOUTS)
    executor.update_parameters(
        job_name=job_name(run),
        account=cluster.account,
        dependency=f"afterany:{':'.join(after)}" if after else None,
        stderr_to_stdout=True,
        wckey=None,
        additional_parameters={"requeue": True},
        **resources,
    )
    return executor


@contextmanager
def _submitting(cluster: Cluster) -> Iterator[None]:
    """Keeps out SBATCH_* variables that would beat the config, and those of a job that this runs inside."""
    harmless = ["SLURM_CONF", "SLURM_CONF_SERVER", "SBATCH_QOS", "SBATCH_RESERVATION", "SBATCH_WCKEY"]
    harmless += [] if cluster.account else ["SBATCH_ACCOUNT"]
    harmless += [] if cluster.partition or cluster.merge_partition else ["SBATCH_PARTITION"]
    kept = {name: os.environ[name] for name in harmless if name in os.environ}
    try:
        with submitit.helpers.clean_env():
            os.environ.update(kept)
            yield
    except FailedJobError as error:
        reason = " ".join(str(error).split())
        raise InputError(
            f"Slurm refused a job: {reason}. Check the keys under cluster (the reducer has no GPU, and may need "
            "cluster.merge_partition). Running grid again submits only what is not queued yet."
        ) from error

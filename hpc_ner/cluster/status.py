"""Each task's state, from the run folder and at most one question to Slurm."""

from dataclasses import dataclass
from typing import Literal

from filelock import FileLock, Timeout

from hpc_ner import console
from hpc_ner.cluster.jobs import Job, in_flight, read_jobs
from hpc_ner.report.records import count_recorded
from hpc_ner.run import Plan, Progress, Run, Task

State = Literal["pending", "queued", "running", "done", "failed", "stopped"]


@dataclass(frozen=True, kw_only=True)
class TaskStatus:
    index: int
    name: str
    state: State
    restarts: int
    train_episode: int
    train_episodes: int
    resumed_from: int
    evaluated: int
    planned: int
    """Test episodes, summed over cells."""
    job: str | None
    pid: int | None
    host: str | None
    error: str | None
    log: str | None

    @property
    def trouble(self) -> str:
        cause = self.error or ("It was killed or cancelled." if self.state == "stopped" else f"It is {self.state}.")
        return f"Task {self.index} ({self.name}): {cause}" + (f" Log: {self.log}" if self.log else "")


def read_status(run: Run, plan: Plan) -> list[TaskStatus]:
    recorded = [count_recorded(run, task, plan.config.episodes.test) for task in plan.tasks]
    jobs = read_jobs(run).tasks
    flying = in_flight(run) if jobs and any(done < planned for done, planned in recorded) else {}
    statuses = []
    for index, (task, (done, planned)) in enumerate(zip(plan.tasks, recorded, strict=True)):
        progress, job = run.read_progress(task), jobs.get(task.id)
        state = "done" if done == planned else _unfinished_state(run, task, progress, job, flying)
        logs = [path for path in (run.local_log(task), *([run.root / job.log] if job else [])) if path.exists()]
        statuses.append(
            TaskStatus(
                index=index,
                name=task.name,
                state=state,
                restarts=progress.restarts,
                train_episode=progress.train_episode,
                train_episodes=task.training.settings.max_episodes if task.training else 0,
                resumed_from=progress.resumed_from,
                evaluated=done,
                planned=planned,
                job=job.id if job else None,
                pid=progress.pid if state == "running" else None,
                host=progress.host,
                error=progress.error if state == "failed" else None,
                log=str(max(logs, key=lambda path: path.stat().st_mtime)) if logs else None,
            )
        )
    return statuses


def _unfinished_state(run: Run, task: Task, progress: Progress, job: Job | None, flying: dict[str, str]) -> State:
    if job and job.id in flying:
        return "running" if flying[job.id] in ("RUNNING", "COMPLETING") else "queued"
    if progress.state == "running":
        return "running" if _is_held(run, task) else "stopped"
    if progress.state == "failed":
        return "failed"
    return "stopped" if job and progress.state == "pending" else "pending"


def _is_held(run: Run, task: Task) -> bool:
    try:
        with FileLock(run.task_lock(task), timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # someone else's folder
        return False


def show_status(tasks: list[TaskStatus]) -> None:
    rows = [
        (
            *(task.index, task.name, task.state),
            f"{task.train_episode}/{task.train_episodes}" if task.train_episodes else "",
            *(f"{task.evaluated}/{task.planned}", task.restarts, task.job or ""),
        )
        for task in tasks
    ]
    console.show_table(("task", "name", "state", "trained", "evaluated", "restarts", "job"), rows)
    for task in tasks:
        if task.state in ("failed", "stopped"):
            console.say(task.trouble)

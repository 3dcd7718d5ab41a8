"""Each task's state, from the run folder and at most one question to Slurm."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Literal

from hpc_ner import console
from hpc_ner.cluster.jobs import SETUP_FAILED, Flight, Job, in_flight, last_lines, read_jobs
from hpc_ner.errors import WorkError
from hpc_ner.locks import is_held
from hpc_ner.report.records import count_recorded
from hpc_ner.run import Plan, Progress, Run, Task

State = Literal["pending", "queued", "running", "done", "failed", "cancelled", "stopped"]
_LOG_LINES = 8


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
    waiting_for: str | None
    pid: int | None
    host: str | None
    error: str | None
    log: str | None

    @property
    def trouble(self) -> str:
        cause = self.error or f"It is {self.state}."
        return f"Task {self.index} ({self.name}): {cause}" + (f" Log: {self.log}" if self.log else "")


def read_status(run: Run, plan: Plan) -> list[TaskStatus]:
    jobs = read_jobs(run).tasks
    ask = cache(partial(_ask, run, jobs.values()))
    if any(run.read_progress(task).state != "done" for task in plan.tasks):
        ask()  # first: a job that ends meanwhile has left its word by the time that the files are read
    statuses, tasks_of = [], Counter(job.id for job in jobs.values())
    for index, task in enumerate(plan.tasks):
        done, planned = count_recorded(run, task, plan.config.episodes.test)
        progress, job = run.read_progress(task), jobs.get(task.id)
        flight = ask().get(job.id) if job and done < planned else None
        state, error = ("done", None) if done == planned else _unfinished(run, task, progress, job, flight)
        log = find_log(run, task, progress, job)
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
                job=job.id if job else progress.job,
                waiting_for=_waiting_for(state, flight, tasks_of[job.id] > 1) if flight and job else None,
                pid=progress.pid if state == "running" else None,
                host=progress.host,
                error=error,
                log=str(log) if log else None,
            )
        )
    return statuses


def find_log(run: Run, task: Task, progress: Progress, job: Job | None) -> Path | None:
    """The task's own, unless its latest job never came as far as the task."""
    logs = [run.log(task), *([run.root / job.log] if job else [])]
    return next((log for log in (logs if not job or job.id == progress.job else logs[::-1]) if log.is_file()), None)


def _ask(run: Run, jobs: Iterable[Job]) -> dict[str, Flight]:
    try:
        return in_flight(run)
    except WorkError as error:
        console.complain(str(error))
        return {job.id: Flight("UNKNOWN", "Slurm gives no answer", is_reducer=False) for job in jobs}


def _waiting_for(state: State, flight: Flight, is_packed: bool) -> str | None:
    if not flight.will_work:
        return "stopping"
    if state != "queued":
        return None
    if flight.state == "RUNNING":
        return "an earlier task of its job" if is_packed else "starting"
    return flight.reason.removeprefix("None") or None


def _unfinished(
    run: Run, task: Task, progress: Progress, job: Job | None, flight: Flight | None
) -> tuple[State, str | None]:
    has_started = job is not None and progress.job == job.id
    if progress.state == "running" and is_held(run.task_lock(task)):
        return "running", None
    if progress.state == "failed" and has_started:
        return "failed", progress.error
    if flight:  # its lock may be on another node's side of the file system
        return "running" if has_started and flight.state in ("RUNNING", "COMPLETING") else "queued", None
    if job and (has_started or _is_newer(run, task, job)):
        return _ended_job(run.root / job.log, progress if has_started else None)
    if progress.state == "running":
        return "stopped", progress.error or "It was killed."
    if progress.state == "failed":
        return "failed", progress.error
    return "cancelled" if progress.state == "interrupted" else "pending", None


def _is_newer(run: Run, task: Task, job: Job) -> bool:
    """Whether `job` was submitted after the task's last word."""
    word, submission = run.progress(task), (run.root / job.log).with_name("plan.json")
    return not word.exists() or (submission.exists() and submission.stat().st_mtime > word.stat().st_mtime)


def _ended_job(log: Path, progress: Progress | None) -> tuple[State, str | None]:
    """Slurm writes why into the job's log, so no accounting is needed."""
    if not log.is_file():
        return "cancelled", None
    lines = [line for line in last_lines(log, _LOG_LINES) if line.strip()]
    own = [line for line in lines if not re.match(r"srun:|slurmstepd|submitit |\[", line)]
    if own and own[-1] == lines[-1] and own[-1].endswith(SETUP_FAILED):
        return "failed", f"Its job ended before the task began: {' '.join(own[-2:])}"
    latest_start = "\n".join(lines).rpartition("Starting with JobEnvironment")[2]
    if endings := re.findall(r"CANCELLED AT \S+(?: DUE TO ([A-Z ]*[A-Z]))?", latest_start):
        # A requeued job that is no longer in the queue was cancelled while it waited.
        reason = endings[-1].removeprefix("JOB REQUEUE").lower()
        return ("stopped", f"Slurm ended its job: {reason}.") if reason else ("cancelled", None)
    said = " ".join((own or lines)[-2:]) or "Its log is empty. Is the disk full?"
    if progress:
        return "stopped", progress.error or f"Its job ended with no word from the task: {said}"
    return "failed", f"Its job ended before the task began: {said}"

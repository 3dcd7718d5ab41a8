"""Status and logs, for people."""

import shutil
import sys
import time
from collections import Counter
from pathlib import Path

from hpc_ner import console
from hpc_ner.cluster.jobs import last_lines, read_jobs
from hpc_ner.cluster.status import TaskStatus, find_log, read_status
from hpc_ner.errors import InputError
from hpc_ner.run import Run

WATCH_EVERY_S = 10
LINES_SHOWN = 20


def show_status(run: Run, tasks: list[TaskStatus]) -> None:
    rows = [
        (
            *(task.index, task.name, task.state + (f" ({task.waiting_for})" if task.waiting_for else "")),
            f"{task.train_episode}/{task.train_episodes}" if task.train_episodes else "",
            *(f"{task.evaluated}/{task.planned}", task.restarts, task.job or ""),
        )
        for task in tasks
    ]
    console.show_table(("task", "name", "state", "trained", "evaluated", "restarts", "job"), rows)
    for task in tasks:
        if task.error:
            console.say(task.trouble)
    console.say(", ".join(f"{count} {state}" for state, count in Counter(task.state for task in tasks).items()) + ".")
    if any(task.evaluated for task in tasks) and not _is_under_way(tasks):
        summary, recorded_at = (
            run.report / "summary.csv",
            max(path.stat().st_mtime for path in run.root.glob("records/*")),
        )
        if summary.exists() and summary.stat().st_mtime >= recorded_at:
            console.say(f"The report is in {run.report}.")
        else:
            console.say("The report is not up to date. The reducer may be queued; `merge` writes it now.")


def _is_under_way(tasks: list[TaskStatus]) -> bool:
    return any(task.state in ("queued", "running") for task in tasks)


def watch(run: Run) -> list[TaskStatus]:
    """Until nothing is queued or running."""
    shown = None
    while True:
        if (tasks := read_status(run, run.read_plan())) != shown:
            console.out.clear()
            show_status(run, shown := tasks)
        if not _is_under_way(tasks):
            return tasks
        time.sleep(WATCH_EVERY_S)


def show_log(run: Run, which: str) -> None:
    """All of it: a task's by its index, or the reducer's."""
    jobs, tasks = read_jobs(run), run.read_plan().tasks
    if which == "merge":
        log = run.root / jobs.reducer.log if jobs.reducer else None
    elif which.isdecimal() and int(which) < len(tasks):
        task = tasks[int(which)]
        log = find_log(run, task, run.read_progress(task), jobs.tasks.get(task.id))
    else:
        raise InputError(f"{run.root} has no task '{which}'. Give an index from 0 to {len(tasks) - 1}, or merge.")
    if log is None or not log.is_file():
        console.say("It has not started, so there is no log.")
        return
    with log.open("rb") as file:
        shutil.copyfileobj(file, sys.stdout.buffer)


def show_log_ends(run: Run) -> None:
    """Of the tasks that went wrong; if none did, of those that run; else of all."""
    tasks = [task for task in read_status(run, run.read_plan()) if task.log]
    for task in [own for own in tasks if own.error] or [own for own in tasks if own.state == "running"] or tasks:
        console.say(f"== Task {task.index} ({task.name}), {task.state}: {task.log}")
        console.say("\n".join(last_lines(Path(task.log or ""), LINES_SHOWN)))
    if not tasks:
        console.say("No task has started, so there is no log.")

"""The one entry point of a task, whoever starts it: attempts, until it is done, told to stop, or getting nowhere."""

import logging
import os
import socket
import time
from collections.abc import Callable

from filelock import BaseFileLock, Timeout

from hpc_ner.config import Config
from hpc_ner.engine import signals
from hpc_ner.engine.progress import Reporter, log_to_stderr
from hpc_ner.engine.workers import Trouble, work_in_processes
from hpc_ner.errors import InputError, WorkError
from hpc_ner.locks import lock_at
from hpc_ner.report.records import count_recorded
from hpc_ner.run import Run, Task, checkpoints_in
from hpc_ner.storage import drop_unfinished

log = logging.getLogger(__name__)

MAX_IDLE_STARTS = 5
LOCK_WAIT_S = 600
RETRY_PAUSE_S = 1.0
"""After the first attempt that saved nothing; it grows with each further one."""

Attempt = Callable[[Run, Config, Task], Trouble | None]


def run_task(run: Run, config: Config, task: Task, attempt: Attempt = work_in_processes) -> None:
    """Raises `WorkError` if it fails, and `Interrupted` once a signal has been obeyed."""
    log_to_stderr()
    lock, reporter = lock_at(run.task_lock(task)), Reporter(run, task)
    with signals.noting_signals():
        _wait_for(lock, reporter)
        try:
            _attempt_until_done(run, config, task, attempt, reporter)
            if _may_drop_weights(run, task):
                run.weights(task).unlink(missing_ok=True)
            reporter.update(state="done", error=None)
            log.info("%s is done", task.name)
        except WorkError as error:
            reporter.update(state="failed", error=str(error))
            raise
        finally:
            lock.release()


def current_job() -> str | None:
    """As squeue names it."""
    if "SLURM_ARRAY_JOB_ID" in os.environ:
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ.get("SLURM_JOB_ID")


def saved_work(run: Run, config: Config, task: Task) -> list[int]:
    """How far the work on disk is. It grows with every save."""
    recorded, _ = count_recorded(run, task, config.episodes.test)
    return [recorded, int(run.weights(task).exists()), max(checkpoints_in(run.training(task)), default=0)]


def _may_drop_weights(run: Run, task: Task) -> bool:
    """A later grid than this task's may keep them, or have more to test with them."""
    if task.keeps_weights:
        return False
    try:
        latest = run.read_plan()
    except InputError:  # a later release's, which this copy of the package cannot read
        return False
    for own in latest.tasks:
        if own.id == task.id:
            recorded, planned = count_recorded(run, own, latest.config.episodes.test)
            return recorded == planned and not own.keeps_weights
    return True


def _wait_for(lock: BaseFileLock, reporter: Reporter) -> None:
    """An earlier start may still be saving. One that goes on must not keep this one's GPU idle."""
    try:
        lock.acquire(timeout=LOCK_WAIT_S, poll_interval=0.5, cancel_check=signals.must_stop)
    except Timeout:
        signals.stop_if_told()
        holder = reporter.read()
        raise WorkError(
            f"Process {holder.pid} on {holder.host} still holds this task. If it is dead, remove {lock.lock_file}."
        ) from None


def _attempt_until_done(run: Run, config: Config, task: Task, attempt: Attempt, reporter: Reporter) -> None:
    while True:
        recorded, planned = count_recorded(run, task, config.episodes.test)
        if recorded == planned:
            return
        signals.stop_if_told()
        _note_start(saved_work(run, config, task), reporter)
        for folder in (run.training(task), *map(run.records, task.evaluations)):
            drop_unfinished(folder)
        trouble = attempt(run, config, task)
        if signals.must_stop():
            log.info("Stopped by a signal; a new start takes up the saved work")
            if signals.Interrupted().wants_requeue:
                reporter.update(state="running", error="It met its time limit. Raise cluster.timeout_min.")
            else:
                reporter.update(state="interrupted")
        elif trouble and trouble.is_final:
            raise WorkError(trouble.cause)
        elif trouble:
            log.warning("%s", trouble.cause)
            reporter.update(error=trouble.cause)
            time.sleep(RETRY_PAUSE_S * reporter.read().idle_starts)


def _note_start(saved: list[int], reporter: Reporter) -> None:
    """Counted before the work, so that an ending which leaves no word counts too. A preemption does not."""
    before = reporter.read()
    goes_on = before.state in ("running", "interrupted") and before.saved == saved
    idle_starts = before.idle_starts + (before.state == "running") if goes_on else 0
    if idle_starts >= MAX_IDLE_STARTS:
        raise WorkError(f"{idle_starts} starts in a row saved nothing. The last: {before.error or 'It was killed.'}")
    reporter.update(
        state="running",
        restarts=before.restarts + (before.state not in ("pending", "done")),
        idle_starts=idle_starts,
        saved=saved,
        resumed_from=0,
        error=None,
        job=current_job(),
        host=socket.gethostname(),
        pid=os.getpid(),
    )

"""The one entry point of a task, whoever starts it. It imports torch only once there is work to do."""

import logging
import os
import socket

from filelock import FileLock

from hpc_ner.config import Config
from hpc_ner.engine.progress import Reporter, log_to_stderr
from hpc_ner.errors import InputError, WorkError, first_line
from hpc_ner.report.records import count_recorded
from hpc_ner.run import Run, Task

log = logging.getLogger(__name__)


def run_task(run: Run, config: Config, task: Task) -> None:
    log_to_stderr()
    # A second start of the same task waits here, and then finds nothing left to do.
    with FileLock(run.task_lock(task)):
        before = run.read_progress(task)
        reporter = Reporter(run, task)
        recorded, planned = count_recorded(run, task, config.episodes.test)
        if recorded == planned:
            log.info("%s is already done", task.name)
            reporter.update(state="done", error=None)
            return
        reporter.update(
            state="running",
            restarts=before.restarts + (before.state in ("running", "failed")),
            resumed_from=0,
            error=None,
            host=socket.gethostname(),
            pid=os.getpid(),
        )
        try:
            from hpc_ner.engine.work import do_work

            do_work(run, config, task)
        except Exception as error:
            kind = "" if isinstance(error, InputError | WorkError) else f"{type(error).__name__}: "
            reporter.update(state="failed", error=kind + first_line(error))
            raise
        reporter.update(state="done")
        log.info("%s is done", task.name)

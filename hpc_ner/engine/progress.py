"""A task's word on how far it is: in its log, and for `status` and the progress bars."""

import logging
import os
import sys
import time
from dataclasses import replace
from typing import Any

from hpc_ner.run import Run, Task
from hpc_ner.storage import write_json

TICK_S = 1.0


class Reporter:
    def __init__(self, run: Run, task: Task, *, silent: bool = False) -> None:
        self._run, self._task, self._silent, self._written_at = run, task, silent, 0.0

    def update(self, **changes: Any) -> None:
        if not self._silent:
            write_json(self._run.progress(self._task), replace(self._run.read_progress(self._task), **changes))
            self._written_at = time.monotonic()

    def tick(self, **changes: Any) -> None:
        """Like `update`, but skipped if the last one was a moment ago."""
        if time.monotonic() - self._written_at >= TICK_S:
            self.update(**changes)


def print_to_log(run: Run, task: Task) -> None:
    """From now on all that this process and its children print goes to the task's log."""
    run.logs.mkdir(exist_ok=True)
    with run.log(task).open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
            os.dup2(file.fileno(), stream.fileno())


def log_to_stderr(level: int = logging.INFO) -> None:
    logger = logging.getLogger("hpc_ner")
    logger.setLevel(level)
    if not logger.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        logger.addHandler(handler)
        logger.propagate = False

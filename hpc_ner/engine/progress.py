"""A task's word on how far it is: in its log, and for `status` and the progress bars."""

import logging
import os
import sys
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from hpc_ner.run import Progress, Run, Task
from hpc_ner.storage import write_json

TICK_S = 1.0


class Reporter:
    def __init__(self, run: Run, task: Task, *, silent: bool = False) -> None:
        self._run, self._task, self._silent, self._written_at = run, task, silent, 0.0
        self._unwritten: dict[str, Any] = {}

    def read(self) -> Progress:
        return replace(self._run.read_progress(self._task), **self._unwritten)

    def update(self, **changes: Any) -> None:
        """A full disk must not end the work here, so what cannot be written waits for the next update."""
        self._unwritten |= changes
        self._written_at = time.monotonic()
        if not self._silent:
            with suppress(OSError):
                write_json(self._run.progress(self._task), self.read())
                self._unwritten.clear()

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

"""One attempt at a task: a process for each rank, watched by the one that holds the task's lock."""

import logging
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from ctypes import c_uint64
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from hpc_ner.config import Config
from hpc_ner.engine import signals
from hpc_ner.engine.progress import log_to_stderr
from hpc_ner.errors import InputError, WorkError, first_line
from hpc_ner.run import Run, Task

log = logging.getLogger(__name__)

STALL_S = 3600
POLL_S = 0.1


@dataclass(frozen=True)
class Trouble:
    cause: str
    is_final: bool = False
    """Whether another attempt would only meet it again."""


def work_here(run: Run, config: Config, task: Task, rank: int = 0, meeting_file: str | None = None) -> Trouble | None:
    try:
        from hpc_ner.engine.work import do_work

        do_work(run, config, task, rank, meeting_file)
    except signals.Interrupted:
        return None
    except (InputError, WorkError, FloatingPointError) as error:
        return Trouble(first_line(error), is_final=True)
    except Exception as error:
        log.exception("Rank %d failed", rank)
        return Trouble(f"{type(error).__name__}: {first_line(error)}")
    return None


def work_in_processes(run: Run, config: Config, task: Task) -> Trouble | None:
    context, pulse = multiprocessing.get_context("spawn"), signals.new_pulse()
    troubles, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder:
        meeting_file = str(Path(folder, "meeting")) if config.cluster.gpus_per_task > 1 else None
        workers: list[BaseProcess] = [
            context.Process(target=_work, args=(run, config, task, rank, meeting_file, pulse, sender))
            for rank in range(max(1, config.cluster.gpus_per_task))
        ]
        for worker in workers:
            worker.start()
        try:
            return _watch(workers, pulse, troubles)
        finally:
            for worker in workers:
                worker.kill()
                worker.join()


def _watch(workers: list[BaseProcess], pulse: c_uint64, troubles: Connection) -> Trouble | None:
    """Until all have ended well, or one has not."""
    beats, heard_at = pulse.value, time.monotonic()
    while True:
        codes = [worker.exitcode for worker in workers]
        if all(code == 0 for code in codes):
            return None
        # A death comes first: the other ranks' errors only follow from it.
        if killed := next((code for code in codes if code and code < 0), None):
            hint = " If memory ran out, raise cluster.mem_gb." if killed == -signal.SIGKILL else ""
            return Trouble(f"Its process was ended by signal {-killed} ({signal.strsignal(-killed)}).{hint}")
        if failed := next(filter(None, codes), None):
            return troubles.recv() if troubles.poll() else Trouble(f"Its process exited with status {failed}.")
        if pulse.value != beats:
            beats, heard_at = pulse.value, time.monotonic()
        elif time.monotonic() - heard_at > STALL_S:
            return Trouble(f"It gave no sign of life for {STALL_S / 60:g} minutes.")
        running = [worker for worker, code in zip(workers, codes, strict=True) if code is None]
        for worker in running if signals.must_stop() else ():
            worker.terminate()
        wait([worker.sentinel for worker in running], POLL_S)


def _work(
    run: Run, config: Config, task: Task, rank: int, meeting_file: str | None, pulse: c_uint64, troubles: Connection
) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes Ctrl-C on as SIGTERM
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then takes huge pages, which are far cheaper to map
    os.environ["USE_HUB_KERNELS"] = "0"  # RWKV and some others fetch theirs whatever from_pretrained is told
    signals.beat_into(pulse)
    log_to_stderr(logging.WARNING if rank else logging.INFO)
    if trouble := work_here(run, config, task, rank, meeting_file):
        troubles.send(trouble)
    # All is on disk. Taking torch apart costs a second, and NCCL can hang in it.
    os._exit(1 if trouble else 0)


def _exit_with_parent() -> None:
    """The parent holds the task's lock, so no rank may write after it has died."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)

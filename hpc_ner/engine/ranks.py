"""The processes of one task, one a GPU. With a single rank, every exchange here is free."""

import logging
import multiprocessing
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import distributed
from torch.multiprocessing.spawn import ProcessExitedException, ProcessRaisedException, spawn

from hpc_ner.errors import WorkError

T = TypeVar("T")

_LONGEST_WAIT = timedelta(hours=12)  # a rank with no episodes waits out the others' validation


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1
    meeting_file: str | None = None

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def takes(self, number: int) -> bool:
        return number % self.count == self.rank

    def connect(self, device: torch.device) -> None:
        """Through memory or a file, never a fixed port, so tasks on one node cannot clash."""
        if distributed.is_initialized():
            return
        for library in ("GLOO", "NCCL"):
            os.environ.setdefault(f"{library}_SOCKET_IFNAME", "lo")  # all ranks are on one node
        stores: Any = distributed
        store = stores.FileStore(self.meeting_file, self.count) if self.meeting_file else stores.HashStore()
        backend = "nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, None, _LONGEST_WAIT, self.count, self.rank, store)

    def gather(self, value: T) -> list[T]:
        """Every rank's value, once all have come this far."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values


def run_on_ranks(count: int, work: Callable[[Ranks], None]) -> None:
    """If one rank fails, the others are ended and its error is raised."""
    # Not every site confines a job to the cores that it asked for.
    cores = min(torch.get_num_threads(), int(os.environ.get("SLURM_CPUS_PER_TASK", sys.maxsize)))
    threads = max(1, cores // count)
    if count == 1:
        torch.set_num_threads(threads)
        work(Ranks())
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            spawn(_rank_main, (count, str(Path(folder, "meeting")), threads, work), count)
        except (ProcessRaisedException, ProcessExitedException) as error:
            logging.getLogger(__name__).error("%s", error)
            raise WorkError(str(error).strip().splitlines()[-1].removeprefix("hpc_ner.errors.WorkError: ")) from None


def _rank_main(rank: int, count: int, meeting_file: str, threads: int, work: Callable[[Ranks], None]) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    torch.set_num_threads(threads)
    work(Ranks(rank, count, meeting_file))
    if distributed.is_initialized():
        distributed.destroy_process_group()


def _exit_with_parent() -> None:
    """The parent holds the task's lock, so no rank may write after it has died."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)

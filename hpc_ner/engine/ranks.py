"""The processes of one task, one a GPU. With a single rank, every exchange here is free."""

import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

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

    def gather[T](self, value: T) -> list[T]:
        """Every rank's value, once all have come this far."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

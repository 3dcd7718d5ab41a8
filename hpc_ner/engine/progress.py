"""A task's word on how far it is, for `status` and the progress bars."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpc_ner.run import Progress
from hpc_ner.storage import write_json

TICK_S = 1.0


class Reporter:
    def __init__(self, path: Path, progress: Progress) -> None:
        self._path, self.progress, self._written_at = path, progress, 0.0

    def update(self, **changes: Any) -> None:
        self.progress = replace(self.progress, **changes)
        write_json(self._path, self.progress)
        self._written_at = time.monotonic()

    def tick(self, **changes: Any) -> None:
        """Like `update`, but skipped if the last one was a moment ago."""
        if time.monotonic() - self._written_at >= TICK_S:
            self.update(**changes)

"""How large micro-batches may be. They shrink whenever the GPU runs out of memory, which changes no formula."""

import gc
import logging
import re
from collections.abc import Callable

import torch

from hpc_ner.errors import WorkError, first_line

MAX_HALVINGS = 6
_halvings = 0


def fit(size: int) -> int:
    return max(1, size >> _halvings)


def within_memory[T](work: Callable[[], T]) -> T:
    """`work` must be safe to repeat, and size its batches with `fit`."""
    global _halvings
    while True:
        try:
            return work()
        except RuntimeError as error:
            # cuBLAS and the driver do not raise torch's own error.
            if not isinstance(error, torch.OutOfMemoryError) and not re.search(
                "ALLOC_FAILED|out of memory", str(error)
            ):
                raise
            if _halvings == MAX_HALVINGS:
                advice = "Use a GPU with more memory, or a smaller model."
                raise WorkError(f"Even the smallest micro-batches do not fit. {advice} {first_line(error)}") from None
        # Only now has the traceback let go of the tensors.
        gc.collect()
        torch.cuda.empty_cache()
        _halvings += 1
        logging.getLogger(__name__).warning("Out of memory: trying micro-batches of 1/%d the size", 1 << _halvings)

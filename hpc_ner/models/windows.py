"""Sentences to model inputs. A long one becomes overlapping windows, so no word is ever cut off."""

from collections.abc import Sequence

import numpy as np

from hpc_ner.data.ragged import Ints
from hpc_ner.run import Model


def cut_windows(sentences: Sequence[Ints], model: Model) -> tuple[list[Ints], Ints]:
    """The inputs, and for each piece of the sentences its best position among the inputs laid end to end."""
    prefix, suffix = np.array(model.prefix, dtype=np.int64), np.array(model.suffix, dtype=np.int64)
    inputs: list[Ints] = []
    positions, offset = [], len(prefix)
    for pieces in sentences:
        last = max(0, len(pieces) - model.window)
        starts = [*range(0, last, max(1, model.window // 2)), last]
        owned = 0
        for start, following in zip(starts, [*starts[1:], None], strict=True):
            # A piece belongs to the window whose centre is nearest.
            end = len(pieces) if following is None else (start + following + model.window) // 2
            positions.append(np.arange(owned, end) + (offset - start))
            inputs.append(np.concatenate([prefix, pieces[start : start + model.window], suffix]))
            owned, offset = end, offset + len(inputs[-1])
    return inputs, np.concatenate(positions)

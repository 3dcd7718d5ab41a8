"""From the states of pieces to the vectors that methods read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hpc_ner.data.ragged import Ints, starts_of
from hpc_ner.data.store import Spelt


@dataclass(frozen=True)
class View:
    """What a method reads of a word: its first piece, their mean or each of them, at these shares of the depth."""

    depths: tuple[float, ...]
    pooling: Literal["first", "mean", "pieces"]

    def rows_of(self, sentence: Spelt) -> int:
        return len(sentence.pieces if self.pooling == "pieces" else sentence.word_lengths)


def pool_words(
    states: Mapping[float, Tensor], rows: Ints, sentences: Sequence[Spelt], views: Collection[View]
) -> dict[View, Tensor]:
    """`rows` gives each piece's row in every depth's `states`."""
    device = next(iter(states.values())).device
    word_starts = starts_of(np.concatenate([sentence.word_lengths for sentence in sentences]))
    pieces, firsts, starts = (torch.as_tensor(x, device=device) for x in (rows, rows[word_starts], word_starts))

    def pool(layer: Tensor, view: View) -> Tensor:
        if view.pooling == "mean":
            return functional.embedding_bag(pieces, layer.float(), starts, mode="mean")
        return layer.index_select(0, firsts if view.pooling == "first" else pieces).float()

    return {view: torch.cat([pool(states[depth], view) for depth in view.depths], dim=1) for view in views}

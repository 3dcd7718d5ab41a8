"""Train only the embedding rows that the episodes use.

A row that never has a gradient changes under AdamW by weight decay alone, which can be applied once at the end.
The result is AdamW's, without sweeping and saving 250,000 rows of which a tenth are in use.
"""

import numpy as np
import torch
from torch import nn

from hpc_ner.data.ragged import Ints


class NarrowedEmbedding:
    def __init__(self, embedding: nn.Embedding, pieces: Ints) -> None:
        self._embedding, self._whole, self._padding = embedding, embedding.weight.detach().cpu(), embedding.padding_idx
        rows = np.union1d(pieces, [self._padding or 0])
        self._rows = torch.as_tensor(rows)
        lookup = torch.full((len(self._whole),), len(rows)).index_copy(0, self._rows, torch.arange(len(rows)))
        lookup = lookup.to(embedding.weight.device)
        embedding.weight = nn.Parameter(self._whole[self._rows].to(lookup.device))
        embedding.padding_idx = None if self._padding is None else int(lookup[self._padding])
        self._hook = embedding.register_forward_pre_hook(lambda _, inputs: (lookup[inputs[0]],))

    def widen(self, decay: float) -> None:
        """Put the whole table back, its unused rows scaled by `decay`."""
        self._hook.remove()
        whole = (self._whole * decay).index_copy_(0, self._rows, self._embedding.weight.detach().cpu())
        self._embedding.weight, self._embedding.padding_idx = nn.Parameter(whole), self._padding

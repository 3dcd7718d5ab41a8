"""CANINE, which reads characters and runs its deep layers on groups of four."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from hpc_ner.data.ragged import Ints, lengths_of
from hpc_ner.models.batching import Batch, padded_batches
from hpc_ner.models.encoder import Encoder
from hpc_ner.models.memory import fit

PADDING = 16
"""Its convolutions read past the end of the text: with less padding, outputs move with the amount."""
_BATCH_CHARACTERS = {"cpu": 4096, "cuda": 65_536}


class Canine(Encoder):
    @property
    def word_embedding(self) -> None:
        return None

    def _batches(self, inputs: list[Ints]) -> Iterator[Batch]:
        widths = (lengths_of(inputs) + 2 * PADDING - 1) // PADDING * PADDING
        return padded_batches(
            inputs, widths, self.network.config, fit(_BATCH_CHARACTERS[self.device.type]), self.device
        )

    def _layer(self, output: Any, depth: float) -> Tensor:
        if depth == 1:
            return super()._layer(output, depth)
        # Two character-level states stand before the deep stack's, and two after. Its first row is [CLS].
        deep = output.hidden_states[2:-2]
        groups: Tensor = deep[round(depth * (len(deep) - 1))]
        characters = torch.arange(output.last_hidden_state.shape[1], device=groups.device)
        return groups[:, (1 + characters // self.network.config.downsampling_rate).clamp(max=groups.shape[1] - 1)]

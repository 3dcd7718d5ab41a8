"""T5-family models, with entity markers beside their vocabulary.

Markers are given with each call as [markers, input width + output width], and marker m is the piece
`vocabulary + m`. The model's own tables are never resized, which would shrink mT5's or tie its output layer.
"""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForSeq2SeqLM, DynamicCache, EncoderDecoderCache

from hpc_ner.data.ragged import Ints
from hpc_ner.models.encoder import Encoder
from hpc_ner.run import Model


class Seq2SeqModel(Encoder):
    """Called like any encoder, it gives its encoder's word vectors."""

    LOADER = AutoModelForSeq2SeqLM
    KEEPS_FP32 = True  # a step of 5e-5 vanishes in bf16 weights

    def __init__(self, folder: Path, model: Model) -> None:
        super().__init__(folder, model)
        # Taken out, so that logits are computed only where they are read.
        self.output_layer: nn.Linear = self.network.lm_head
        self.network.lm_head = nn.Identity()
        self.vocabulary = self.output_layer.out_features
        self.start_piece: int = self.network.config.pad_token_id
        self.end_piece: int = model.suffix[-1]
        tables = (self.network.shared.weight.detach(), self.output_layer.weight.detach())
        self._table_mean = torch.cat([table.mean(dim=0) for table in tables])
        self._table_deviation = torch.cat([table.std(dim=0) for table in tables])
        has_new_name = "cache" in inspect.signature(self.network.forward).parameters
        self._cache_argument = "cache" if has_new_name else "past_key_values"

    @property
    def word_embedding(self) -> None:
        return None

    def _encode(self, **arguments: Any) -> Any:
        return self.network.encoder(**arguments)

    def fresh_markers(self, count: int, generator: torch.Generator) -> Tensor:
        """Drawn like the model's own rows, whose scale is far from Xavier's."""
        noise = torch.randn(count, self.width, generator=generator).repeat(1, 2)
        return (self._table_mean + noise * self._table_deviation).to(self.device)

    def pad(self, rows: Sequence[Ints], value: int) -> Tensor:
        return pad_sequence([torch.as_tensor(row) for row in rows], True, value).to(self.device)

    def read(self, inputs: Sequence[Ints]) -> tuple[Tensor, Tensor]:
        """The encoder's states [inputs, pieces, width], and their mask."""
        ids = self.pad(inputs, -1)
        with self.arithmetic():
            return self._encode(input_ids=ids.clamp(min=0), attention_mask=ids >= 0).last_hidden_state, ids >= 0

    def write(self, pieces: Tensor, memory: Tensor, mask: Tensor, markers: Tensor, cache: Any = None) -> Tensor:
        """The decoder's states after each of `pieces`, ready for `logits`."""
        ordinary = self.network.decoder.embed_tokens(pieces.clamp(max=self.vocabulary - 1))
        marked = functional.embedding((pieces - self.vocabulary).clamp(min=0), markers[:, : self.width])
        with self.arithmetic():
            states: Tensor = self.network(
                encoder_outputs=(memory,),
                attention_mask=mask,
                decoder_inputs_embeds=torch.where(pieces[..., None] < self.vocabulary, ordinary, marked),
                use_cache=cache is not None,
                **{self._cache_argument: cache},
            ).logits
        return states

    def logits(self, states: Tensor, markers: Tensor) -> Tensor:
        with self.arithmetic():
            return torch.cat([self.output_layer(states), states @ markers[:, self.width :].T], dim=-1).float()

    def loss(self, inputs: Sequence[Ints], targets: Sequence[Ints], markers: Tensor) -> Tensor:
        """Teacher-forced cross-entropy, summed over the pieces of `targets`."""
        wanted = self.pad(targets, -1)
        given = functional.pad(wanted[:, :-1].clamp(min=0), (1, 0), value=self.start_piece)
        states = self.write(given, *self.read(inputs), markers)
        return functional.cross_entropy(self.logits(states[wanted >= 0], markers), wanted[wanted >= 0], reduction="sum")

    @staticmethod
    def new_cache() -> Any:
        return EncoderDecoderCache(DynamicCache(), DynamicCache())

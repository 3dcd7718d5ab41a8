"""T5-family models, with entity markers beside their vocabulary.

Markers are given with each call as [markers, input width + output width], and marker m is the piece
`vocabulary + m`. The model's own tables are never resized, which would shrink mT5's or tie its output layer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForSeq2SeqLM

from hpc_ner.data.ragged import Ints, lengths_of
from hpc_ner.models.attention import Layout
from hpc_ner.models.encoder import Encoder
from hpc_ner.models.t5_stack import BeamWriter, own_attention, run_stack, source_attention
from hpc_ner.run import Model

_RECTANGLE_INPUTS = {"cpu": 4, "cuda": 1 << 30}
"""A CPU pays for attention's padding in full; a GPU prefers one call to many."""


@dataclass(frozen=True)
class Dictation:
    """Inputs and the texts to write for them, end to end and ready for teacher forcing."""

    read: Tensor
    given: Tensor
    """Both as rows of the embeddings that `loss` is handed."""
    wanted: Tensor
    read_layout: Layout
    layout: Layout


class Seq2SeqModel(Encoder):
    """Called like any encoder, it gives its encoder's word vectors."""

    LOADER = AutoModelForSeq2SeqLM
    KEEPS_FP32 = True  # a step of 5e-5 vanishes in bf16 weights

    def __init__(self, folder: Path, model: Model) -> None:
        super().__init__(folder, model)
        config = self.network.config
        self._output_scale = self.width**-0.5 if config.model_type != "mt5" and config.scale_decoder_outputs else 1.0
        for block in (
            (*self.network.encoder.block, *self.network.decoder.block) if config.dense_act_fn == "gelu_new" else ()
        ):
            block.layer[-1].DenseReluDense.act = nn.GELU("tanh")  # the same function in one step, not eight
        self.vocabulary = self.output_layer.out_features
        self.start_piece: int = self.network.config.pad_token_id
        self.end_piece: int = model.suffix[-1]
        tables = (self.network.shared.weight.detach(), self.output_layer.weight.detach())
        self._table_mean = torch.cat([table.mean(dim=0) for table in tables])
        self._table_deviation = torch.cat([table.std(dim=0) for table in tables])

    @property
    def output_layer(self) -> nn.Linear:
        layer: nn.Linear = self.network.lm_head
        return layer

    @property
    def input_table(self) -> Tensor:
        table: Tensor = self.network.shared.weight
        return table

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

    def _read(self, embedded: Tensor, layout: Layout) -> Tensor:
        return run_stack(self.network.encoder, embedded, own_attention(layout, causal=False))

    def start_writing(self, inputs: Sequence[Ints], beams: int, longest: int) -> BeamWriter:
        layout, pieces = Layout([lengths_of(inputs)], self.device), np.concatenate(inputs)
        with self.arithmetic():
            source = self._read(self.input_table[torch.as_tensor(pieces, device=self.device)], layout)
            return BeamWriter(self.network.decoder, source, layout, beams, longest)

    def write(self, writer: BeamWriter, pieces: Tensor, markers: Tensor) -> Tensor:
        """The decoder's state after each beam's newest piece, ready for `logits`."""
        ordinary = self.input_table[pieces.clamp(max=self.vocabulary - 1)]
        marked = markers[(pieces - self.vocabulary).clamp(min=0), : self.width]
        with self.arithmetic():
            return writer.write(ordinary.where(pieces[:, None] < self.vocabulary, marked)) * self._output_scale

    def logits(self, states: Tensor, markers: Tensor) -> Tensor:
        with self.arithmetic():
            return torch.cat([self.output_layer(states), states @ markers[:, self.width :].T], dim=-1).float()

    def dictation(self, inputs: Sequence[Ints], targets: Sequence[Ints], used: Ints) -> Dictation:
        """`used` lists, in order, the ordinary pieces whose embeddings `loss` will be handed."""

        def rows(pieces: Ints) -> Tensor:
            found = np.where(
                pieces < self.vocabulary, np.searchsorted(used, pieces), pieces - self.vocabulary + len(used)
            )
            return torch.as_tensor(found, device=self.device)

        def layout(texts: Sequence[Ints]) -> Layout:
            rectangles = -(-len(texts) // _RECTANGLE_INPUTS[self.device.type])
            return Layout(np.array_split(lengths_of(texts), rectangles), self.device)

        given = np.concatenate([np.append(self.start_piece, target[:-1]) for target in targets])
        wanted = torch.as_tensor(np.concatenate(targets), device=self.device)
        return Dictation(rows(np.concatenate(inputs)), rows(given), wanted, layout(inputs), layout(targets))

    def loss(self, dictation: Dictation, embeddings: Tensor, markers: Tensor) -> Tensor:
        """Teacher-forced cross-entropy, summed over the wanted pieces."""
        table, layout = torch.cat([embeddings, markers[:, : self.width]]), dictation.layout
        with self.arithmetic():
            source = self._read(functional.embedding(dictation.read, table), dictation.read_layout)
            attention = own_attention(layout, causal=True), source_attention(layout, source, dictation.read_layout)
            states = run_stack(self.network.decoder, functional.embedding(dictation.given, table), *attention)
        logits = self.logits(states * self._output_scale, markers)
        return functional.cross_entropy(logits, dictation.wanted, reduction="sum")

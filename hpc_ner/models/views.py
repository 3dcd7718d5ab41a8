"""From the states of pieces to the vectors that methods read."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hpc_ner.data.ragged import Ints, starts_of
from hpc_ner.data.store import Spelt

# Only where a layer's attention reads the states as they are: T5 and its like normalise them first.
_VALUE_MAP = re.compile(r"(encoder|transformer)\.layer\.\d+\.attention\.(self\.value|v_lin|self\.value_proj)")
_PROJECTED_ROWS = {"cpu": 256, "cuda": 16_384}


@dataclass(frozen=True)
class ValueProjection:
    linear: nn.Linear
    rows: slice
    """Of the weight, where queries, keys and values share one."""
    norm: nn.Module | None = None
    """What the layer applies before its attention. Biases are left out, as methods centre the vectors."""


@dataclass(frozen=True)
class View:
    """What a method reads of a word: its first piece, their mean or each of them, at these shares of the depth."""

    depths: tuple[float, ...]
    pooling: Literal["first", "mean", "pieces"]
    projections: tuple[ValueProjection | None, ...] = ()
    """For the first depths: a map that the vectors then pass through."""

    def rows_of(self, sentence: Spelt) -> int:
        return len(sentence.pieces if self.pooling == "pieces" else sentence.word_lengths)


def value_maps(network: Any, depths: Sequence[float]) -> tuple[ValueProjection | None, ...]:
    """The value projection of the layer after each depth, where there is one: what attention passes on of a word."""
    if network.config.model_type == "modernbert":
        values = slice(2 * network.config.hidden_size, None)
        maps = [ValueProjection(layer.attn.Wqkv, values, layer.attn_norm) for layer in network.layers]
    else:
        modules = (module for name, module in network.named_modules() if _VALUE_MAP.fullmatch(name))
        maps = [ValueProjection(module, slice(None)) for module in modules if isinstance(module, nn.Linear)]
    return tuple([*maps, None][round(depth * len(maps))] for depth in depths)


def _project(vectors: Tensor, projection: ValueProjection | None) -> Tensor:
    """In batches of one size, so that a word is rounded alike whichever others come with it."""
    if projection is None:
        return vectors
    if isinstance(norm := projection.norm, nn.LayerNorm):
        vectors = functional.layer_norm(vectors, norm.normalized_shape, norm.weight.float(), eps=norm.eps)
    size, weight = _PROJECTED_ROWS[vectors.device.type], projection.linear.weight[projection.rows].float()
    batches = functional.pad(vectors, (0, 0, 0, -len(vectors) % size)).split(size)
    return torch.cat([batch @ weight.T for batch in batches])[: len(vectors)]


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

    def read(view: View) -> Tensor:
        layers = (pool(states[depth], view) for depth in view.depths)
        return torch.cat([_project(*pair) for pair in zip_longest(layers, view.projections)], dim=1)

    return {view: read(view) for view in views}

"""A T5's layers, run on pieces that lie end to end. The weights and their modules are those of transformers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from hpc_ner.models.attention import Layout, attend

Attend = Callable[[Any, Tensor], Tensor]
"""An attention module and [pieces, width], to what the pieces have read: [pieces, heads, head width]."""


def run_stack(stack: Any, states: Tensor, attend_own: Attend, attend_source: Attend | None = None) -> Tensor:
    states = stack.dropout(states)
    for own, *source, feed in (block.layer for block in stack.block):
        steps = [(own, own.SelfAttention, attend_own)]
        steps += [(part, part.EncDecAttention, attend_source) for part in source if attend_source]
        for part, attention, read in steps:
            states = states + part.dropout(attention.o(read(attention, _normed(part.layer_norm, states)).flatten(1)))
        states = states + feed.dropout(feed.DenseReluDense(_normed(feed.layer_norm, states)))
    last: Tensor = stack.dropout(_normed(stack.final_layer_norm, states))
    return last


def _normed(norm: Any, states: Tensor) -> Tensor:
    return functional.rms_norm(states, norm.weight.shape, norm.weight, norm.variance_epsilon)


def _heads(attention: Any, projection: Any, states: Tensor) -> Tensor:
    heads: Tensor = projection(states).unflatten(-1, (attention.n_heads, -1))
    return heads


def _attend_packed(
    attention: Any, states: Tensor, layout: Layout, read: Tensor, read_layout: Layout, masks: list[Any]
) -> Tensor:
    queries = layout.spread(_heads(attention, attention.q, states))
    keys, values = (read_layout.spread(_heads(attention, own, read)) for own in (attention.k, attention.v))
    one = partial(attend, rate=attention.dropout * attention.training, scale=1.0)
    return layout.collect(map(one, queries, keys, values, masks))


def own_attention(layout: Layout, *, causal: bool) -> Attend:
    biases: list[Tensor] = []

    def masked(bias: Tensor) -> Iterator[Tensor]:
        for (_, length), mask in zip(layout.shapes, layout.masks, strict=True):
            visible = torch.ones(length, length, dtype=torch.bool, device=bias.device).tril() if causal else mask
            own = bias[..., :length, :length]
            yield (own if visible is None else own.where(visible, -torch.inf)).contiguous()

    def read(attention: Any, states: Tensor) -> Tensor:
        if attention.has_relative_attention_bias:  # in umT5 every layer; else the first one for all
            longest = max(length for _, length in layout.shapes)
            biases[:] = masked(attention.compute_bias(longest, longest))
        return _attend_packed(attention, states, layout, states, layout, biases)

    return read


def source_attention(layout: Layout, source: Tensor, source_layout: Layout) -> Attend:
    return lambda attention, states: _attend_packed(
        attention, states, layout, source, source_layout, source_layout.masks
    )


class BeamWriter:
    """The decoder, a piece at a time.

    The beams of a passage share one copy of its source's keys and values. Their own are never reordered: all lie
    side by side, and a mask shows each beam its ancestors.
    """

    def __init__(self, decoder: Any, source: Tensor, layout: Layout, beams: int, longest: int) -> None:
        self._decoder, self._beams, self._longest = decoder, beams, longest
        self._source = {
            attention: [
                layout.spread(_heads(attention, own, source))[0].contiguous() for own in (attention.k, attention.v)
            ]
            for attention in (block.layer[1].EncDecAttention for block in decoder.block)
        }
        (self._source_mask,), ((self._passages, _),) = layout.masks, layout.shapes
        self._past: dict[Any, Tensor] = {}  # [keys and values, passages, heads, steps x beams, head width]
        self._biases: dict[Any, Tensor] = {}  # [heads, distance back, counted from the end]
        self._itself = torch.eye(beams, dtype=torch.bool, device=source.device)
        self._visible = self._itself.expand(self._passages, -1, -1)
        self._mask: Tensor | None = None

    def write(self, embedded: Tensor) -> Tensor:
        """[passages x beams, width]: the newest piece of each beam in, the state after it out."""
        return run_stack(self._decoder, embedded, self._attend_own, self._attend_source)

    def advance(self, going_on: Tensor, parents: Tensor) -> None:
        """Only the passages `going_on` stay, and their beams extend `parents`, numbered among all beams."""
        self._visible = self._visible.flatten(0, 1)[parents].unflatten(0, (len(going_on), self._beams))
        self._visible = torch.cat([self._visible, self._itself.expand(len(going_on), -1, -1)], dim=2)
        if len(going_on) < self._passages:
            self._passages, used = len(going_on), self._visible.shape[2] - self._beams
            self._source = {attention: [own[going_on] for own in pair] for attention, pair in self._source.items()}
            self._source_mask = None if self._source_mask is None else self._source_mask[going_on]
            for past in self._past.values():
                past[:, : self._passages, :, :used] = past[:, going_on, :, :used]

    def _by_passage(self, attention: Any, projection: Any, states: Tensor) -> Tensor:
        heads = _heads(attention, projection, states)
        return heads.view(-1, self._beams, *heads.shape[1:]).transpose(1, 2)

    def _read(self, attention: Any, states: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
        queries = self._by_passage(attention, attention.q, states)
        return attend(queries, keys, values, mask, rate=0, scale=1.0).transpose(1, 2).flatten(0, 1)

    def _attend_source(self, attention: Any, states: Tensor) -> Tensor:
        keys, values = self._source[attention]
        return self._read(attention, states, keys, values, self._source_mask)

    def _attend_own(self, attention: Any, states: Tensor) -> Tensor:
        new = torch.stack([self._by_passage(attention, own, states) for own in (attention.k, attention.v)])
        if attention not in self._past:
            self._past[attention] = new.new_empty(*new.shape[:3], self._longest * self._beams, new.shape[4])
        if attention.has_relative_attention_bias:
            if attention not in self._biases:
                last = attention.compute_bias(self._longest, self._longest)[0, :, -1]
                self._biases[attention] = last.repeat_interleave(self._beams, dim=1).to(new.dtype)
            bias = self._biases[attention][:, None, -self._visible.shape[2] :]
            self._mask = bias.where(self._visible[:, None], -torch.inf)
        past = self._past[attention][:, : self._passages, :, : self._visible.shape[2]]
        past[..., -self._beams :, :] = new
        return self._read(attention, states, past[0], past[1], self._mask)

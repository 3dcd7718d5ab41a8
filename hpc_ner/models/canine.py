"""CANINE, which reads characters and runs its deep layers on groups of four.

Its layers are run here on inputs that lie end to end. The weights and their modules are those of transformers.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hpc_ner.data.ragged import Ints, lengths_of, ranges, starts_of
from hpc_ner.models.attention import Layout, attend
from hpc_ner.models.batching import Batch, fill_rows, packed_layout
from hpc_ner.models.encoder import Encoder

PADDING = 16
"""Its convolutions read past the end of the text. Outputs are those under this much padding."""


class Canine(Encoder):
    BATCH_PIECES: ClassVar = {"cpu": 4096, "cuda": 65_536}

    @property
    def word_embedding(self) -> None:
        return None

    @property
    def ignores_neighbours(self) -> bool:
        return True

    def _widths(self, lengths: Ints) -> Ints:
        """With only the padding that can reach the text."""
        config = self.network.config
        last_read = lengths - 1 + config.upsampling_kernel_size // 2
        # A stretch of local attention that holds no text averages all its padding.
        in_empty_stretch = last_read - last_read % config.local_transformer_stride >= lengths
        least = (last_read // config.downsampling_rate + 2) * config.downsampling_rate
        return np.asarray(np.where(in_empty_stretch, _fully_padded(lengths), least))

    def _batches(self, inputs: list[Ints]) -> Iterator[Batch]:
        lengths = lengths_of(inputs)
        widths, size = self._widths(lengths), int(max(self._batch_size, _fully_padded(self._longest_input)))
        for members in fill_rows(widths, size):
            starts, total = starts_of(widths[members]), size if self._has_fixed_size else widths[members].sum()
            ids = np.full(total, self.network.config.pad_token_id)
            ids[ranges(starts, lengths[members])] = np.concatenate([inputs[member] for member in members])
            arguments = {"input_ids": self._tensor(ids)[None], "lengths": lengths[members], "widths": widths[members]}
            yield Batch(arguments, members, starts)

    def _states(self, depths: set[float], **arguments: Any) -> dict[float, Tensor]:
        ids, lengths, widths = arguments["input_ids"], arguments["lengths"], arguments["widths"]
        network, rate, spare = self.network, self.network.config.downsampling_rate, ids.numel() - int(widths.sum())
        positions = self._tensor(np.pad(ranges(np.zeros_like(widths), widths), (0, spare)))
        embedded = network.char_embeddings(input_ids=ids, position_ids=positions[None])[0]
        characters = self._read_locally(embedded, lengths, widths, spare)

        deep, layers = [self._group(characters, positions[::rate] == 0)], network.encoder.layer
        layout = packed_layout(widths // rate, spare // rate, self.device, keys=-(-lengths // rate))
        for layer in layers[: round(max(depths) * len(layers))]:
            deep.append(_run_layer(layer, deep[-1], layout))
        # An input's first group is [CLS].
        group_of = (1 + torch.arange(ids.numel(), device=self.device) // rate).clamp(max=len(deep[0]) - 1)
        states = {depth: deep[round(depth * len(layers))].index_select(0, group_of) for depth in depths - {1}}
        if 1 in depths:
            joined = self._join(characters, deep[-1], group_of, (positions == 0).roll(-1))
            layout = packed_layout(widths, spare, self.device, keys=lengths)
            states[1] = _run_layer(network.final_char_encoder.layer[0], joined, layout)
        return states

    def _read_locally(self, embedded: Tensor, lengths: Ints, widths: Ints, spare: int) -> Tensor:
        """The first layer, whose attention keeps within stretches of an input."""
        stride = self.network.config.local_transformer_stride
        counts = -(-widths // stride)
        before = stride * ranges(np.zeros_like(counts), counts)
        sizes, keys = ((np.repeat(own, counts) - before).clip(0, stride) for own in (widths, lengths))
        layout = packed_layout(sizes, spare, self.device, keys=np.where(keys, keys, sizes))
        has_text = self._tensor(np.pad(np.repeat(keys > 0, sizes), (0, spare)))
        return _run_layer(self.network.initial_char_encoder.layer[0], embedded, layout, has_text)

    def _group(self, characters: Tensor, opens: Tensor) -> Tensor:
        """A row for each input's first character, then one for each of its groups but the last."""
        module, groups = self.network.chars_to_molecules, characters.unflatten(0, (len(opens), -1))
        merged = module.activation(
            functional.linear(groups.mT.flatten(1), module.conv.weight.flatten(1), module.conv.bias)
        )
        normed: Tensor = module.LayerNorm(torch.where(opens[:, None], groups[:, 0], merged.roll(1, 0)))
        return normed

    def _join(self, characters: Tensor, groups: Tensor, group_of: Tensor, is_last: Tensor) -> Tensor:
        """The convolution over each character beside its group. A group's share is computed once, not four times."""
        module = self.network.projection
        kernel = module.conv.kernel_size[0]
        own, shared = module.conv.weight.permute(2, 0, 1).flatten(0, 1).chunk(2, dim=1)
        taps = functional.linear(characters, own) + functional.linear(groups, shared).index_select(0, group_of)
        # What precedes an input must read as zeros.
        taps = functional.pad(taps * ~is_last[:, None], (0, 0, (kernel - 1) // 2, kernel // 2))
        summed = sum(
            (tap[at : at + len(characters)] for at, tap in enumerate(taps.chunk(kernel, dim=1))), module.conv.bias
        )
        joined: Tensor = module.dropout(module.LayerNorm(module.activation(summed)))
        return joined

    def _tensor(self, values: np.typing.NDArray[Any]) -> Tensor:
        return torch.as_tensor(values, device=self.device)


def _fully_padded(lengths: Any) -> Any:
    return (lengths + 2 * PADDING - 1) // PADDING * PADDING


def _run_layer(layer: Any, states: Tensor, layout: Layout, chooses: Tensor | None = None) -> Tensor:
    """Rows where `chooses` is false attend to all their keys alike."""
    attention = layer.attention.self
    queries = attention.query(states) if chooses is None else attention.query(states) * chooses[:, None]
    rectangles = (
        layout.spread(own.unflatten(1, (attention.num_attention_heads, -1)))
        for own in (queries, attention.key(states), attention.value(states))
    )
    one = partial(attend, rate=attention.dropout.p * attention.training, scale=None)
    read = layout.collect(map(one, *rectangles, layout.masks)).flatten(1)
    output: Tensor = layer.feed_forward_chunk(layer.attention.output(read, states))
    return output

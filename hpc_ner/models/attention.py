"""Attention over inputs that lie end to end. Only here are they rectangles: no other matrix product has padding."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hpc_ner.data.ragged import Ints, lengths_of, ranges, starts_of
from hpc_ner.models.dropout import dropout


class Layout:
    def __init__(self, groups: Sequence[Ints], device: torch.device, spare: int = 0, keys: Ints | None = None) -> None:
        """Each group of the inputs' lengths is one rectangle. `spare` pieces of filler follow the inputs.

        With `keys`, only so many of each input's first pieces can be attended to.
        """
        lengths = np.concatenate(groups)
        visible = groups if keys is None else np.split(keys, starts_of(lengths_of(groups))[1:])
        self.shapes = [(len(group), int(group.max())) for group in groups]
        widths = np.concatenate([np.full(count, width) for count, width in self.shapes])
        within = np.minimum(ranges(np.zeros_like(widths), widths), np.repeat(lengths - 1, widths))
        self.masks = [
            torch.as_tensor(np.arange(width) < own[:, None], device=device)[:, None, None]
            if own.min() < width
            else None
            for own, (_, width) in zip(visible, self.shapes, strict=True)
        ]
        self._is_padded = len(within) > lengths.sum()
        self._gather = torch.as_tensor(np.repeat(starts_of(lengths), widths) + within, device=device)
        self._scatter = torch.as_tensor(np.pad(ranges(starts_of(widths), lengths), (0, spare)), device=device)

    def spread(self, states: Tensor) -> list[Tensor]:
        """[pieces, heads, width] to rectangles of [inputs, heads, pieces, width]."""
        rows = states.index_select(0, self._gather) if self._is_padded else states[: len(self._gather)]
        parts = rows.split([count * length for count, length in self.shapes])
        return [part.unflatten(0, shape).transpose(1, 2) for part, shape in zip(parts, self.shapes, strict=True)]

    def collect(self, rectangles: Iterable[Tensor]) -> Tensor:
        rows = torch.cat([rectangle.transpose(1, 2).flatten(0, 1) for rectangle in rectangles])
        return rows.index_select(0, self._scatter) if self._is_padded or len(rows) < len(self._scatter) else rows


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, *, rate: float, scale: float | None
) -> Tensor:
    """`mask` says what may be read, or is added to the scores. `rate` is that of dropout."""
    if not rate or queries.device.type != "cpu":
        return functional.scaled_dot_product_attention(queries, keys, values, mask, dropout_p=rate, scale=scale)
    scores = queries @ keys.mT * (scale or queries.shape[-1] ** -0.5)
    if mask is not None:
        scores = scores.where(mask, -torch.inf) if mask.dtype == torch.bool else scores + mask
    return dropout(scores.softmax(dim=-1), rate) @ values

"""Two ways to run inputs of unequal length through a transformer with next to no padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from hpc_ner.data.architectures import position_limit
from hpc_ner.data.ragged import Ints, lengths_of, ranges, starts_of
from hpc_ner.models.attention import Layout, attend

PACKED_ATTENTION = "hpc_ner_packed"
PACKABLE = {"bert", "distilbert", "electra", "camembert", "roberta", "xlm-roberta"}
"""Architectures in which only attention mixes positions, and position numbers can be given."""
_POSITIONS_FOLLOW_PADDING = {"camembert", "roberta", "xlm-roberta"}
_PADDING_STEP = 4
ATTENDS_AT_ONCE = {"cpu": False, "cuda": True}
"""A GPU prefers one masked call to many small ones."""


@dataclass(frozen=True)
class Batch:
    arguments: dict[str, Any]
    """For the transformer."""
    members: list[int]
    starts: Ints
    """Which inputs it holds, and where each begins in its flattened output."""


def fill_rows(lengths: Ints, pieces: int) -> list[list[int]]:
    """The inputs of each row of at most `pieces`, longest first."""
    rows: list[list[int]] = [[]]
    used = 0
    for member in np.argsort(-lengths, kind="stable").tolist():
        if used + lengths[member] > pieces:
            rows.append([])
            used = 0
        rows[-1].append(member)
        used += lengths[member]
    return rows


def packed_batches(
    inputs: Sequence[Ints], config: Any, pieces: int, device: torch.device, *, fixed_size: bool
) -> Iterator[Batch]:
    """Inputs end to end in rows of at most `pieces`.

    With `fixed_size` every matrix product has one shape, so a CPU gives a sentence the same bits in any company.
    """
    lengths = lengths_of(inputs)
    first_position = config.pad_token_id + 1 if config.model_type in _POSITIONS_FOLLOW_PADDING else 0
    for members in fill_rows(lengths, pieces):
        sizes = lengths[members]
        spare = pieces - int(sizes.sum()) if fixed_size else 0
        ids = np.pad(np.concatenate([inputs[member] for member in members]), (0, spare), mode="edge")
        positions = np.pad(ranges(np.zeros_like(sizes), sizes), (0, spare)) + first_position
        arguments = {
            "input_ids": torch.as_tensor(ids, device=device)[None],
            "position_ids": torch.as_tensor(positions, device=device)[None],
            "layout": packed_layout(sizes, spare, device),
        }
        yield Batch(arguments, members, starts_of(sizes))


def packed_layout(lengths: Ints, spare: int, device: torch.device, *, keys: Ints | None = None) -> Layout:
    groups = [lengths] if ATTENDS_AT_ONCE[device.type] else [np.array(list(same)) for _, same in groupby(lengths)]
    return Layout(groups, device, spare, keys)


def _packed_attention(
    _module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, *, layout: Layout, **options: Any
) -> tuple[Tensor, None]:
    """[1, heads, pieces, width] in, [1, pieces, heads, width] out."""
    rectangles = (layout.spread(states[0].transpose(0, 1)) for states in (query, key, value))
    one = partial(attend, rate=options.get("dropout", 0.0), scale=options.get("scaling"))
    return layout.collect(map(one, *rectangles, layout.masks))[None], None


AttentionInterface.register(PACKED_ATTENTION, _packed_attention)


def padded_batches(inputs: Sequence[Ints], config: Any, pieces: int, device: torch.device) -> Iterator[Batch]:
    """Rectangles of about `pieces`, for any architecture. An input's padding follows from its own length alone."""
    lengths = lengths_of(inputs)
    widths = np.minimum(-(-lengths // _PADDING_STEP) * _PADDING_STEP, position_limit(config))
    for width in np.unique(widths).tolist():
        same = np.flatnonzero(widths == width)
        for members in np.array_split(same, min(len(same), -(-len(same) * width // pieces))):
            mask = np.arange(width) < lengths[members, None]
            ids = np.full(mask.shape, config.pad_token_id or 0)
            ids[mask] = np.concatenate([inputs[member] for member in members.tolist()])
            arguments = {
                "input_ids": torch.as_tensor(ids, device=device),
                "attention_mask": torch.as_tensor(mask, device=device).long(),
            }
            yield Batch(arguments, members.tolist(), np.arange(len(members)) * width)

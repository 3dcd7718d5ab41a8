"""Two ways to run inputs of unequal length through a transformer with next to no padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import AttentionInterface

from hpc_ner.data.ragged import Ints, lengths_of, ranges, starts_of
from hpc_ner.data.tokenizing import position_limit

PACKED_ATTENTION = "hpc_ner_packed"
PACKABLE = {"bert", "distilbert", "electra", "camembert", "roberta", "xlm-roberta"}
"""Architectures in which only attention mixes positions, and position numbers can be given."""
_POSITIONS_FOLLOW_PADDING = {"camembert", "roberta", "xlm-roberta"}
_PADDING_STEP = 4


@dataclass(frozen=True)
class Batch:
    arguments: dict[str, Any]
    """For the transformer."""
    members: list[int]
    starts: Ints
    """Which inputs it holds, and where each begins in its flattened output."""


@dataclass(frozen=True)
class _Layout:
    """How attention sees a packed row: as rectangles of whole inputs."""

    gather: Tensor
    shapes: list[tuple[int, int]]
    masks: list[Tensor | None]
    scatter: Tensor


def packed_batches(
    inputs: Sequence[Ints], config: Any, pieces: int, device: torch.device, *, fixed_size: bool
) -> Iterator[Batch]:
    """Inputs end to end in rows of at most `pieces`.

    With `fixed_size` every matrix product has one shape, so a CPU gives a sentence the same bits in any company.
    """
    lengths = lengths_of(inputs)
    rows: list[list[int]] = [[]]
    used = 0
    for member in np.argsort(-lengths, kind="stable").tolist():
        if used + lengths[member] > pieces:
            rows.append([])
            used = 0
        rows[-1].append(member)
        used += lengths[member]
    first_position = config.pad_token_id + 1 if config.model_type in _POSITIONS_FOLLOW_PADDING else 0
    for members in rows:
        sizes = lengths[members]
        spare = pieces - int(sizes.sum()) if fixed_size else 0
        ids = np.pad(np.concatenate([inputs[member] for member in members]), (0, spare), mode="edge")
        positions = np.pad(ranges(np.zeros_like(sizes), sizes), (0, spare)) + first_position
        arguments = {
            "input_ids": torch.as_tensor(ids, device=device)[None],
            "position_ids": torch.as_tensor(positions, device=device)[None],
            # A GPU prefers one masked call to many small ones.
            "layout": packed_layout(sizes, spare, device, one_call=device.type != "cpu"),
        }
        yield Batch(arguments, members, starts_of(sizes))


def packed_layout(lengths: Ints, spare: int, device: torch.device, *, one_call: bool) -> _Layout:
    """`lengths` is in falling order."""
    groups = [lengths] if one_call else [np.array(list(same)) for _, same in groupby(lengths)]
    widths = np.concatenate([np.full_like(group, group[0]) for group in groups])
    within = ranges(np.zeros_like(widths), widths)
    gather = np.repeat(starts_of(lengths), widths) + np.minimum(within, np.repeat(lengths - 1, widths))
    masks = [
        torch.as_tensor(np.arange(group[0]) < group[:, None], device=device)[:, None, None]
        if group[-1] < group[0]
        else None
        for group in groups
    ]
    return _Layout(
        gather=torch.as_tensor(gather, device=device),
        shapes=[(len(group), int(group[0])) for group in groups],
        masks=masks,
        scatter=torch.as_tensor(np.pad(ranges(starts_of(widths), lengths), (0, spare)), device=device),
    )


def _packed_attention(
    _module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, *, layout: _Layout, **options: Any
) -> tuple[Tensor, None]:
    """[1, heads, pieces, width] in, [1, pieces, heads, width] out."""
    sizes = [count * length for count, length in layout.shapes]
    split = (states[0].transpose(0, 1).index_select(0, layout.gather).split(sizes) for states in (query, key, value))
    attended = []
    for shape, mask, *parts in zip(layout.shapes, layout.masks, *split, strict=True):
        queries, keys, values = (part.unflatten(0, shape).transpose(1, 2) for part in parts)
        output = functional.scaled_dot_product_attention(
            queries, keys, values, mask, dropout_p=options.get("dropout", 0.0), scale=options.get("scaling")
        )
        attended.append(output.transpose(1, 2).flatten(0, 1))
    return torch.cat(attended).index_select(0, layout.scatter)[None], None


AttentionInterface.register(PACKED_ATTENTION, _packed_attention)


def padded_widths(inputs: Sequence[Ints], config: Any) -> Ints:
    """An input's padding follows from its own length, never from its neighbours'."""
    widths = -(-lengths_of(inputs) // _PADDING_STEP) * _PADDING_STEP
    return np.minimum(widths, position_limit(config))


def padded_batches(
    inputs: Sequence[Ints], widths: Ints, config: Any, pieces: int, device: torch.device
) -> Iterator[Batch]:
    """Rectangles of about `pieces`, for any architecture."""
    lengths = lengths_of(inputs)
    for width in np.unique(widths).tolist():
        same = np.flatnonzero(widths == width)
        for members in np.array_split(same, min(len(same), -(-len(same) * width // pieces))):
            mask = np.arange(width) < lengths[members, None]
            ids = np.full(mask.shape, config.pad_token_id or 0)
            ids[mask] = np.concatenate([inputs[member] for member in members])
            arguments = {
                "input_ids": torch.as_tensor(ids, device=device),
                "attention_mask": torch.as_tensor(mask, device=device).long(),
            }
            yield Batch(arguments, members.tolist(), np.arange(len(members)) * width)

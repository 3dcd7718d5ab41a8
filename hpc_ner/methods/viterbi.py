"""Best tag paths for many sentences at once, with no padding."""

import numpy as np
import torch
from torch import Tensor

from hpc_ner.data.ragged import Ints, ranges, starts_of


def require_finite(scores: Tensor) -> None:
    if not scores.isfinite().all():
        raise FloatingPointError("The model gave scores that are not finite.")


def viterbi(scores: Tensor, lengths: Ints, transitions: Tensor, opening: Tensor) -> Tensor:
    """`scores` is [words of all sentences, classes], `transitions` [from, to] and `opening` [classes].

    The last two may instead both have a first axis of sentences.
    """
    require_finite(scores)
    # Longest first and position by position, so the sentences still running are always a prefix.
    order = np.argsort(-lengths, kind="stable")
    running = len(lengths) - np.cumsum(np.bincount(lengths))[:-1]
    rows = starts_of(lengths)[order][ranges(np.zeros_like(running), running)]
    rows_by_position = torch.as_tensor(rows + np.repeat(np.arange(len(running)), running), device=scores.device)
    first, *later = scores[rows_by_position].split(running.tolist())

    if opening.dim() == 2:
        transitions, opening = transitions[order], opening[order]
    transitions = transitions.expand(len(lengths), -1, -1)

    best, came_from = first + opening, []
    for step in later:
        reached, previous = (best[: len(step), :, None] + transitions[: len(step)]).max(dim=1)
        best[: len(step)] = reached + step
        came_from.append(previous)

    current, path = best.argmax(dim=1), []
    for previous in reversed(came_from):
        path.append(current[: len(previous)].clone())
        current[: len(previous)] = previous.gather(1, path[-1][:, None])[:, 0]
    return torch.empty_like(rows_by_position).scatter_(0, rows_by_position, torch.cat([current, *reversed(path)]))


def decode_bio(scores: Tensor, lengths: Ints) -> Tensor:
    """The best path on which `I-x` follows only `B-x` or `I-x`."""
    tags = torch.arange(scores.shape[1], device=scores.device)
    inside, types = (tags > 0) & (tags % 2 == 0), (tags + 1) // 2
    transitions = torch.where(inside & (types[:, None] != types), -torch.inf, 0.0)
    return viterbi(scores, lengths, transitions, transitions[0])


def decode_io(scores: Tensor, lengths: Ints, switch_penalty: float) -> Tensor:
    """BIO tags from scores for O and each type; going straight from one type to another costs `switch_penalty`."""
    classes = torch.arange(scores.shape[1], device=scores.device)
    switches = (classes[:, None] != classes) & (classes[:, None] > 0) & (classes > 0)
    transitions = switches * -switch_penalty
    return io_to_bio(viterbi(scores, lengths, transitions, transitions[0]), lengths)


def io_to_bio(types: Tensor, lengths: Ints) -> Tensor:
    """`types` is 0 for O and t + 1 for type t. A run of one type within a sentence is one entity."""
    previous = types.roll(1)
    previous[starts_of(lengths)] = 0
    return torch.where(types > 0, 2 * types - (types != previous).long(), 0)


def decode_spans(word: Tensor, begin: Tensor, end: Tensor, join: Tensor, lengths: Ints, touch_penalty: float) -> Tensor:
    """The spans with the highest total score, as BIO tags of one type.

    A span scores `word` for each of its words, `begin` for the first, `end` for the last and `join` for each later one.
    """
    outside, first, middle, last, only = range(5)
    scores = torch.stack([0 * word, word + begin, word + join, word + join + end, word + begin + end], dim=1)
    require_finite(scores)
    last_words = torch.as_tensor(np.cumsum(lengths) - 1, device=scores.device)
    scores[last_words, first:last] = -1e30  # no span stays open past its sentence
    transitions = torch.full((5, 5), -torch.inf)
    transitions[[outside, last, only], outside] = transitions[outside, [first, only]] = 0
    transitions[first:last, middle:only] = 0
    transitions[last:, [first, only]] = -touch_penalty
    transitions = transitions.to(scores.device)
    path = viterbi(scores, lengths, transitions, transitions[outside])
    return torch.tensor([0, 1, 2, 2, 1], device=scores.device)[path]

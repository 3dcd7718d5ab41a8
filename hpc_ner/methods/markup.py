"""Tags as markers in the text, and generated text back to tags. All on pieces, so a task needs no tokenizer.

With `first_marker` pieces in the vocabulary, type t opens with `first_marker + 2t` and closes with the next.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np

from hpc_ner.data.ragged import Ints, starts_of
from hpc_ner.data.store import Spelt
from hpc_ner.models.windows import join_words, window_spans
from hpc_ner.report.metrics import find_spans
from hpc_ner.run import Model


@dataclass(frozen=True)
class Passage:
    """A sentence, or one window of a long one."""

    pieces: Ints
    bounds: Ints
    """Where each word starts, then the end. A window may hold only part of its first and last."""
    words: Ints
    """Each word's number among those of all the sentences."""
    owned: Ints
    """The words, counted within the passage, that take their tag from it."""


def cut_passages(sentences: Sequence[Spelt], model: Model) -> list[Passage]:
    passages, offset = [], 0
    for sentence in sentences:
        joined, positions = join_words(sentence, model)
        word_starts = positions[starts_of(sentence.word_lengths)]
        for start, owned in window_spans(len(joined), model.window):
            pieces = joined[start : start + model.window]
            words = np.arange(*np.searchsorted(word_starts, [start + 1, start + len(pieces)]) - [1, 0])
            starts = word_starts[words]
            is_owned = (starts >= owned.start) & (starts < owned.stop)
            bounds = np.append(np.maximum(starts - start, 0), len(pieces))
            passages.append(Passage(pieces, bounds, words + offset, np.flatnonzero(is_owned)))
        offset += len(word_starts)
    return passages


def mark(passage: Passage, tags: Ints, first_marker: int) -> Ints:
    """`tags` holds those of all the sentences."""
    firsts, lasts, types = find_spans(tags[passage.words], np.array([len(passage.words)]))
    places = np.stack([passage.bounds[firsts], passage.bounds[lasts + 1]], axis=1)
    return np.insert(passage.pieces, places.ravel(), (first_marker + 2 * types[:, None] + [0, 1]).ravel())


def align(passage: Passage, generated: Sequence[int], first_marker: int) -> tuple[Ints, list[int]]:
    """A tag for each word, and the types of the entities that are malformed or match no free run of whole words."""
    source, text = passage.pieces.tolist(), [piece for piece in generated if piece < first_marker]
    blocks = [(0, 0, len(text))] if text == source else SequenceMatcher(None, text, source, False).get_matching_blocks()
    word_at = {bound: word for word, bound in enumerate(passage.bounds.tolist())}
    tags, unaligned = np.zeros(len(passage.words), dtype=np.int64), []
    for kind, start, stop in _entities(generated, first_marker):
        pieces = text[start:stop]
        # Of the places with the same pieces, the one nearest to where the surrounding text puts it.
        expected = start + next((at - own for own, at, size in blocks if own + size > start), 0)
        places = [
            (abs(at - expected), word_at[at], word_at[at + len(pieces)])
            for at in word_at
            if pieces and at + len(pieces) in word_at and source[at : at + len(pieces)] == pieces
        ]
        if free := [place for place in places if not tags[place[1] : place[2]].any()]:
            _, first, end = min(free)
            tags[first:end] = 2 * kind + 2
            tags[first] -= 1
        else:
            unaligned.append(kind)
    return tags, unaligned


def _entities(generated: Sequence[int], first_marker: int) -> Iterator[tuple[int, int, int]]:
    """Type, start and stop among the pieces that are not markers. One that is never closed, or opened, is empty."""
    position, opened = 0, None
    for piece in generated:
        if piece < first_marker:
            position += 1
            continue
        kind, closes = divmod(piece - first_marker, 2)
        if opened is not None:
            yield opened[0], opened[1], position if closes and kind == opened[0] else opened[1]
        elif closes:
            yield kind, position, position
        opened = None if closes else (kind, position)
    if opened is not None:
        yield opened[0], opened[1], opened[1]

"""Sentences to model inputs. A long one becomes overlapping windows, so no word is ever cut off."""

from collections.abc import Iterator, Sequence

import numpy as np

from hpc_ner.data.ragged import Ints, starts_of
from hpc_ner.data.store import Spelt
from hpc_ner.run import Model


def join_words(sentence: Spelt, model: Model) -> tuple[Ints, Ints]:
    """The sentence with the model's separator between words, and where each of its own pieces is then."""
    positions = np.arange(len(sentence.pieces))
    if not model.separator:
        return sentence.pieces, positions
    gaps = np.repeat(starts_of(sentence.word_lengths)[1:], len(model.separator))
    joined = np.insert(sentence.pieces, gaps, model.separator * (len(sentence.word_lengths) - 1))
    return joined, positions + np.searchsorted(gaps, positions, side="right")


def window_spans(length: int, window: int) -> Iterator[tuple[int, range]]:
    """Where each window starts, and the positions that it answers for: those to which its centre is nearest."""
    last = max(0, length - window)
    starts, owned = [*range(0, last, max(1, window // 2)), last], 0
    for start, following in zip(starts, [*starts[1:], None], strict=True):
        end = length if following is None else (start + following + window) // 2
        yield start, range(owned, end)
        owned = end


def add_specials(pieces: Ints, model: Model) -> Ints:
    return np.concatenate([np.array(model.prefix, dtype=np.int64), pieces, np.array(model.suffix, dtype=np.int64)])


def cut_windows(sentences: Sequence[Spelt], model: Model) -> tuple[list[Ints], Ints]:
    """The inputs, and for each piece of the sentences its best position among the inputs laid end to end."""
    inputs: list[Ints] = []
    positions, offset = [], len(model.prefix)
    for sentence in sentences:
        joined, own = join_words(sentence, model)
        best = []
        for start, owned in window_spans(len(joined), model.window):
            best.append(np.arange(owned.start, owned.stop) + (offset - start))
            inputs.append(add_specials(joined[start : start + model.window], model))
            offset += len(inputs[-1])
        positions.append(np.concatenate(best)[own])
    return inputs, np.concatenate(positions)

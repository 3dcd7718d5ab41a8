"""From stored episodes to the problems that methods solve, encoding each sentence once."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hpc_ner.data.ragged import Ints, lengths_of
from hpc_ner.data.store import Episode, TokenizedFile
from hpc_ner.methods.base import Problem, Words
from hpc_ner.models.encoder import Encoder, View
from hpc_ner.storage import keyed_seed

KEPT_BYTES = 1 << 30
"""The most that is kept from one block for later ones."""


@dataclass(frozen=True)
class _Encoded:
    vectors: dict[View, Tensor]
    tags: Ints


class Features:
    """The word vectors of the sentences in use."""

    def __init__(self, encoder: Encoder, file: TokenizedFile, views: Collection[View]) -> None:
        self.file = file
        self._encoder, self._views = encoder, views
        self._held: dict[int, _Encoded] = {}

    @torch.no_grad()
    def encode(self, numbers: Iterable[int]) -> None:
        new = sorted(set(numbers) - self._held.keys())
        if not new:
            return
        sentences = [self.file.tokenized(number) for number in new]
        vectors = self._encoder(sentences, self._views)
        lengths = [len(sentence.tags) for sentence in sentences]
        split = {view: rows.split(lengths) for view, rows in vectors.items()}
        for at, number in enumerate(new):
            self._held[number] = _Encoded({view: rows[at] for view, rows in split.items()}, sentences[at].tags)

    def keep_only(self, numbers: Iterable[int]) -> None:
        """Forget all but the first of `numbers` that fit."""
        held, self._held, room = self._held, {}, KEPT_BYTES
        for number in numbers if self._encoder.ignores_neighbours else ():
            if (sentence := held.pop(number, None)) is not None:
                room -= sum(rows.nbytes for rows in sentence.vectors.values())
                if room < 0:
                    break
                vectors = {view: _detach_from_block(rows) for view, rows in sentence.vectors.items()}
                self._held[number] = _Encoded(vectors, sentence.tags)

    def tags(self, numbers: Ints) -> list[Ints]:
        return [self._held[number].tags for number in numbers.tolist()]

    def words(self, numbers: Ints, view: View) -> Words:
        sentences = [self._held[number] for number in numbers.tolist()]
        return Words(
            vectors={view: torch.cat([sentence.vectors[view] for sentence in sentences])},
            sentence_lengths=lengths_of([sentence.tags for sentence in sentences]),
        )

    def problem(self, episode: Episode, shots: int, seed: int, query: Words) -> Problem:
        support, (view,) = episode.support_at(shots), query.vectors
        return Problem(
            types=[self.file.types[number] for number in episode.types],
            support=self.words(support, view),
            support_tags=episode_tags(episode, self.tags(support), self._encoder.device),
            query=query,
            seed=keyed_seed(seed, "head", episode.index, shots),
        )


def _detach_from_block(rows: Tensor) -> Tensor:
    """A slice would keep its whole block alive."""
    return rows if rows.untyped_storage().nbytes() == rows.nbytes else rows.clone()


def episode_tags(episode: Episode, tags: Sequence[Ints], device: torch.device) -> Tensor:
    """From the file's tag numbers to the episode's own."""
    return torch.as_tensor(np.searchsorted(episode.tag_numbers, np.concatenate(tags)), device=device)

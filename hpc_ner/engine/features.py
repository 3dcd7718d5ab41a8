"""From stored episodes to the problems that methods solve, encoding each sentence once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hpc_ner.data.ragged import Ints
from hpc_ner.data.store import Episode, Spelt, Tokenized, TokenizedFile
from hpc_ner.methods.base import Problem, Words
from hpc_ner.models.encoder import Encoder
from hpc_ner.models.views import View
from hpc_ner.storage import keyed_seed

KEPT_BYTES = 1 << 30
"""The most that is kept from one block for later ones."""


@dataclass(frozen=True)
class _Encoded:
    sentence: Tokenized
    vectors: dict[View, Tensor]


class Features:
    """The sentences in use, with their vectors."""

    def __init__(self, encoder: Encoder, file: TokenizedFile, views: Iterable[View | None]) -> None:
        self.file = file
        self._encoder, self._views = encoder, {view for view in views if view is not None}
        self._held: dict[int, _Encoded] = {}

    @torch.no_grad()
    def encode(self, numbers: Iterable[int]) -> int:
        """Returns how many pieces were new."""
        new = sorted(set(numbers) - self._held.keys())
        sentences = [self.file.tokenized(number) for number in new]
        vectors = self._encoder(sentences, self._views) if new and self._views else {}
        split = {view: rows.split(list(map(view.rows_of, sentences))) for view, rows in vectors.items()}
        for at, number in enumerate(new):
            self._held[number] = _Encoded(sentences[at], {view: rows[at] for view, rows in split.items()})
        return sum(len(sentence.pieces) for sentence in sentences)

    def keep_only(self, numbers: Iterable[int]) -> None:
        """Forget all but the first of `numbers` that fit."""
        held, self._held, room = self._held, {}, KEPT_BYTES
        for number in numbers if self._encoder.ignores_neighbours else ():
            if (encoded := held.pop(number, None)) is not None:
                room -= sum(rows.nbytes for rows in encoded.vectors.values())
                if room < 0:
                    break
                vectors = {view: _detach_from_block(rows) for view, rows in encoded.vectors.items()}
                self._held[number] = _Encoded(encoded.sentence, vectors)

    def tags(self, numbers: Ints) -> list[Ints]:
        return [self._held[number].sentence.tags for number in numbers.tolist()]

    def words(self, numbers: Ints, view: View | None) -> Words:
        held = [self._held[number] for number in numbers.tolist()]
        vectors = torch.cat([encoded.vectors[view] for encoded in held]) if view else torch.empty(0)
        spelt = [Spelt(encoded.sentence.pieces, encoded.sentence.word_lengths) for encoded in held]
        return Words(spelt, [self.file.sentence(number).words for number in numbers.tolist()], vectors)

    def problem(self, episode: Episode, shots: int, seed: int, view: View | None, query: Words) -> Problem:
        support = episode.support_at(shots)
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

"""What every method is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from torch import Tensor

from hpc_ner.data.ragged import Ints, lengths_of
from hpc_ner.data.store import Spelt
from hpc_ner.methods.heads import TrainedRows
from hpc_ner.models.views import View


@dataclass(frozen=True)
class Words:
    """The words of some sentences, end to end."""

    sentences: list[Spelt]
    texts: list[tuple[str, ...]]
    vectors: Tensor
    """As the method's view asks; empty if it has none."""

    @cached_property
    def sentence_lengths(self) -> Ints:
        return lengths_of([sentence.word_lengths for sentence in self.sentences])

    @cached_property
    def word_lengths(self) -> Ints:
        return np.concatenate([sentence.word_lengths for sentence in self.sentences])


@dataclass(frozen=True, kw_only=True)
class Problem:
    """One episode at one number of shots. The query's tags are not part of it."""

    types: list[str]
    support: Words
    support_tags: Tensor
    """O is 0; type t has B at 2t+1 and I at 2t+2."""
    query: Words
    seed: int
    """For whatever the method draws at random."""

    @property
    def support_classes(self) -> Tensor:
        """The support's tags without B and I: O is 0, and type t is t + 1."""
        return (self.support_tags + 1) // 2


@dataclass(frozen=True)
class Prediction:
    tags: Tensor
    """Strict BIO for the query words of all problems, end to end."""
    unaligned: Ints | None = None
    """[problems, types]: generated entities that match no words of their sentence."""


@dataclass(frozen=True, kw_only=True)
class Taught:
    """What a training leaves to the methods, besides the encoder's weights."""

    keeps_head: bool
    rows: TrainedRows | None
    read_tags: Callable[[], tuple[Ints, Ints]]
    """The tags of the training sentences, end to end, and each sentence's length."""


class Method(Protocol):
    @property
    def view(self) -> View | None:
        """The vectors that it reads, if it does not run the model itself."""

    def predict(self, problems: Sequence[Problem]) -> Prediction:
        """All problems have the same number of types."""


def query_lengths(problems: Sequence[Problem]) -> Ints:
    return np.concatenate([problem.query.sentence_lengths for problem in problems])

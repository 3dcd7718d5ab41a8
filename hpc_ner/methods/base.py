"""What every method is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from hpc_ner.data.ragged import Ints
from hpc_ner.models.encoder import View


@dataclass(frozen=True, kw_only=True)
class Words:
    """The words of some sentences, end to end."""

    vectors: Mapping[View, Tensor]
    sentence_lengths: Ints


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


class Method(Protocol):
    view: View

    def predict(self, problems: Sequence[Problem]) -> Tensor:
        """Strict BIO tags for the query words of all problems, end to end. All have the same number of types."""


def apply_head(head: Tensor, vectors: Tensor) -> Tensor:
    """A linear head is [..., classes, width + 1]: its last column is the bias."""
    return vectors @ head[..., :-1].mT + head[..., None, :, -1]

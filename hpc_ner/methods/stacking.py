"""The supports, or the queries, of many problems as one padded tensor of features."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hpc_ner.data.ragged import Ints, lengths_of, ranges, starts_of
from hpc_ner.methods.base import Words
from hpc_ner.methods.shapes import CAPITALISED, SHAPES, shapes_of

# Beside a word vector of unit length.
SHAPE = 0.17
PIECE_COUNT = 0.1
WORD_BEFORE = 0.25


class Stack:
    """`features` is [problems, rows, width]: a word's vector, its shape, its number of pieces and a constant.

    All other fields have an entry for each word of all problems, end to end.
    """

    def __init__(self, sides: Sequence[Words]) -> None:
        self.device, self._width = sides[0].vectors.device, sides[0].vectors.shape[1]
        sizes = lengths_of([side.vectors for side in sides])
        self.sentence_lengths = np.concatenate([side.sentence_lengths for side in sides])
        self.owners = np.repeat(np.arange(len(sides)), sizes)
        self.rows = self.tensor(ranges(np.arange(len(sides)) * sizes.max(), sizes))
        opens = np.zeros(sizes.sum(), dtype=bool)
        opens[starts_of(self.sentence_lengths)] = True
        self.opens = self.tensor(opens)

        shapes = self.tensor(np.concatenate([shapes_of(side.texts) for side in sides]))
        has_capital = shapes >= CAPITALISED
        self.inner_capital = (has_capital & ~self.opens).float()
        kinds = [shapes == shape for shape in SHAPES if shape != CAPITALISED]
        looks = torch.stack([*kinds, has_capital, has_capital & self.opens, self.inner_capital], dim=1)
        self.shape_columns = slice(self._width, self._width + len(kinds) + 1)
        pieces = self.tensor(np.concatenate([side.word_lengths for side in sides]))[:, None]
        extras = torch.cat([SHAPE * looks, PIECE_COUNT * pieces.log(), torch.ones_like(pieces)], dim=1)

        self.features = extras.new_zeros(len(sides), int(sizes.max()), self._width + extras.shape[1])
        for slot, side in zip(self.vectors, sides, strict=True):
            slot[: len(side.vectors)] = side.vectors
        self.features[..., self._width :] = self.padded(extras)

    @property
    def vectors(self) -> Tensor:
        return self.features[..., : self._width]

    @property
    def is_word(self) -> Tensor:
        return self.features[..., -1:]

    def tensor(self, values: Ints | np.typing.NDArray[np.bool_]) -> Tensor:
        return torch.as_tensor(values, device=self.device)

    def padded(self, values: Tensor) -> Tensor:
        """From [words, n] to [problems, rows, n]."""
        problems, rows, _ = self.features.shape
        return (
            values.new_zeros(problems * rows, values.shape[1])
            .index_copy_(0, self.rows, values)
            .view(problems, rows, -1)
        )

    def flat(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1)[self.rows]

    def cohesion(self) -> Tensor:
        """Each word's cosine with the one before, once the vectors have unit length."""
        cosines = functional.pad((self.vectors[:, 1:] * self.vectors[:, :-1]).sum(dim=2), (1, 0))
        return self.flat(cosines) * ~self.opens


class Mentions:
    """The entities that `tags` mark in a stack."""

    def __init__(self, stack: Stack, tags: Tensor) -> None:
        self._stack, marks = stack, tags.cpu().numpy()
        self._words = np.flatnonzero(marks)
        self._offsets = np.flatnonzero(marks[self._words] % 2)
        self.starts = self._words[self._offsets]
        owners = stack.owners[self.starts]
        self._sizes = np.bincount(owners, minlength=len(stack.features))
        self.places = (stack.tensor(owners), stack.tensor(ranges(np.zeros_like(self._sizes), self._sizes)))

    def pool(self) -> Tensor:
        """[mentions, width]: the mean of each one's words, and some of the word before."""
        stack, rows = self._stack, self._stack.features.flatten(0, 1)
        words, offsets, starts = map(stack.tensor, (self._words, self._offsets, self.starts))
        before = rows[stack.rows[starts - 1]] * ~stack.opens[starts, None]
        return functional.embedding_bag(stack.rows[words], rows, offsets) + WORD_BEFORE * before

    def padded(self, values: Tensor) -> Tensor:
        """From [mentions, n] to [problems, rows, n]; indexing by `places` undoes it."""
        zeros = values.new_zeros(len(self._sizes), int(self._sizes.max()), values.shape[1])
        return zeros.index_put_(self.places, values)

"""Word vectors on a common scale, set by the support alone."""

from torch import Tensor

from hpc_ner.methods.base import Problem


class Scaler:
    """Z-scores by the support's statistics, then unit length. Vectors are [..., rows, width]."""

    def __init__(self, support: Tensor, is_word: Tensor) -> None:
        """`is_word` is 0 for rows of padding, which are zeros."""
        count = is_word.sum(dim=-2, keepdim=True)
        self._mean = support.sum(dim=-2, keepdim=True) / count
        squares = support.addcmul(is_word, self._mean, value=-1).square_()
        self._deviation = (squares.sum(dim=-2, keepdim=True) / count).sqrt() + 1e-6

    def scale_in_place(self, vectors: Tensor, is_word: Tensor) -> Tensor:
        vectors.addcmul_(is_word, self._mean, value=-1).div_(self._deviation)
        return vectors.div_(vectors.norm(dim=-1, keepdim=True).clamp(min=1e-12))


def standardise(problem: Problem) -> tuple[Tensor, Tensor]:
    """The support's and the query's vectors, z-scored by the support's statistics and then of unit length."""
    support, query = (
        (own.vectors.clone(), own.vectors.new_ones(len(own.vectors), 1)) for own in (problem.support, problem.query)
    )
    scaler = Scaler(*support)
    return scaler.scale_in_place(*support), scaler.scale_in_place(*query)

"""Word vectors on a common scale, set by the support alone."""

from torch import Tensor

from hpc_ner.methods.base import Problem


def standardise(problem: Problem) -> tuple[Tensor, Tensor]:
    """The support's and the query's vectors, z-scored by the support's statistics and then of unit length."""
    support, query = problem.support.vectors.clone(), problem.query.vectors.clone()
    standardise_in_place(support, query, support.new_ones(len(support), 1))
    return support, query


def standardise_in_place(support: Tensor, query: Tensor, is_word: Tensor) -> None:
    """Each is [..., rows, width]. `is_word` is 0 for the support's rows of padding, which are zeros and stay so."""
    count = is_word.sum(dim=-2, keepdim=True)
    mean = support.sum(dim=-2, keepdim=True) / count
    support.addcmul_(is_word, mean, value=-1)
    query.sub_(mean)
    deviation = (support.square().sum(dim=-2, keepdim=True) / count).sqrt() + 1e-6
    for vectors in (support, query):
        vectors.div_(deviation)
        vectors.div_(vectors.norm(dim=-1, keepdim=True).clamp(min=1e-12))

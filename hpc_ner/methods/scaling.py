"""Word vectors on a common scale, set by the support alone."""

from torch import Tensor
from torch.nn import functional

from hpc_ner.methods.base import Problem


def standardise(problem: Problem) -> tuple[Tensor, Tensor]:
    """The support's and the query's vectors, z-scored by the support's statistics and then of unit length."""
    mean = problem.support.vectors.mean(dim=0)
    support = problem.support.vectors - mean
    deviation = support.square().mean(dim=0).sqrt() + 1e-6
    query = problem.query.vectors - mean
    return functional.normalize(support.div_(deviation)), functional.normalize(query.div_(deviation))

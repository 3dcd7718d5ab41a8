"""The standard few-shot taggers, all on IO classes.

ProtoBERT: Snell et al. (2017) as applied by Ding et al. (2021). NNShot and StructShot: Yang and Katiyar (2020).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hpc_ner.config import ON_RIDGE, Methods
from hpc_ner.data.ragged import Ints, starts_of
from hpc_ner.methods.base import Method, Prediction, Problem, Taught, query_lengths
from hpc_ner.methods.scaling import standardise
from hpc_ner.methods.viterbi import io_to_bio, require_finite, viterbi
from hpc_ner.models.views import View

_ABSENT = -1e30
"""The score of a class with no example."""
_PAIRS_AT_ONCE = 1 << 26


def prototype_scores(support: Tensor, members: Tensor, query: Tensor) -> Tensor:
    """Minus the squared distance to each class's mean, up to a constant a word. `members` is [support, classes]."""
    counts = members.sum(dim=0)
    means = members.T @ support / counts.clamp(min=1)[:, None]
    return torch.where(counts > 0, 2 * query @ means.T - means.square().sum(dim=1), _ABSENT)


def neighbour_scores(support: Tensor, members: Tensor, query: Tensor) -> Tensor:
    """Minus the squared distance, at unit length, to each class's nearest word."""
    support, classes = functional.normalize(support), members.argmax(dim=1)
    scores = query.new_full((len(query), members.shape[1]), _ABSENT)
    step = max(1, _PAIRS_AT_ONCE // len(support))
    for own, words in zip(scores.split(step), functional.normalize(query).split(step), strict=True):
        own.scatter_reduce_(1, classes.expand(len(words), -1), (words @ support.T).mul_(2).sub_(2), "amax")
    return scores


def count_transitions(tags: Ints, lengths: Ints) -> Ints:
    """From [the start, O, an entity] to [O, the same type, another type]. Each count starts at 1."""
    classes = (tags + 1) // 2
    previous = np.roll(classes, 1)
    previous[starts_of(lengths)] = -1
    source, target = np.sign(previous) + 1, np.where(classes == 0, 0, np.where(classes == previous, 1, 2))
    counts: Ints = np.array([[1, 0, 1], [1, 0, 1], [1, 1, 1]])
    np.add.at(counts, (source, target), 1)
    return counts


def spread_transitions(counts: Ints, ways: int, tau: float) -> Tensor:
    """Log-probabilities, [the start and each class, each class]: shared evenly by the types, to the power of `tau`."""
    shares = np.empty((ways + 2, ways + 1))
    shares[:, 0] = counts[[0, 1, *[2] * ways], 0]
    shares[:2, 1:] = counts[:2, 2:] / ways
    shares[2:, 1:] = np.where(np.eye(ways), counts[2, 1], counts[2, 2] / max(ways - 1, 1))
    return torch.as_tensor(tau * np.log(shares)).log_softmax(dim=1).float()


@dataclass
class Nearest:
    """Each word takes its best class."""

    rule: Callable[[Tensor, Tensor, Tensor], Tensor]
    view: View
    standardises: bool

    def scores(self, problems: Sequence[Problem]) -> Tensor:
        scores = []
        for problem in problems:
            support, query = (
                standardise(problem) if self.standardises else (problem.support.vectors, problem.query.vectors)
            )
            members = functional.one_hot(problem.support_classes, len(problem.types) + 1).float()
            scores.append(self.rule(support, members, query))
        return torch.cat(scores)

    def predict(self, problems: Sequence[Problem]) -> Prediction:
        scores = self.scores(problems)
        require_finite(scores)
        return Prediction(io_to_bio(scores.argmax(dim=1), query_lengths(problems)))


class StructShotMethod:
    """NNShot's scores under Viterbi, with transitions counted without regard to the types' names."""

    def __init__(self, nearest: Nearest, tau: float, taught: Taught | None) -> None:
        self.view, self._nearest, self._tau, self._taught = nearest.view, nearest, tau, taught

    @cached_property
    def _trained_counts(self) -> Ints | None:
        return count_transitions(*self._taught.read_tags()) if self._taught else None

    def _transitions(self, problem: Problem) -> Tensor:
        counts = self._trained_counts
        if counts is None:
            counts = count_transitions(problem.support_tags.cpu().numpy(), problem.support.sentence_lengths)
        return spread_transitions(counts, len(problem.types), self._tau)

    def predict(self, problems: Sequence[Problem]) -> Prediction:
        owners = np.repeat(np.arange(len(problems)), [len(problem.query.sentences) for problem in problems])
        tables = torch.stack([self._transitions(problem) for problem in problems])
        log_p, lengths = self._nearest.scores(problems).log_softmax(dim=1), query_lengths(problems)
        tables = tables.to(log_p.device)[torch.as_tensor(owners, device=log_p.device)]
        return Prediction(io_to_bio(viterbi(log_p, lengths, tables[:, 1:], tables[:, 0]), lengths))


def build_rival(name: str, settings: Methods, ridge_view: View, taught: Taught | None) -> Method:
    rule, on_ridge = name.removesuffix(ON_RIDGE), name.endswith(ON_RIDGE)
    view = ridge_view if on_ridge else View(tuple(getattr(settings, rule).layers), "first")
    nearest = Nearest(prototype_scores if rule == "proto" else neighbour_scores, view, standardises=on_ridge)
    if rule != "structshot":
        return nearest
    return StructShotMethod(nearest, settings.structshot.tau_on_ridge if on_ridge else settings.structshot.tau, taught)

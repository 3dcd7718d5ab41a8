"""Two ridge regressions in closed form: one finds where entities lie, and one names the type of each."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hpc_ner.config import Ridge
from hpc_ner.data.ragged import Ints, ranges
from hpc_ner.methods.base import Prediction, Problem
from hpc_ner.methods.scaling import standardise_in_place
from hpc_ner.methods.stacking import Stack
from hpc_ner.methods.viterbi import decode_spans
from hpc_ner.models.views import View, value_maps

# A span's score, beside 1 for each word's being inside an entity.
EDGE = 0.65
SPAN_BIAS = 0.1
COHESION = 0.35
CAPITAL = 0.1
TOUCH_PENALTY = 0.25
# A mention's vector, beside the mean of its words.
WORD_BEFORE = 0.25
TYPE_LOOKS = 2.0


def ridge_view(settings: Ridge, network: nn.Module) -> View:
    return View((*settings.value_layers, *settings.layers), "mean", value_maps(network, settings.value_layers))


class RidgeMethod:
    def __init__(self, settings: Ridge, view: View) -> None:
        self.settings, self.view = settings, view

    def predict(self, problems: Sequence[Problem]) -> Prediction:
        support, query = Stack([own.support for own in problems]), Stack([own.query for own in problems])
        standardise_in_place(support.vectors, query.vectors, support.is_word)
        tags = torch.cat([problem.support_tags for problem in problems])
        spans = self._find(support, tags, query)
        return Prediction(self._name(support, tags, query, spans, len(problems[0].types)))

    def _find(self, support: Stack, tags: Tensor, query: Stack) -> Tensor:
        """BIO tags for the query, as if there were one type."""
        inside, begins = tags > 0, tags % 2 == 1
        ends = inside & ~(inside & ~begins).roll(-1)
        targets = support.padded(torch.stack([inside, begins, ends], dim=1).float())
        heads = solve_ridge(support.features, targets, self.settings.penalty)
        word, begin, end = (query.flat(query.features @ heads) - 0.5).T

        def support_mean(values: Tensor, among: Tensor) -> Tensor:
            """For each query word, over its own problem's support."""
            sums = support.padded(torch.stack([values * among, among], dim=1)).sum(dim=1)
            return (sums[:, 0] / sums[:, 1].clamp(min=1))[query.tensor(query.owners)]

        # A capital counts as far as it tells the support's entities from its other words.
        inner = ~support.opens
        telling = support_mean(support.inner_capital, inner & inside) - support_mean(
            support.inner_capital, inner & ~inside
        )
        word = word + self.settings.entity_bias + CAPITAL * telling * query.inner_capital
        # The words of one name are more alike than other neighbours.
        join = COHESION * (query.cohesion()[:, 0] - support_mean(support.cohesion()[:, 0], inner))
        return decode_spans(word, EDGE * begin + SPAN_BIAS, EDGE * end, join, query.sentence_lengths, TOUCH_PENALTY)

    def _name(self, support: Stack, tags: Tensor, query: Stack, spans: Tensor, ways: int) -> Tensor:
        """`spans` with a type for each entity."""
        known, found = _Mentions(support, tags), _Mentions(query, spans)
        if not len(known.starts) or not len(found.starts):
            return torch.zeros_like(spans)
        scale = support.features.new_zeros(support.features.shape[2])
        scale[: support.own_looks.start], scale[support.own_looks] = 1, TYPE_LOOKS
        vectors = known.by_problem(functional.normalize(known.pool(support.features) * scale))
        targets = known.by_problem(functional.one_hot(tags[known.starts] // 2, ways).float())

        # Each type has the same weight, and a mention 1 on average. Rows scaled by its root make it plain ridge.
        counts = targets.sum(dim=1, keepdim=True)
        share = counts.sum(dim=2, keepdim=True) / (counts > 0).sum(dim=2, keepdim=True).clamp(min=1)
        roots = (targets * share / counts.clamp(min=1)).sum(dim=2, keepdim=True).sqrt()
        heads = solve_ridge(vectors * roots, targets * roots, self.settings.type_penalty)
        # At unit length, or a type with many mentions would take those of the others.
        heads = functional.normalize(heads, dim=1) * scale[:, None]

        has_example = counts[query.tensor(found.owners), 0] > 0
        types = found.pool(query.features @ heads).where(has_example, -torch.inf).argmax(dim=1)
        mention = (spans == 1).cumsum(dim=0) - 1
        return torch.where((spans > 0) & has_example.any(dim=1)[mention], 2 * types[mention] + spans, 0)


class _Mentions:
    """The entities that `tags` mark in a stack."""

    def __init__(self, stack: Stack, tags: Tensor) -> None:
        self._stack, marks = stack, tags.cpu().numpy()
        self._words = np.flatnonzero(marks)
        self._offsets = np.flatnonzero(marks[self._words] % 2)
        self.starts: Ints = self._words[self._offsets]
        self.owners = stack.owners[self.starts]

    def pool(self, padded: Tensor) -> Tensor:
        """[mentions, n]: the mean of each one's words, and some of the word before."""
        stack, rows = self._stack, padded.flatten(0, 1)
        words, offsets, starts = map(stack.tensor, (self._words, self._offsets, self.starts))
        before = rows[stack.rows[starts - 1]] * ~stack.opens[starts, None]
        return functional.embedding_bag(stack.rows[words], rows, offsets) + WORD_BEFORE * before

    def by_problem(self, values: Tensor) -> Tensor:
        sizes = np.bincount(self.owners, minlength=len(self._stack.features))
        padded = values.new_zeros(len(sizes), sizes.max(), values.shape[1])
        padded[self.owners, ranges(np.zeros_like(sizes), sizes)] = values
        return padded


def solve_ridge(features: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """[problems, width, classes], through the smaller of the two equivalent systems. Rows of zeros change nothing."""
    is_dual = features.shape[1] <= features.shape[2]
    gram = features @ features.mT if is_dual else features.mT @ features
    gram.diagonal(dim1=1, dim2=2).add_(penalty)
    solved = torch.cholesky_solve(targets if is_dual else features.mT @ targets, torch.linalg.cholesky(gram))
    return features.mT @ solved if is_dual else solved

"""Two ridge regressions in closed form: one finds where entities lie, and one names the type of each."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from hpc_ner.config import Ridge
from hpc_ner.methods.base import Prediction, Problem
from hpc_ner.methods.scaling import standardise_in_place
from hpc_ner.methods.stacking import Mentions, Stack
from hpc_ner.methods.viterbi import decode_spans
from hpc_ner.models.views import View, value_maps

# A span's score, beside 1 for each word's being inside an entity.
EDGE = 0.65
COHESION = 0.4
CAPITAL = 0.1
TOUCH_PENALTY = 0.25
# What names a mention's type, beside 1 for the value layers.
TYPE_STATES = 0.7
TYPE_SHAPE = 1.5
CENTRING = 0.55
"""The share of the mean mention that is taken from each. All of it would cost too much where mentions are few."""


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
        join = COHESION * (query.cohesion() - support_mean(support.cohesion(), inner))
        return decode_spans(word, EDGE * begin, EDGE * end, join, query.sentence_lengths, TOUCH_PENALTY)

    def _name(self, support: Stack, tags: Tensor, query: Stack, spans: Tensor, ways: int) -> Tensor:
        """`spans` with a type for each entity."""
        known, found = Mentions(support, tags), Mentions(query, spans)
        if not len(known.starts) or not len(found.starts):
            return torch.zeros_like(spans)
        targets = known.padded(functional.one_hot(tags[known.starts] // 2, ways).float())
        counts = targets.sum(dim=1, keepdim=True)
        mentions = counts.sum(dim=2, keepdim=True)
        scale = self._type_scale(support)
        examples, unnamed = (own.padded(functional.normalize(own.pool() * scale)) for own in (known, found))
        centre = CENTRING * examples.sum(dim=1, keepdim=True) / mentions.clamp(min=1)
        examples, unnamed = (functional.normalize(own - centre, dim=2) for own in (examples, unnamed))

        # Each type has the same weight, and a mention 1 on average. Rows scaled by its root make it plain ridge.
        share = mentions / (counts > 0).sum(dim=2, keepdim=True).clamp(min=1)
        roots = (targets * share / counts.clamp(min=1)).sum(dim=2, keepdim=True).sqrt()
        heads = solve_ridge(examples * roots, targets * roots, self.settings.type_penalty)
        best, types = (unnamed @ heads).where(counts > 0, -torch.inf)[found.places].max(dim=1)
        mention = (spans == 1).cumsum(dim=0) - 1
        return torch.where((spans > 0) & (best[mention] != -torch.inf), 2 * types[mention] + spans, 0)

    def _type_scale(self, stack: Stack) -> Tensor:
        """A weight for each column of the features."""
        width, values = stack.vectors.shape[2], len(self.settings.value_layers)
        scale = stack.features.new_zeros(stack.features.shape[2])
        scale[:width], scale[stack.shape_columns] = TYPE_STATES, TYPE_SHAPE
        scale[: width * values // (values + len(self.settings.layers))] = 1
        return scale


def solve_ridge(features: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """[problems, width, classes], through the smaller of the two equivalent systems. Rows of zeros change nothing."""
    is_dual = features.shape[1] <= features.shape[2]
    gram = features @ features.mT if is_dual else features.mT @ features
    gram.diagonal(dim1=1, dim2=2).add_(penalty)
    solved = torch.cholesky_solve(targets if is_dual else features.mT @ targets, torch.linalg.cholesky(gram))
    return features.mT @ solved if is_dual else solved

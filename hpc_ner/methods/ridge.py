"""Two ridge regressions in closed form: one finds where entities lie, and one names the type of each."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from hpc_ner.config import Ridge
from hpc_ner.methods.base import Prediction, Problem
from hpc_ner.methods.scaling import Scaler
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
        self._kept: tuple[Problem, _Fit] | None = None

    def predict(self, problems: Sequence[Problem]) -> Prediction:
        return Prediction(self._fit(problems).tag(Stack([problem.query for problem in problems])))

    def _fit(self, problems: Sequence[Problem]) -> "_Fit":
        """A tagger comes back with the same support for each part of its input, so a lone fit is kept."""
        if len(problems) > 1:
            return _Fit(problems, self.settings)
        new, kept = problems[0], self._kept
        if not kept or new.support is not kept[0].support or new.support_tags is not kept[0].support_tags:
            kept = self._kept = new, _Fit(problems, self.settings)
        return kept[1]


class _Fit:
    """All that is learnt from the supports of some problems."""

    def __init__(self, problems: Sequence[Problem], settings: Ridge) -> None:
        support = Stack([problem.support for problem in problems])
        tags = torch.cat([problem.support_tags for problem in problems])
        self._scaler = Scaler(support.vectors, support.is_word)
        self._scaler.scale_in_place(support.vectors, support.is_word)
        self._finder = _Finder(support, tags, settings)
        self._namer = _Namer(support, tags, len(problems[0].types), settings) if tags.any() else None

    def tag(self, query: Stack) -> Tensor:
        self._scaler.scale_in_place(query.vectors, query.is_word)
        spans = self._finder.find(query)
        return self._namer.name(query, spans) if self._namer and spans.any() else torch.zeros_like(spans)


class _Finder:
    def __init__(self, support: Stack, tags: Tensor, settings: Ridge) -> None:
        inside, begins, inner = tags > 0, tags % 2 == 1, ~support.opens
        ends = inside & ~(inside & ~begins).roll(-1)
        targets = support.padded(torch.stack([inside, begins, ends], dim=1).float())
        self._heads, self._bias = solve_ridge(support.features, targets, settings.penalty), settings.entity_bias

        def mean(values: Tensor, among: Tensor) -> Tensor:
            sums = support.padded(torch.stack([values * among, among], dim=1)).sum(dim=1)
            return sums[:, 0] / sums[:, 1].clamp(min=1)

        # A capital counts as far as it tells the support's entities from its other words.
        self._capital = mean(support.inner_capital, inner & inside) - mean(support.inner_capital, inner & ~inside)
        self._usual_cohesion = mean(support.cohesion(), inner)

    def find(self, query: Stack) -> Tensor:
        """BIO tags, as if there were one type."""
        owners = query.tensor(query.owners)
        word, begin, end = (query.flat(query.features @ self._heads) - 0.5).T
        word = word + self._bias + CAPITAL * self._capital[owners] * query.inner_capital
        # The words of one name are more alike than other neighbours.
        join = COHESION * (query.cohesion() - self._usual_cohesion[owners])
        return decode_spans(word, EDGE * begin, EDGE * end, join, query.sentence_lengths, TOUCH_PENALTY)


class _Namer:
    def __init__(self, support: Stack, tags: Tensor, ways: int, settings: Ridge) -> None:
        width, values = support.vectors.shape[2], len(settings.value_layers)
        self._scale = support.features.new_zeros(support.features.shape[2])
        self._scale[:width], self._scale[support.shape_columns] = TYPE_STATES, TYPE_SHAPE
        self._scale[: width * values // (values + len(settings.layers))] = 1

        known = Mentions(support, tags)
        targets = known.padded(functional.one_hot(tags[support.tensor(known.starts)] // 2, ways).float())
        counts, examples = targets.sum(dim=1, keepdim=True), self._vectors(known)
        mentions, self._has_example = counts.sum(dim=2, keepdim=True), counts > 0
        self._centre = CENTRING * examples.sum(dim=1, keepdim=True) / mentions.clamp(min=1)
        examples = functional.normalize(examples - self._centre, dim=2)

        # Each type has the same weight, and a mention 1 on average. Rows scaled by its root make it plain ridge.
        share = mentions / self._has_example.sum(dim=2, keepdim=True).clamp(min=1)
        roots = (targets * share / counts.clamp(min=1)).sum(dim=2, keepdim=True).sqrt()
        self._heads = solve_ridge(examples * roots, targets * roots, settings.type_penalty)

    def _vectors(self, mentions: Mentions) -> Tensor:
        return mentions.padded(functional.normalize(mentions.pool() * self._scale))

    def name(self, query: Stack, spans: Tensor) -> Tensor:
        """`spans` with a type for each entity."""
        found = Mentions(query, spans)
        scores = (self._vectors(found) - self._centre) @ self._heads
        best, types = scores.where(self._has_example, -torch.inf)[found.places].max(dim=1)
        mention = (spans == 1).cumsum(dim=0) - 1
        return torch.where((spans > 0) & (best[mention] != -torch.inf), 2 * types[mention] + spans, 0)


def solve_ridge(features: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """[problems, width, classes], through the smaller of the two equivalent systems. Rows of zeros change nothing."""
    is_dual = features.shape[1] <= features.shape[2]
    gram = features @ features.mT if is_dual else features.mT @ features
    gram.diagonal(dim1=1, dim2=2).add_(penalty)
    solved = torch.cholesky_solve(targets if is_dual else features.mT @ targets, torch.linalg.cholesky(gram))
    return features.mT @ solved if is_dual else solved

"""Class-weighted ridge regression on middle layers, solved in closed form."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from hpc_ner.config import Ridge
from hpc_ner.methods.base import Prediction, Problem, query_lengths
from hpc_ner.methods.heads import apply_head
from hpc_ner.methods.viterbi import decode_io
from hpc_ner.models.views import View


class RidgeMethod:
    def __init__(self, settings: Ridge) -> None:
        self.settings = settings
        self.view = View(tuple(settings.layers), "mean")

    def predict(self, problems: Sequence[Problem]) -> Prediction:
        scores = self.regress(problems)
        outside, types = scores[:, :1], scores[:, 1:]
        # Evidence for an entity is spread over the types, so it is pooled before it competes with O.
        entity = types.sum(dim=1, keepdim=True) + self.settings.entity_bias
        scores = torch.cat([outside, entity + types - types.amax(dim=1, keepdim=True)], dim=1)
        return Prediction(decode_io(scores, query_lengths(problems), self.settings.switch_penalty))

    def regress(self, problems: Sequence[Problem]) -> Tensor:
        """[query words of all problems, O and the types]."""
        classes = len(problems[0].types) + 1
        scalers = [_Scaler(problem.support.vectors) for problem in problems]
        supports = [scale(problem.support.vectors) for scale, problem in zip(scalers, problems, strict=True)]
        targets = [functional.one_hot((problem.support_tags + 1) // 2, classes).float() for problem in problems]
        # Rows scaled by the root of their weight make it plain ridge. A constant feature gives the intercept.
        roots = [_word_weights(target).sqrt()[:, None] for target in targets]
        features, wanted = (
            pad_sequence([rows * root for rows, root in zip(side, roots, strict=True)], batch_first=True)
            for side in ([functional.pad(support, (0, 1), value=1.0) for support in supports], targets)
        )
        heads = solve_ridge(features, wanted, self.settings.penalty).mT
        queries = (scale(problem.query.vectors) for scale, problem in zip(scalers, problems, strict=True))
        return torch.cat([apply_head(head, query) for query, head in zip(queries, heads, strict=True)])


def solve_ridge(features: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """[problems, width, classes], through the smaller of the two equivalent systems. Rows of zeros change nothing."""
    is_dual = features.shape[1] <= features.shape[2]
    gram = features @ features.mT if is_dual else features.mT @ features
    gram.diagonal(dim1=1, dim2=2).add_(penalty)
    solved = torch.cholesky_solve(targets if is_dual else features.mT @ targets, torch.linalg.cholesky(gram))
    return features.mT @ solved if is_dual else solved


class _Scaler:
    """Z-scores by the support's statistics, then unit length."""

    def __init__(self, support: Tensor) -> None:
        self._mean = support.mean(dim=0)
        self._deviation = (support - self._mean).square_().mean(dim=0).sqrt() + 1e-6

    def __call__(self, vectors: Tensor) -> Tensor:
        scaled = (vectors - self._mean).div_(self._deviation)
        return scaled.div_(scaled.norm(dim=1, keepdim=True).clamp(min=1e-12))


def _word_weights(targets: Tensor) -> Tensor:
    """Each word by the inverse root of its class's count, 1 on average."""
    weights = (targets @ targets.sum(dim=0)).rsqrt()
    return weights / weights.mean()

"""Linear heads. One is [..., classes, width + 1]: its last column is the bias."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from hpc_ner.data.tags import bio_names

_NEVER = -1e4


def apply_head(head: Tensor, vectors: Tensor) -> Tensor:
    return vectors @ head[..., :-1].mT + head[..., None, :, -1]


def xavier_head(classes: int, width: int, gain: float, generator: torch.Generator) -> Tensor:
    weight = nn.init.xavier_uniform_(torch.empty(classes, width, device=generator.device), gain, generator)
    return functional.pad(weight, (0, 1))


def prototype_head(support: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Scores a vector by its squared distance to each class's mean. An `I-` class with no example takes its `B-`'s."""
    members = functional.one_hot(labels, classes).float().T
    inside = members[2::2]
    inside += members[1::2][: len(inside)] * (inside.sum(dim=1, keepdim=True) == 0)
    counts = members.sum(dim=1, keepdim=True)
    means = members @ support / counts.clamp(min=1)
    bias = torch.where(counts > 0, -means.square().sum(dim=1, keepdim=True), _NEVER)
    return torch.cat([2 * means, bias], dim=1)


class TrainedRows(nn.Module):
    """What meta-training carries from episode to episode: a row for each BIO tag, then any further rows."""

    def __init__(self, types: list[str], weight: Tensor) -> None:
        super().__init__()
        self.types = types
        self.weight = nn.Parameter(weight)
        self._rows = {tag: row for row, tag in enumerate(bio_names(types))}

    def forward(self, types: list[str], fresh: Tensor) -> Tensor:
        """The rows for an episode's types; a type that it has never met keeps its `fresh` rows."""
        rows = [self._rows.get(tag, len(self.weight) + own) for own, tag in enumerate(bio_names(types))]
        return torch.cat([self.weight, fresh])[[*rows, *range(len(self._rows), len(self.weight))]]

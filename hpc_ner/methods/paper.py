"""The paper's method: a linear head, adapted to the support by a few AdamW steps under focal loss."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from hpc_ner.config import Paper
from hpc_ner.data.tags import bio_names
from hpc_ner.methods.base import Problem, apply_head
from hpc_ner.methods.focal import class_weights, focal_loss
from hpc_ner.methods.viterbi import decode_bio
from hpc_ner.models.encoder import View


def xavier_head(classes: int, width: int, generator: torch.Generator) -> Tensor:
    weight = nn.init.xavier_uniform_(torch.empty(classes, width, device=generator.device), generator=generator)
    return nn.functional.pad(weight, (0, 1))


class TrainedHead(nn.Module):
    """The head that meta-training carries from episode to episode, a row for each tag that it knows."""

    def __init__(self, types: list[str], weight: Tensor) -> None:
        super().__init__()
        self.types = types
        self.weight = nn.Parameter(weight)
        self._rows = {tag: row for row, tag in enumerate(bio_names(types))}

    def forward(self, types: list[str], fresh: Tensor) -> Tensor:
        """The rows for an episode's types; a type that it has never met keeps its `fresh` rows."""
        rows = [self._rows.get(tag, len(self._rows) + own) for own, tag in enumerate(bio_names(types))]
        return torch.cat([self.weight, fresh])[rows]


class PaperMethod:
    view = View((1,), "first")

    def __init__(self, settings: Paper, head: TrainedHead | None) -> None:
        self.settings, self.head = settings, head

    def predict(self, problems: Sequence[Problem]) -> Tensor:
        heads = self.adapt(problems)
        logits = [
            apply_head(head, problem.query.vectors[self.view]) for head, problem in zip(heads, problems, strict=True)
        ]
        lengths = np.concatenate([problem.query.sentence_lengths for problem in problems])
        return decode_bio(torch.cat(logits).log_softmax(dim=1), lengths)

    def adapt(self, problems: Sequence[Problem]) -> Tensor:
        """[problems, classes, width + 1]. A gradient passes to the trained head unchanged, as first-order MAML asks."""
        supports = [problem.support.vectors[self.view] for problem in problems]
        generators = [torch.Generator(supports[0].device).manual_seed(problem.seed) for problem in problems]
        classes, width = 2 * len(problems[0].types) + 1, supports[0].shape[1]
        starts = [xavier_head(classes, width, generator) for generator in generators]
        if self.head is not None:
            starts = [self.head(problem.types, fresh) for problem, fresh in zip(problems, starts, strict=True)]
        start = torch.stack(starts)
        adapted = self._descend(start.detach(), supports, [problem.support_tags for problem in problems], generators)
        return adapted + (start - start.detach())

    @torch.enable_grad()
    def _descend(
        self, start: Tensor, supports: list[Tensor], tags: list[Tensor], generators: list[torch.Generator]
    ) -> Tensor:
        """AdamW works element by element, so one optimizer over all heads equals one for each."""
        settings = self.settings
        heads = start.clone().requires_grad_()
        optimizer = torch.optim.AdamW([heads], lr=settings.lr, weight_decay=settings.weight_decay)
        weights = pad_sequence([class_weights(own, start.shape[1])[own] / len(own) for own in tags], batch_first=True)
        padded_tags = pad_sequence(tags, batch_first=True)
        scaled = [support / (1 - settings.dropout) for support in supports]
        dropped = pad_sequence(scaled, batch_first=True)
        for _ in range(settings.steps):
            for slot, support, generator in zip(dropped, scaled, generators, strict=True):
                slot[: len(support)].uniform_(generator=generator).ge_(settings.dropout).mul_(support)
            optimizer.zero_grad()
            focal_loss(apply_head(heads, dropped), padded_tags, weights, settings.gamma).backward()
            optimizer.step()
        return heads.detach()

"""The paper's method for encoders: a linear head, adapted to the support by a few AdamW steps under focal loss."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hpc_ner.config import Paper
from hpc_ner.methods.base import Prediction, Problem, query_lengths
from hpc_ner.methods.focal import focal_loss
from hpc_ner.methods.heads import TrainedRows, apply_head, prototype_head, xavier_head
from hpc_ner.methods.labelling import choose_labelling
from hpc_ner.methods.viterbi import decode_bio
from hpc_ner.run import Model


class PaperMethod:
    def __init__(self, model: Model, settings: Paper, head: TrainedRows | None, *, from_prototypes: bool) -> None:
        self.settings, self._head, self._from_prototypes = settings, head, from_prototypes
        self.labelling = choose_labelling(model, settings)
        self.view = self.labelling.view

    def predict(self, problems: Sequence[Problem]) -> Prediction:
        pairs = zip(self.adapt(problems), problems, strict=True)
        log_p = torch.cat([apply_head(head, problem.query.vectors) for head, problem in pairs]).log_softmax(dim=1)
        scores = self.labelling.word_scores(log_p, np.concatenate([problem.query.word_lengths for problem in problems]))
        return Prediction(decode_bio(scores, query_lengths(problems)))

    def class_weights(self, problem: Problem) -> Tensor:
        return self.labelling.weights(problem.support_tags, problem.support.word_lengths, len(problem.types))

    def adapt(self, problems: Sequence[Problem]) -> Tensor:
        """[problems, classes, width + 1]. A gradient passes to the trained head unchanged, as first-order MAML asks."""
        labels = [self.labelling.labels(own.support_tags, own.support.word_lengths, len(own.types)) for own in problems]
        generators = [torch.Generator(labels[0].device).manual_seed(problem.seed) for problem in problems]
        start = torch.stack([self._start(*own) for own in zip(problems, labels, generators, strict=True)])
        return self._descend(start.detach(), problems, labels, generators) + (start - start.detach())

    def _start(self, problem: Problem, labels: Tensor, generator: torch.Generator) -> Tensor:
        support, classes = problem.support.vectors, self.labelling.classes(len(problem.types))
        if self._from_prototypes:
            return prototype_head(support, labels, classes)
        fresh = xavier_head(classes, support.shape[1], self.settings.init_gain, generator)
        return fresh if self._head is None else self._head.forward(problem.types, fresh)

    @torch.enable_grad()
    def _descend(
        self, start: Tensor, problems: Sequence[Problem], labels: list[Tensor], generators: list[torch.Generator]
    ) -> Tensor:
        """AdamW works element by element, so one optimizer over all heads equals one for each."""
        settings = self.settings
        heads = start.clone().requires_grad_()
        optimizer = torch.optim.AdamW([heads], lr=settings.lr, weight_decay=settings.weight_decay, fused=True)
        shares = [self.class_weights(problem)[own] / len(own) for problem, own in zip(problems, labels, strict=True)]
        weights = pad_sequence(shares, batch_first=True)
        padded_labels = pad_sequence(labels, batch_first=True)
        scaled = [problem.support.vectors / (1 - settings.dropout) for problem in problems]
        dropped = pad_sequence(scaled, batch_first=True)
        for _ in range(settings.steps):
            for slot, support, generator in zip(dropped, scaled, generators, strict=True):
                slot[: len(support)].uniform_(generator=generator).ge_(settings.dropout).mul_(support)
            optimizer.zero_grad()
            focal_loss(apply_head(heads, dropped), padded_labels, weights, settings.gamma).backward()
            optimizer.step()
        return heads.detach()

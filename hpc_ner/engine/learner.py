"""First-order MAML for an encoder whose inner loop adapts only the head."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hpc_ner.config import Paper
from hpc_ner.data.store import Episode, TokenizedFile
from hpc_ner.engine.evaluate import solve, split_blocks
from hpc_ner.engine.features import Features, episode_tags
from hpc_ner.methods.base import apply_head
from hpc_ner.methods.focal import class_weights, focal_loss
from hpc_ner.methods.paper import PaperMethod, TrainedHead
from hpc_ner.models.encoder import Encoder
from hpc_ner.report.metrics import macro_f1
from hpc_ner.run import Training
from hpc_ner.storage import keyed_seed


class Learner(nn.Module):
    def __init__(self, encoder: Encoder, head: TrainedHead, settings: Paper, training: Training) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head
        self._method, self._training = PaperMethod(settings, head), training

    def parameter_groups(self) -> list[dict[str, Any]]:
        settings = self._training.settings
        return [
            {"params": list(self.encoder.parameters()), "lr": settings.encoder_lr},
            {"params": list(self.head.parameters()), "lr": settings.head_lr},
        ]

    def gradients(self, file: TokenizedFile, episode: Episode, seed: int) -> Iterator[tuple[Tensor, Sequence[Tensor]]]:
        """For each micro-batch of the query, its share of the episode's loss and of the gradient."""
        view, settings = self._method.view, self._method.settings
        self.eval()
        features = Features(self.encoder, file, [view])
        features.encode(episode.support.tolist())
        problem = features.problem(episode, episode.max_shots, seed, features.words(episode.support, view))
        (head,) = self._method.adapt([problem])
        weights = class_weights(problem.support_tags, len(head))

        self.train()
        torch.manual_seed(keyed_seed(seed, "dropout"))
        query = sorted(map(file.tokenized, episode.query.tolist()), key=lambda sentence: len(sentence.pieces))
        words, batch = sum(len(sentence.tags) for sentence in query), self._training.settings.query_batch
        for start in range(0, len(query), batch):
            sentences = query[start : start + batch]
            vectors = nn.functional.dropout(self.encoder(sentences, [view])[view], settings.dropout)
            tags = episode_tags(episode, [sentence.tags for sentence in sentences], vectors.device)
            loss = focal_loss(apply_head(head, vectors), tags, weights[tags], settings.gamma) / words
            # The head's small graph serves every micro-batch.
            gradients = torch.autograd.grad(loss, list(self.parameters()), retain_graph=True, materialize_grads=True)
            loss, vectors = loss.detach(), vectors.detach()
            yield loss, gradients

    @torch.no_grad()
    def validate(self, file: TokenizedFile) -> list[float]:
        """Each validation episode's F1."""
        self.eval()
        scores = []
        for block in split_blocks(file):
            episodes = [file.episode(index) for index in block]
            features = Features(self.encoder, file, [self._method.view])
            features.encode(np.concatenate([part for e in episodes for part in (e.query, e.support)]).tolist())
            problems = [
                features.problem(e, e.max_shots, self._training.seed, features.words(e.query, self._method.view))
                for e in episodes
            ]
            scores += [float(macro_f1(record.counts)) for record in solve(self._method, features, episodes, problems)]
        return scores

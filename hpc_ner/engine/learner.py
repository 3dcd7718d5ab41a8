"""First-order MAML: adapt to an episode's support, and give the query's gradient to the base weights."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hpc_ner.config import Methods
from hpc_ner.data.store import Episode, Tokenized, TokenizedFile
from hpc_ner.engine.evaluate import solve, split_blocks
from hpc_ner.engine.features import Features, episode_tags
from hpc_ner.engine.loading import taught_by
from hpc_ner.engine.ranks import Ranks
from hpc_ner.methods.base import Problem
from hpc_ner.methods.focal import focal_loss
from hpc_ner.methods.generative import GenerativeMethod, slot_names
from hpc_ner.methods.heads import TrainedRows, apply_head, xavier_head
from hpc_ner.methods.labelling import choose_labelling
from hpc_ner.methods.paper import PaperMethod
from hpc_ner.methods.registry import build_method
from hpc_ner.models.encoder import Encoder
from hpc_ner.models.memory import fit
from hpc_ner.models.seq2seq import Seq2SeqModel
from hpc_ner.report.metrics import macro_f1
from hpc_ner.run import Run, Training
from hpc_ner.storage import keyed_seed

Gradients = Iterator[tuple[Tensor, Sequence[Tensor]]]
"""Shares of an episode's loss, each with its gradient for every parameter of the learner."""


class Learner(nn.Module):
    def __init__(
        self, run: Run, encoder: Encoder, settings: Methods, training: Training, files: Sequence[TokenizedFile]
    ) -> None:
        super().__init__()
        self.encoder, self._training = encoder, training
        self.rows = _first_rows(encoder, settings, training, files)
        settings = replace(settings, seq2seq=replace(settings.seq2seq, decoding=training.settings.val_decoding))
        self._method = build_method("paper", settings, encoder, taught_by(run, training, self.rows))

    def parameter_groups(self) -> list[dict[str, Any]]:
        settings = self._training.settings
        rates = ((self.encoder, settings.encoder_lr), (self.rows, settings.head_lr))
        return [{"params": list(part.parameters()), "lr": rate} for part, rate in rates if part is not None]

    def gradients(self, file: TokenizedFile, episode: Episode, seed: int) -> Gradients:
        method = self._method
        self.eval()
        features = Features(self.encoder, file, [method.view])
        features.encode(episode.support.tolist())
        # The query is run below, with gradients.
        problem = features.problem(episode, episode.max_shots, seed, method.view, features.words(episode.support, None))
        query = sorted(map(file.tokenized, episode.query.tolist()), key=lambda sentence: len(sentence.pieces))
        tags = episode_tags(episode, [sentence.tags for sentence in query], self.encoder.device)
        if isinstance(method, GenerativeMethod):
            return self._through_adapted_model(method, problem, query, tags)
        assert isinstance(method, PaperMethod)
        return self._through_adapted_head(method, problem, query, tags)

    def _through_adapted_head(
        self, method: PaperMethod, problem: Problem, query: list[Tokenized], tags: Tensor
    ) -> Gradients:
        (head,) = method.adapt([problem])
        weights = method.class_weights(problem)
        labels = method.labelling.labels(tags, np.concatenate([own.word_lengths for own in query]), len(problem.types))
        self.train()
        torch.manual_seed(keyed_seed(problem.seed, "query"))
        batch, done = fit(self._training.settings.query_batch), 0
        for start in range(0, len(query), batch):
            vectors = self.encoder(query[start : start + batch], [method.view])[method.view]
            own, done = labels[done : done + len(vectors)], done + len(vectors)
            logits = apply_head(head, nn.functional.dropout(vectors, method.settings.dropout))
            loss = focal_loss(logits, own, weights[own], method.settings.gamma) / len(labels)
            # The head's small graph serves every micro-batch; the encoder's is let go before the next.
            gradients = torch.autograd.grad(loss, list(self.parameters()), retain_graph=True, materialize_grads=True)
            loss = loss.detach()
            del vectors, logits
            yield loss, gradients

    def _through_adapted_model(
        self, method: GenerativeMethod, problem: Problem, query: list[Tokenized], tags: Tensor
    ) -> Gradients:
        start = method.starting_markers(problem)
        markers = method.adapt(problem, start).detach() + (start - start.detach())
        torch.manual_seed(keyed_seed(problem.seed, "query"))
        assert self.rows is not None
        weights = [*method.adapted.parameters(), self.rows.weight]
        for loss in method.losses(query, tags.cpu().numpy(), markers, self._training.settings.query_batch):
            gradients = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
            yield loss.detach_(), gradients

    @torch.no_grad()
    def validate(self, file: TokenizedFile, ranks: Ranks) -> list[float]:
        """The F1 of each validation episode that falls to this rank."""
        self.eval()
        scores, view, seed = [], self._method.view, self._training.seed
        for block in split_blocks(file, self.encoder):
            if episodes := [file.episode(index) for index in block if ranks.takes(index)]:
                features = Features(self.encoder, file, [view])
                features.encode(np.concatenate([part for e in episodes for part in (e.query, e.support)]).tolist())
                problems = [
                    features.problem(e, e.max_shots, seed, view, features.words(e.query, view)) for e in episodes
                ]
                scores += [float(macro_f1(own.counts)) for own in solve(self._method, features, episodes, problems)]
        return scores


def _first_rows(
    encoder: Encoder, settings: Methods, training: Training, files: Sequence[TokenizedFile]
) -> TrainedRows | None:
    generator = torch.Generator().manual_seed(keyed_seed(training.seed, "trained head"))
    types = sorted({name for file in files for name in file.types})
    if isinstance(encoder, Seq2SeqModel):
        types = types if training.keeps_head else slot_names(max(len(file.episode(0).types) for file in files))
        return TrainedRows(types, encoder.fresh_markers(2 * len(types) + 1, generator))
    if not training.keeps_head:
        return None
    classes = choose_labelling(encoder.model, settings.paper).classes(len(types))
    return TrainedRows(
        types, xavier_head(classes, encoder.width, settings.paper.init_gain, generator).to(encoder.device)
    )

"""An episode's gradient for the base weights: by first-order MAML, from prototypes, or plainly supervised."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hpc_ner.config import Methods
from hpc_ner.data.store import Episode, Spelt, Tokenized, TokenizedFile
from hpc_ner.engine.evaluate import solve, split_blocks
from hpc_ner.engine.features import Features, episode_tags
from hpc_ner.engine.loading import taught_by
from hpc_ner.engine.ranks import Ranks
from hpc_ner.methods.base import Problem
from hpc_ner.methods.focal import focal_loss
from hpc_ner.methods.generative import GenerativeMethod, slot_names
from hpc_ner.methods.heads import TrainedRows, apply_head, prototype_head, xavier_head
from hpc_ner.methods.labelling import choose_labelling
from hpc_ner.methods.paper import PaperMethod
from hpc_ner.methods.registry import build_method
from hpc_ner.models.dropout import dropout
from hpc_ner.models.encoder import Encoder
from hpc_ner.models.memory import fit
from hpc_ner.models.seq2seq import Seq2SeqModel
from hpc_ner.models.views import View
from hpc_ner.report.metrics import macro_f1, with_unaligned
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
        method, is_supervised = self._method, self._training.settings.objective == "supervised"
        self.eval()
        view = None if is_supervised else method.view
        features = Features(self.encoder, file, [view])
        features.encode(episode.support.tolist())
        # The query is run below, with gradients.
        problem = features.problem(episode, episode.max_shots, seed, view, features.words(episode.support, None))
        taught = np.concatenate([episode.query, episode.support]) if is_supervised else episode.query
        query = sorted(map(file.tokenized, taught.tolist()), key=lambda sentence: len(sentence.pieces))
        tags = episode_tags(episode, [sentence.tags for sentence in query], self.encoder.device)
        if isinstance(method, GenerativeMethod):
            return self._through_model(method, problem, query, tags)
        assert isinstance(method, PaperMethod)
        return self._through_head(method, problem, query, tags)

    def _through_head(self, method: PaperMethod, problem: Problem, query: list[Tokenized], tags: Tensor) -> Gradients:
        objective, support = self._training.settings.objective, problem.support.vectors
        head = self._head(method, problem)
        weights, gamma = head.new_ones(len(head)), 0.0  # which makes focal loss cross-entropy
        if objective == "maml":
            weights, gamma = method.class_weights(problem), method.settings.gamma
        labels = method.labelling.labels(tags, np.concatenate([own.word_lengths for own in query]), len(problem.types))
        self.train()
        torch.manual_seed(keyed_seed(problem.seed, "query"))
        pull = torch.zeros_like(support)
        for vectors, rows in self._micro_batches(query, method.view):
            logits = apply_head(head, dropout(vectors, method.settings.dropout))
            loss = focal_loss(logits, labels[rows], weights[labels[rows]], gamma) / len(labels)
            # The head's small graph serves every micro-batch; the encoder's is let go before the next.
            wanted = [*self.parameters(), *[support] * support.requires_grad]
            gradients = list(torch.autograd.grad(loss, wanted, retain_graph=True, materialize_grads=True))
            if support.requires_grad:
                pull += gradients.pop()
            loss = loss.detach()
            del vectors, logits
            yield loss, gradients
        # The support is read again as it was, and passes on what the prototypes ask of it.
        self.eval()
        for vectors, rows in self._micro_batches(
            problem.support.sentences if support.requires_grad else [], method.view
        ):
            parameters = list(self.parameters())
            yield pull.new_zeros(()), torch.autograd.grad(vectors, parameters, pull[rows], materialize_grads=True)

    def _head(self, method: PaperMethod, problem: Problem) -> Tensor:
        ways, support = len(problem.types), problem.support
        match self._training.settings.objective:
            case "maml":
                return method.adapt([problem])[0]
            case "prototypical":
                labels = method.labelling.labels(problem.support_tags, support.word_lengths, ways)
                return prototype_head(support.vectors.requires_grad_(), labels, method.labelling.classes(ways))
            case "supervised":
                assert self.rows is not None
                return self.rows.forward(problem.types, self.rows.weight[:0])

    def _micro_batches(self, sentences: Sequence[Spelt], view: View) -> Iterator[tuple[Tensor, slice]]:
        """Each one's vectors, and their place among those of all the sentences."""
        size, done = fit(self._training.settings.query_batch), 0
        for batch in (sentences[start : start + size] for start in range(0, len(sentences), size)):
            rows = slice(done, done := done + sum(map(view.rows_of, batch)))
            yield self.encoder(batch, [view])[view], rows

    def _through_model(
        self, method: GenerativeMethod, problem: Problem, query: list[Tokenized], tags: Tensor
    ) -> Gradients:
        start, adapts = method.starting_markers(problem), self._training.settings.objective == "maml"
        markers = method.adapt(problem, start, None if adapts else 0).detach() + (start - start.detach())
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
                records = solve(self._method, features, episodes, problems)
                scores += [float(macro_f1(with_unaligned(record.counts, record.unaligned))) for record in records]
        return scores


def _first_rows(
    encoder: Encoder, settings: Methods, training: Training, files: Sequence[TokenizedFile]
) -> TrainedRows | None:
    generator = torch.Generator().manual_seed(keyed_seed(training.seed, "trained head"))
    types = sorted({name for file in files for name in file.types})
    if isinstance(encoder, Seq2SeqModel):
        types = types if training.keeps_head else slot_names(max(len(file.episode(0).types) for file in files))
        return TrainedRows(types, encoder.fresh_markers(2 * len(types) + 1, generator))
    if not training.keeps_head and training.settings.objective != "supervised":
        return None
    classes = choose_labelling(encoder.model, settings.paper).classes(len(types))
    return TrainedRows(
        types, xavier_head(classes, encoder.width, settings.paper.init_gain, generator).to(encoder.device)
    )

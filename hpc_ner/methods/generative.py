"""The paper's method for T5-family models: adapt the whole model, then write the sentence out with markers."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from hpc_ner.config import Seq2Seq
from hpc_ner.data.ragged import Ints
from hpc_ner.data.store import Spelt
from hpc_ner.methods.base import Prediction, Problem
from hpc_ner.methods.decoding import generate
from hpc_ner.methods.heads import TrainedRows
from hpc_ner.methods.markup import Passage, align, cut_passages, mark
from hpc_ner.models.memory import fit
from hpc_ner.models.seq2seq import Seq2SeqModel
from hpc_ner.models.windows import add_specials
from hpc_ner.report.metrics import find_spans
from hpc_ner.storage import keyed_seed

_PADDING_ALLOWED = {"cpu": 96, "cuda": 4096}


def slot_names(ways: int) -> list[str]:
    return [f"T{slot}" for slot in range(1, ways + 1)]


class GenerativeMethod:
    view = None

    def __init__(self, base: Seq2SeqModel, settings: Seq2Seq, markers: TrainedRows | None, *, slots: bool) -> None:
        self._base, self._settings, self._markers, self._slots = base, settings, markers, slots
        # Episodes adapt a copy, so the base weights are restored exactly by never being touched.
        self.adapted = copy.deepcopy(base).requires_grad_()

    def predict(self, problems: Sequence[Problem]) -> Prediction:
        tags, unaligned = zip(*map(self._predict_one, problems), strict=True)
        return Prediction(torch.as_tensor(np.concatenate(tags)), np.stack(unaligned))

    def _predict_one(self, problem: Problem) -> tuple[Ints, Ints]:
        model, settings = self.adapted, self._settings
        markers = self.adapt(problem, self.starting_markers(problem))
        model.eval()
        tags = np.zeros(len(problem.query.word_lengths), dtype=np.int64)
        unaligned = np.zeros(len(problem.types), dtype=np.int64)
        for batch in self._batches(problem.query.sentences, settings.query_batch):
            with torch.no_grad():
                texts = generate(model, markers, batch, settings.beams, settings.decoding)
            for passage, text in zip(batch, texts, strict=True):
                found, lost = align(passage, text, model.vocabulary)
                tags[passage.words[passage.owned]] = found[passage.owned]
                unaligned += np.bincount(lost, minlength=len(unaligned))
        # Where two windows meet, an entity may be left without its first word.
        firsts, _, types = find_spans(tags, problem.query.sentence_lengths)
        tags[firsts] = 2 * types + 1
        return tags, unaligned

    def starting_markers(self, problem: Problem) -> Tensor:
        """Markers take the rows of the B and I tags; that of O is unused."""
        generator, names = torch.Generator().manual_seed(problem.seed), problem.types
        fresh = self._base.fresh_markers(2 * len(names) + 1, generator)
        if self._slots:
            names = [slot_names(len(names))[slot] for slot in torch.randperm(len(names), generator=generator)]
        return (fresh if self._markers is None else self._markers.forward(names, fresh))[1:]

    @torch.enable_grad()
    def adapt(self, problem: Problem, start: Tensor) -> Tensor:
        """Reset `adapted` to the base, tune it on the support, and return its markers."""
        settings, markers = self._settings, start.detach().clone().requires_grad_()
        for own, base in zip(self.adapted.parameters(), self._base.parameters(), strict=True):
            own.detach().copy_(base.detach())
        weights = [*self.adapted.parameters(), markers]
        optimizer = torch.optim.AdamW(weights, lr=settings.lr, weight_decay=settings.weight_decay, fused=True)
        torch.manual_seed(keyed_seed(problem.seed, "adaptation"))
        tags = problem.support_tags.cpu().numpy()
        for _ in range(settings.steps):
            for loss in self.losses(problem.support.sentences, tags, markers, settings.support_batch):
                loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        return markers

    def losses(self, sentences: Sequence[Spelt], tags: Ints, markers: Tensor, batch_size: int) -> Iterator[Tensor]:
        """Each micro-batch's share of the mean loss over all target pieces."""
        model = self.adapted.train()
        batches = self._batches(sentences, batch_size)
        targets = [
            [np.append(mark(own, tags, model.vocabulary), model.end_piece) for own in batch] for batch in batches
        ]
        total = sum(len(target) for batch in targets for target in batch)
        for batch, wanted in zip(batches, targets, strict=True):
            yield model.loss([add_specials(passage.pieces, model.model) for passage in batch], wanted, markers) / total

    def _batches(self, sentences: Sequence[Spelt], size: int) -> list[list[Passage]]:
        """Passages of like length together, and at most `size` of them."""
        batches: list[list[Passage]] = []
        for passage in sorted(cut_passages(sentences, self._base.model), key=lambda passage: len(passage.pieces)):
            if not batches or len(batches[-1]) == fit(size) or self._is_too_long(passage, batches[-1]):
                batches.append([])
            batches[-1].append(passage)
        return batches

    def _is_too_long(self, passage: Passage, batch: list[Passage]) -> bool:
        """A CPU pays for padding in full, and gains little from a large batch."""
        padding = sum(len(passage.pieces) - len(other.pieces) for other in batch)
        return padding > _PADDING_ALLOWED[self._base.device.type]

"""The paper's method for T5-family models: adapt the whole model, then write the sentence out with markers."""

import copy
from collections.abc import Callable, Iterator, Sequence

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
from hpc_ner.models.seq2seq import Dictation, Seq2SeqModel
from hpc_ner.models.windows import add_specials
from hpc_ner.report.metrics import find_spans
from hpc_ner.storage import keyed_seed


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
            # Inside an outer context, autocast keeps its casts of the weights from one piece to the next.
            with torch.no_grad(), torch.autocast(model.device.type, enabled=False):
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
    def adapt(self, problem: Problem, start: Tensor, steps: int | None = None) -> Tensor:
        """Reset `adapted` to the base, tune it on the support, and return its markers."""
        settings, markers = self._settings, start.detach().clone().requires_grad_()
        steps = settings.steps if steps is None else steps
        model, tags = self.adapted, problem.support_tags.cpu().numpy()
        used, dictations = self._dictations(problem.support.sentences, tags, settings.support_batch)
        # Of a table that only inputs read, AdamW moves the rows in use and merely decays the 250,000 others.
        is_tied, table = model.input_table is model.output_layer.weight, model.input_table
        for own, base in zip(model.parameters(), self._base.parameters(), strict=True):
            decay = (1 - settings.lr * settings.weight_decay) ** steps if own is table and not is_tied else 1
            torch.mul(base.detach(), decay, out=own.detach())
            own.grad = None  # running out of memory may have left one
        rows = self._base.input_table.detach()[used].requires_grad_()
        optimizer = torch.optim.AdamW(
            [*model.parameters(), rows, markers], lr=settings.lr, weight_decay=settings.weight_decay, fused=True
        )
        torch.manual_seed(keyed_seed(problem.seed, "adaptation"))
        for _ in range(steps):
            for loss in self._losses(dictations, lambda: table[used] if is_tied else rows, markers):
                loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        if not is_tied:
            table.detach()[used] = rows.detach()
        return markers

    def losses(self, sentences: Sequence[Spelt], tags: Ints, markers: Tensor, batch_size: int) -> Iterator[Tensor]:
        """Each micro-batch's share of the mean loss over all target pieces."""
        used, dictations = self._dictations(sentences, tags, batch_size)
        return self._losses(dictations, lambda: self.adapted.input_table[used], markers)

    def _losses(
        self, dictations: list[Dictation], embeddings: Callable[[], Tensor], markers: Tensor
    ) -> Iterator[Tensor]:
        model, total = self.adapted.train(), sum(len(dictation.wanted) for dictation in dictations)
        return (model.loss(dictation, embeddings(), markers) / total for dictation in dictations)

    def _dictations(self, sentences: Sequence[Spelt], tags: Ints, size: int) -> tuple[Tensor, list[Dictation]]:
        """The ordinary pieces that they embed, and one for each micro-batch."""
        model, batches = self.adapted, self._batches(sentences, size)
        inputs = [[add_specials(passage.pieces, model.model) for passage in batch] for batch in batches]
        targets = [
            [np.append(mark(own, tags, model.vocabulary), model.end_piece) for own in batch] for batch in batches
        ]
        used = np.union1d(np.concatenate([own for batch in inputs for own in batch]), [model.start_piece])
        dictations = [model.dictation(*sides, used) for sides in zip(inputs, targets, strict=True)]
        return torch.as_tensor(used, device=model.device), dictations

    def _batches(self, sentences: Sequence[Spelt], size: int) -> list[list[Passage]]:
        """As few as hold at most `size` passages each, those of like length together."""
        passages = sorted(cut_passages(sentences, self._base.model), key=lambda passage: len(passage.pieces))
        parts = np.array_split(np.arange(len(passages)), -(-len(passages) // fit(size)))
        return [[passages[at] for at in part] for part in parts]

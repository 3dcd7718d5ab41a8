"""Beam search, free or constrained to a marked copy of the source."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hpc_ner.methods.markup import Passage
from hpc_ner.models.seq2seq import Seq2SeqModel
from hpc_ner.models.windows import add_specials


class FreeChoice:
    """Any piece may come next."""

    length_penalty = 1.0

    def __init__(self, model: Seq2SeqModel, markers: Tensor, passages: Sequence[Passage], beams: int) -> None:
        self._model, self._markers, self._beams = model, markers, beams

    def options(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """[beams of all passages, options]: log-probabilities, and the pieces that they stand for."""
        log_p = self._model.logits(states, self._markers).log_softmax(dim=1)
        best, pieces = log_p.topk(min(2 * self._beams, log_p.shape[1]))  # no worse one can reach a beam
        return best, pieces

    def advance(self, parents: Tensor, pieces: Tensor) -> None:
        """Each new beam extends the beam `parents` by `pieces`."""


class ConstrainedChoice(FreeChoice):
    """Only the next source piece or a legal marker may come next, so the text cannot be malformed."""

    length_penalty = 0.0  # forced steps cost nothing, so a mean would favour needless markers

    def __init__(self, model: Seq2SeqModel, markers: Tensor, passages: Sequence[Passage], beams: int) -> None:
        super().__init__(model, markers, passages, beams)
        self._source = model.pad([np.append(passage.pieces, model.end_piece) for passage in passages], model.end_piece)
        self._is_bound = torch.zeros_like(self._source, dtype=torch.bool)
        self._is_bound.scatter_(1, model.pad([passage.bounds for passage in passages], 0), True)
        self._passage = torch.arange(len(passages), device=model.device).repeat_interleave(beams)
        self._position = torch.zeros_like(self._passage)
        self._closer = torch.full_like(self._passage, -1)  # the marker that would close the open entity
        self._is_empty = torch.zeros_like(self._passage, dtype=torch.bool)

    def options(self, states: Tensor) -> tuple[Tensor, Tensor]:
        model, numbers = self._model, torch.arange(len(self._markers), device=states.device)
        following = self._source[self._passage, self._position]
        at_bound, at_end = self._is_bound[self._passage, self._position], following == model.end_piece
        may_open = (at_bound & ~at_end & (self._closer < 0))[:, None] & (numbers % 2 == 0)
        may_close = (at_bound & ~self._is_empty)[:, None] & (numbers == self._closer[:, None])
        legal = torch.cat([(~at_end | (self._closer < 0))[:, None], may_open | may_close], dim=1)
        states = states.float()
        copying = (states * model.output_layer.weight[following]).sum(dim=1, keepdim=True)
        logits = torch.cat([copying, states @ self._markers[:, model.width :].T], dim=1)
        # A beam that has only illegal pieces behind it has no option, and stays at minus infinity.
        log_p = logits.masked_fill(~legal, -torch.inf).log_softmax(dim=1).masked_fill(~legal, -torch.inf)
        return log_p, torch.cat([following[:, None], (model.vocabulary + numbers).expand(len(states), -1)], dim=1)

    def advance(self, parents: Tensor, pieces: Tensor) -> None:
        marker = pieces - self._model.vocabulary
        self._passage, self._is_empty = self._passage[parents], (marker >= 0) & (marker % 2 == 0)
        self._position = (self._position[parents] + (marker < 0)).clamp(max=self._source.shape[1] - 1)
        self._closer = torch.where(marker < 0, self._closer[parents], torch.where(self._is_empty, marker + 1, -1))


CHOICES = {"free": FreeChoice, "constrained": ConstrainedChoice}


def generate(
    model: Seq2SeqModel, markers: Tensor, passages: Sequence[Passage], beams: int, decoding: str
) -> list[list[int]]:
    """The best text for each passage. Each has its own length limit and leaves the batch when it is done."""
    device, choice = model.device, CHOICES[decoding](model, markers, passages, beams)
    inputs = [add_specials(passage.pieces, model.model) for passage in passages]
    limits = np.array([len(passage.pieces) + 2 * len(passage.words) + 1 for passage in passages])
    finished: list[list[tuple[float, list[int]]]] = [[] for _ in passages]
    live, writer = np.arange(len(passages)), model.start_writing(inputs, beams, int(limits.max()))
    texts = torch.full((len(passages) * beams, 1), model.start_piece, device=device)
    scores = torch.full((len(passages), beams), -torch.inf, device=device).index_fill(1, texts.new_zeros(1), 0)
    while len(live):
        length = texts.shape[1]
        log_p, options = choice.options(model.write(writer, texts[:, -1], markers))
        if log_p.isnan().any():
            raise FloatingPointError("The model gave scores that are not finite.")
        # Twice the beams, so that enough remain if every beam could end here.
        scores, chosen = (scores.reshape(-1, 1) + log_p).reshape(len(live), -1).topk(2 * beams)
        parents = chosen // log_p.shape[1] + beams * torch.arange(len(live), device=device)[:, None]
        pieces = options[parents, chosen % log_p.shape[1]]
        at_limit = limits[live] == length
        ends = (pieces == model.end_piece) | torch.as_tensor(at_limit, device=device)[:, None]
        rows, ranks = (ends & scores.isfinite())[:, :beams].nonzero(as_tuple=True)
        if len(rows):
            ended = torch.cat([texts[parents[rows, ranks], 1:], pieces[rows, ranks, None]], dim=1)
            for row, score, text in zip(rows.tolist(), scores[rows, ranks].tolist(), ended.tolist(), strict=True):
                finished[live[row]].append((score / length**choice.length_penalty, text))

        scores, kept = scores.masked_fill(ends, -torch.inf).topk(beams)
        bars = [sorted([-np.inf] * beams + [score for score, _ in finished[passage]])[-beams] for passage in live]
        going_on = np.flatnonzero(scores[:, 0].cpu().numpy() / length**choice.length_penalty > bars)
        rows_kept = torch.as_tensor(going_on, device=device)
        parents, pieces = (part.gather(1, kept)[rows_kept].flatten() for part in (parents, pieces))
        writer.advance(rows_kept, parents)
        choice.advance(parents, pieces)
        live, scores, texts = live[going_on], scores[rows_kept], torch.cat([texts[parents], pieces[:, None]], dim=1)
    return [[piece for piece in max(own)[1] if piece != model.end_piece] for own in finished]

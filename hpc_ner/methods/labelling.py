"""Which pieces the paper's head classifies, with which labels, and how their scores become a word's."""

import torch
from torch import Tensor
from torch.nn import functional

from hpc_ner.config import Paper
from hpc_ner.data.ragged import Ints, starts_of
from hpc_ner.methods.focal import class_weights
from hpc_ner.models.views import View
from hpc_ner.run import Model


class FirstPiece:
    view = View((1,), "first")

    def classes(self, ways: int) -> int:
        return 2 * ways + 1

    def labels(self, tags: Tensor, word_lengths: Ints, ways: int) -> Tensor:
        return tags

    def weights(self, support_tags: Tensor, word_lengths: Ints, ways: int) -> Tensor:
        """For focal loss. Counted in words: in characters, a class with no example would outweigh all others."""
        return class_weights(support_tags, self.classes(ways))

    def word_scores(self, log_p: Tensor, word_lengths: Ints) -> Tensor:
        return log_p


class Continuation(FirstPiece):
    """Later pieces are trained towards a last class of their own, and ignored in prediction."""

    view = View((1,), "pieces")

    def classes(self, ways: int) -> int:
        return 2 * ways + 2

    def labels(self, tags: Tensor, word_lengths: Ints, ways: int) -> Tensor:
        labels = tags.new_full((int(word_lengths.sum()),), self.classes(ways) - 1)
        labels[starts_of(word_lengths)] = tags
        return labels

    def weights(self, support_tags: Tensor, word_lengths: Ints, ways: int) -> Tensor:
        return class_weights(self.labels(support_tags, word_lengths, ways), self.classes(ways))

    def word_scores(self, log_p: Tensor, word_lengths: Ints) -> Tensor:
        return log_p[starts_of(word_lengths), :-1]


class MajorityVote(FirstPiece):
    """Characters inherit their word's label, and vote on it; summed log-probability breaks ties."""

    view = View((1,), "pieces")

    def labels(self, tags: Tensor, word_lengths: Ints, ways: int) -> Tensor:
        return tags.repeat_interleave(torch.as_tensor(word_lengths, device=tags.device))

    def word_scores(self, log_p: Tensor, word_lengths: Ints) -> Tensor:
        characters = torch.arange(len(log_p), device=log_p.device)
        starts = torch.as_tensor(starts_of(word_lengths), device=log_p.device)
        ballots = functional.one_hot(log_p.argmax(dim=1), log_p.shape[1]).float()
        shares, mean_log_p = (
            functional.embedding_bag(characters, rows, starts, mode="mean") for rows in (ballots, log_p)
        )
        lengths = torch.as_tensor(word_lengths, device=log_p.device)[:, None]
        # The second term rises with the sum, and is always less than one vote.
        scores: Tensor = shares + 0.5 / (lengths * (1 - mean_log_p))
        return scores


def choose_labelling(model: Model, settings: Paper) -> FirstPiece:
    if model.family == "character":
        return MajorityVote()
    return Continuation() if settings.later_pieces == "continuation" else FirstPiece()

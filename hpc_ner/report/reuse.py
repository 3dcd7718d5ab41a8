"""Episodes reuse the sentences of one test file, so they are not independent. This measures what that adds to an error.

The variance of a mean over E episodes is s²/E plus the covariance of two episodes (docs/statistics.md).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hpc_ner.data.ragged import Ints, starts_of
from hpc_ner.report.metrics import GOLD, Floats


@dataclass(frozen=True)
class Contrasts:
    """The quantities whose errors are wanted: the systems `first`, or their differences from the systems `second`."""

    first: Ints
    second: Ints | None = None

    def squares(self, vectors: Floats) -> Floats:
        """From a vector for each system to a squared length for each contrast."""
        if self.second is None:
            return np.asarray(np.vecdot(vectors, vectors)[self.first])
        # Through products, since the differences themselves would fill the memory. Centred, to keep rounding small.
        vectors = vectors - vectors[0]
        lengths, products = np.vecdot(vectors, vectors), vectors[: self.first.max() + 1] @ vectors.T
        squares = lengths[self.first] + lengths[self.second] - 2 * products[self.first, self.second]
        return np.asarray(np.maximum(squares, 0))

    def larger(self, values: Floats) -> Floats:
        return values[self.first] if self.second is None else np.maximum(values[self.first], values[self.second])


@dataclass(frozen=True, kw_only=True)
class Reuse:
    """How the episodes of a cell share sentences."""

    corpus: str
    """The same for all episode files that were drawn from one test file."""
    episodes_id: str
    query: Ints
    """The query sentences of all episodes, end to end."""
    query_sizes: Ints
    support: Ints
    support_sizes: Ints
    mentions_a_type: float
    support_overlap: float

    def first(self, episodes: int) -> Self:
        query_sizes, support_sizes = self.query_sizes[:episodes], self.support_sizes[:episodes]
        query, support = self.query[: query_sizes.sum()], self.support[: support_sizes.sum()]
        return replace(self, query=query, query_sizes=query_sizes, support=support, support_sizes=support_sizes)


def overlap(sentences: Ints, episodes: int) -> float:
    """The mean share of an episode's sentences that another episode has too, from those of all episodes."""
    uses = np.bincount(sentences)
    return float(uses @ (uses - 1)) / max(1, (episodes - 1) * len(sentences))


def odds(share: float) -> float:
    """Where all episodes have the same sentences, nothing can be learnt of how others would do."""
    return share / (1 - share) if share < 1 else 0.0


def mentions_a_type(counts: Ints) -> float:
    """The harmonic mean, over the types that each query holds. `counts` is [episodes, types, 3]."""
    mentions = counts[..., GOLD][counts[..., GOLD] > 0]
    return float(1 / np.mean(1 / mentions)) if len(mentions) else 1.0


def influence(scores: Floats, scores_without: Floats, query_sizes: Ints) -> Floats:
    """What each query sentence adds to its episode's score, from the score with that sentence left out."""
    change = np.repeat(scores, query_sizes) - scores_without
    change -= np.repeat(np.add.reduceat(change, starts_of(query_sizes)) / query_sizes, query_sizes)
    return change.astype(np.float32)  # a large grid keeps millions


def accuracy_influence(correct: Ints, totals: Ints, query_sizes: Ints) -> Floats:
    """For a score that is an episode's sum of `correct` over its sum of `totals`, both given by sentence."""
    right, whole = (np.add.reduceat(values, starts_of(query_sizes)) for values in (correct, totals))
    without = (np.repeat(right, query_sizes) - correct) / np.maximum(np.repeat(whole, query_sizes) - totals, 1)
    return influence(right / whole, without, query_sizes)


@dataclass(frozen=True)
class FileErrors:
    """What one file's episodes and query sentences add to a mean, each divided by √(E(E-1))."""

    reuse: Reuse
    by_episode: Floats
    by_query_sentence: Floats


def weighted_sum(vectors: Sequence[Floats], weight: float) -> Floats:
    """A shorter vector stands for the first episodes."""
    total = np.zeros(max(map(len, vectors)), dtype=vectors[0].dtype)
    for vector in vectors:
        total[: len(vector)] += vector
    return total * weight


def add_errors(parts: Sequence[FileErrors], weight: float) -> FileErrors:
    """Of cells on the same episodes, such as those of several shots."""
    longest = max((part.reuse for part in parts), key=lambda reuse: (len(reuse.query), len(reuse.support)))
    return FileErrors(
        replace(longest, support_overlap=max((part.reuse.support_overlap for part in parts), key=odds)),
        weighted_sum([part.by_episode for part in parts], weight),
        weighted_sum([part.by_query_sentence for part in parts], weight),
    )


def episode_covariance(systems: Sequence[FileErrors], contrasts: Contrasts) -> Floats:
    """Of two episodes of one file: measured for the query sentences that they share, and bounded for the supports."""
    reuse, episodes, squares = systems[0].reuse, len(systems[0].by_episode), contrasts.squares
    by_use = np.array([errors.by_query_sentence for errors in systems], dtype=np.float64)
    within = squares(by_use)
    by_sentence = np.array([np.bincount(reuse.query, uses, reuse.support.max() + 1) for uses in by_use])
    by_episode = np.array([errors.by_episode for errors in systems])
    from_queries = np.maximum(squares(by_sentence) - within, 0)
    # The jackknife overstates a query's own variance by n/(n-1), where a type has n mentions in it.
    # F1's curvature adds more, and simulation with 33 types needs the correction twice.
    query_variance = ((episodes - 1) * within - from_queries) * (1 - 1 / reuse.mentions_a_type) ** 2
    sharing = contrasts.larger(np.array([odds(errors.reuse.support_overlap) for errors in systems]))
    from_supports = np.maximum(episodes * squares(by_episode) - query_variance, 0) * sharing

    # A sentence that is hard as a query, such as a mislabelled one, tends to teach badly as a support too.
    in_support = np.add.reduceat(by_sentence[:, reuse.support], starts_of(reuse.support_sizes), axis=1)
    product = (squares(by_episode + in_support) - squares(by_episode - in_support)) / 4
    # The second term makes up for a support sentence's absence from the same episode's query.
    from_both = product * (1 + sharing) + from_queries * sharing
    return np.asarray(from_queries + from_supports + 2 * np.clip(from_both, 0, np.sqrt(from_queries * from_supports)))

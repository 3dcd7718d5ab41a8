"""Means with their uncertainty, and paired tests between them. docs/statistics.md gives the formulas.

An estimate keeps what each episode, query sentence and seed adds to its error. Averages and differences are then sums
of those vectors, which accounts for whatever their parts share: the queries of all shots, or one training.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from hpc_ner.data.ragged import Ints
from hpc_ner.report.metrics import Floats
from hpc_ner.report.reuse import Contrasts, FileErrors, Reuse, add_errors, episode_covariance, weighted_sum

ALPHA = 0.05
MAX_ALL_PAIRS = 40
"""Among more rivals than this, only the pairs with the best are tested."""
ASSUMED_SEED_STD = 0.02
MAX_ADVISED_SEEDS = 20
_ROUNDING = 1e-12
_SMALLEST_P = 1e-30


@dataclass(frozen=True, kw_only=True)
class Estimate:
    mean: float
    by_episode: Floats
    by_seed: Mapping[int, float]
    """The length of each of the two is a standard error, were the episodes independent."""
    by_file: Mapping[str, FileErrors] = field(default_factory=dict)
    """By episodes id."""
    episodes: int
    seeds: int
    lacks_seeds: bool = False
    """Whether it rests on a training that was run with one seed, whose variance is therefore unknown."""

    @cached_property
    def _seed_error(self) -> float:
        return float(np.linalg.norm(list(self.by_seed.values())))

    @cached_property
    def degrees_of_freedom(self) -> int:
        """A small file's variance is itself uncertain, about as if it came from a third of its sentences."""
        sentences = sum(np.count_nonzero(np.bincount(errors.reuse.query)) for errors in self.by_file.values())
        return min(self.episodes - 1, max(1, int(sentences) // 3)) if self.by_file else self.episodes - 1

    @property
    def episode_std(self) -> float | None:
        return float(np.linalg.norm(self.by_episode)) * self.episodes**0.5 if self.episodes > 1 else None

    @property
    def seed_std(self) -> float | None:
        return self._seed_error * self.seeds**0.5 if self.seeds > 1 else None

    @cached_property
    def margin(self) -> float | None:
        """Half the 95% interval."""
        if self.episodes < 2:
            return None
        error = _sampling_error([self], Contrasts(np.array([0])))
        return float(_margin(ALPHA, error, self._seed_error, self.degrees_of_freedom, self.seeds)[0])

    @property
    def low(self) -> float | None:
        return None if self.margin is None else max(0.0, self.mean - self.margin)

    @property
    def high(self) -> float | None:
        return None if self.margin is None else min(1.0, self.mean + self.margin)


def estimate(
    scores: Mapping[int, Floats],
    influences: Sequence[Floats] = (),
    reuse: Reuse | None = None,
    *,
    is_trained: bool = False,
) -> Estimate:
    """From each seed's scores on the same episodes, and the influence of each query sentence on them."""
    table = np.array(list(scores.values()))
    seeds, episodes = table.shape
    by_episode, by_file = _shares_of_error(table.mean(axis=0)), {}
    if reuse:
        by_query_sentence = weighted_sum(influences, _scale(episodes) / seeds)
        by_file[reuse.episodes_id] = FileErrors(reuse, by_episode, by_query_sentence)
    return Estimate(
        mean=fmean(table.ravel().tolist()),
        by_episode=by_episode,
        by_seed=dict(zip(scores, _shares_of_error(table.mean(axis=1)).tolist(), strict=True)),
        by_file=by_file,
        episodes=episodes,
        seeds=seeds,
        lacks_seeds=is_trained and seeds == 1,
    )


def _scale(samples: int) -> float:
    return float(max(samples * (samples - 1), 1) ** -0.5)


def _shares_of_error(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) * _scale(len(values)))


def average(parts: Sequence[Estimate]) -> Estimate:
    """Each part weighs the same, however many episodes it has."""
    if len(parts) == 1:
        return parts[0]
    by_seed: dict[int, float] = defaultdict(float)
    by_file = defaultdict(list)
    for part in parts:
        for seed, share in part.by_seed.items():
            by_seed[seed] += share / len(parts)
        for file, errors in part.by_file.items():
            by_file[file].append(errors)
    return Estimate(
        mean=fmean(part.mean for part in parts),
        by_episode=weighted_sum([part.by_episode for part in parts], 1 / len(parts)),
        by_seed=by_seed,
        by_file={file: add_errors(errors, 1 / len(parts)) for file, errors in by_file.items()},
        episodes=min(part.episodes for part in parts),
        seeds=min((part.seeds for part in parts if part.seeds > 1), default=1),
        lacks_seeds=any(part.lacks_seeds for part in parts),
    )


def _sampling_error(systems: Sequence[Estimate], contrasts: Contrasts) -> Floats:
    """The standard error that other episodes, drawn from other sentences, would show."""
    by_corpus: dict[str, Floats] = {}
    for episodes_id, errors in systems[0].by_file.items():
        covariance = episode_covariance([system.by_file[episodes_id] for system in systems], contrasts)
        # Episode files of one corpus, such as those of its fine and coarse types, may hold the same sentences.
        by_corpus[errors.reuse.corpus] = by_corpus.get(errors.reuse.corpus, 0) + np.sqrt(covariance)
    if_independent = contrasts.squares(np.array([system.by_episode for system in systems]))
    return np.sqrt(if_independent + sum(error**2 for error in by_corpus.values()))


def _margin(
    alpha: Floats | float, sampling_error: Floats, seed_error: Floats | float, degrees: int, seeds: Ints | int
) -> Floats:
    """Student's for each source, added in squares: unlike Welch's, it holds its level with two or three seeds."""
    of_seeds = stdtrit(np.maximum(seeds - 1, 1), alpha / 2) * seed_error
    return np.asarray(np.hypot(stdtrit(degrees, alpha / 2) * sampling_error, of_seeds))


class Pair(NamedTuple):
    """`first` and `second` number the rivals, and the first has the higher mean."""

    first: int
    second: int
    difference: float
    margin: float | None
    p: float | None
    p_holm: float | None
    """All three are None where a rival lacks seeds."""

    @property
    def interval(self) -> tuple[float | None, float | None]:
        return (None, None) if self.margin is None else (self.difference - self.margin, self.difference + self.margin)

    @property
    def is_significant(self) -> bool:
        return self.p_holm is not None and self.p_holm < ALPHA


def compare(rivals: Sequence[Estimate]) -> list[Pair]:
    """Rivals on the same two or more episodes, best first. The best was picked after the fact, so all pairs count."""
    count, degrees = len(rivals), rivals[0].degrees_of_freedom
    first, second = np.triu_indices(count, 1) if count <= MAX_ALL_PAIRS else np.divmod(np.arange(1, count), count)
    contrasts = Contrasts(first, second)
    all_seeds = sorted({seed for rival in rivals for seed in rival.by_seed})
    by_seed = np.array([[rival.by_seed.get(seed, 0.0) for seed in all_seeds] for rival in rivals])
    sampling_error, seed_error = _sampling_error(rivals, contrasts), np.sqrt(contrasts.squares(by_seed))
    means, seeds = np.array([rival.mean for rival in rivals]), np.array([rival.seeds for rival in rivals])
    seeds = np.where(seeds > 1, seeds, seeds.max())
    difference, fewest_seeds = means[first] - means[second], np.minimum(seeds[first], seeds[second])
    lacks_seeds = np.array([rival.lacks_seeds for rival in rivals])
    untested = lacks_seeds[first] | lacks_seeds[second]
    p = np.where(untested, 1, _p_values(np.abs(difference), sampling_error, seed_error, degrees, fewest_seeds))
    tests = (_margin(ALPHA, sampling_error, seed_error, degrees, fewest_seeds), p, holm(p, _pairs_among(count)))
    columns = (first, second, difference, *(np.where(untested, np.array(None), values) for values in tests))
    return list(map(Pair, *(values.tolist() for values in columns)))


def _pairs_among(rivals: int) -> int:
    return rivals * (rivals - 1) // 2


def seeds_to_settle(rivals: Sequence[Estimate], other: int) -> int | None:
    """The fewest seeds under which the best's lead over `other` would be significant, if any number would do."""
    best, second = rivals[0], rivals[other]
    sampling_error = _sampling_error([best, second], Contrasts(np.array([0]), np.array([1])))
    for seeds in range(2, MAX_ADVISED_SEEDS + 1):
        seed_error, alpha = ASSUMED_SEED_STD * (2 / seeds) ** 0.5, ALPHA / _pairs_among(len(rivals))
        if _margin(alpha, sampling_error, seed_error, best.degrees_of_freedom, seeds) < best.mean - second.mean:
            return seeds
    return None


def _p_values(distance: Floats, sampling_error: Floats, seed_error: Floats, degrees: int, seeds: Ints) -> Floats:
    """The level at which the interval just reaches zero."""
    p: Floats = 2 * stdtr(degrees, -distance / np.maximum(sampling_error, _ROUNDING))
    if (at := seed_error > _ROUNDING).any():
        low, high = np.full(at.sum(), np.log(_SMALLEST_P)), np.zeros(at.sum())
        for _ in range(24):
            middle = (low + high) / 2
            holds_zero = _margin(np.exp(middle), sampling_error[at], seed_error[at], degrees, seeds[at]) > distance[at]
            low, high = np.where(holds_zero, middle, low), np.where(holds_zero, high, middle)
        p[at] = np.exp(high)
    return np.where(distance > _ROUNDING, p, 1.0)


def holm(p: Floats, family: int) -> Floats:
    """Adjusted p-values. Members of the family that were not tested count as p = 1."""
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * (family - np.arange(len(p)))), 1)
    return adjusted

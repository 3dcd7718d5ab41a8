"""Means with their uncertainty, and paired tests between them. docs/reports.md gives the formulas.

Seeds share their episodes, so scores form a table of seeds by episodes with two sources of chance. An estimate keeps
what each episode and each seed adds to its error. Averages and differences are then sums of those vectors, which
accounts for whatever their parts share: the queries of all shots, or one training for all languages.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from hpc_ner.data.ragged import Ints
from hpc_ner.report.metrics import Floats

ALPHA = 0.05
MAX_ALL_PAIRS = 40
"""Among more rivals than this, only the pairs with the best are tested."""
_ROUNDING = 1e-12
_SMALLEST_P = 1e-30


@dataclass(frozen=True, kw_only=True)
class Estimate:
    mean: float
    by_episode: Floats
    by_seed: Mapping[int, float]
    """The length of each of the two is a standard error."""
    episodes: int
    seeds: int

    @cached_property
    def _errors(self) -> tuple[float, float]:
        return float(np.linalg.norm(self.by_episode)), float(np.linalg.norm(list(self.by_seed.values())))

    @property
    def episode_std(self) -> float | None:
        return self._errors[0] * self.episodes**0.5 if self.episodes > 1 else None

    @property
    def seed_std(self) -> float | None:
        return self._errors[1] * self.seeds**0.5 if self.seeds > 1 else None

    @cached_property
    def margin(self) -> float | None:
        """Half the 95% interval."""
        return float(_margin(ALPHA, *self._errors, self.episodes, self.seeds)) if self.episodes > 1 else None

    @property
    def low(self) -> float | None:
        return None if self.margin is None else max(0.0, self.mean - self.margin)

    @property
    def high(self) -> float | None:
        return None if self.margin is None else min(1.0, self.mean + self.margin)


def estimate(scores: Mapping[int, Floats]) -> Estimate:
    """From each seed's scores on the same episodes."""
    table = np.array(list(scores.values()))
    by_seed = dict(zip(scores, _shares_of_error(table.mean(axis=1)).tolist(), strict=True))
    return Estimate(
        mean=fmean(table.ravel().tolist()),
        by_episode=_shares_of_error(table.mean(axis=0)),
        by_seed=by_seed,
        episodes=table.shape[1],
        seeds=len(table),
    )


def _shares_of_error(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) / max(len(values) * (len(values) - 1), 1) ** 0.5)


def average(parts: Sequence[Estimate]) -> Estimate:
    """Each part weighs the same, however many episodes it has."""
    by_episode = np.zeros(max(len(part.by_episode) for part in parts))
    by_seed: dict[int, float] = defaultdict(float)
    for part in parts:
        by_episode[: len(part.by_episode)] += part.by_episode / len(parts)
        for seed, share in part.by_seed.items():
            by_seed[seed] += share / len(parts)
    return Estimate(
        mean=fmean(part.mean for part in parts),
        by_episode=by_episode,
        by_seed=by_seed,
        episodes=min(part.episodes for part in parts),
        seeds=min((part.seeds for part in parts if part.seeds > 1), default=1),
    )


def _margin(
    alpha: ArrayLike, episode_error: ArrayLike, seed_error: ArrayLike, episodes: int, seeds: ArrayLike
) -> Floats:
    """Student's for each source, added in squares: unlike Welch's, it holds its level with two or three seeds."""
    tail = np.asarray(alpha) / 2
    of_seeds = stdtrit(np.maximum(np.subtract(seeds, 1), 1), tail) * seed_error
    return np.asarray(np.hypot(stdtrit(episodes - 1, tail) * episode_error, of_seeds))


@dataclass(frozen=True, kw_only=True)
class Pairs:
    """Paired tests, as arrays. `first` and `second` number the rivals, and the first has the higher mean."""

    first: Ints
    second: Ints
    difference: Floats
    margin: Floats
    p: Floats
    p_holm: Floats

    def __iter__(self) -> Iterator[tuple[int, int, float, float, float, float]]:
        return zip(*(values.tolist() for values in vars(self).values()), strict=True)


def compare(rivals: Sequence[Estimate]) -> Pairs:
    """Rivals on the same two or more episodes, best first. The best was picked after the fact, so all pairs count."""
    count = len(rivals)
    first, second = np.triu_indices(count, 1) if count <= MAX_ALL_PAIRS else np.divmod(np.arange(1, count), count)
    all_seeds = sorted({seed for rival in rivals for seed in rival.by_seed})
    means, seeds = np.array([rival.mean for rival in rivals]), np.array([rival.seeds for rival in rivals])
    by_episode = np.array([rival.by_episode for rival in rivals])
    by_seed = np.array([[rival.by_seed.get(seed, 0.0) for seed in all_seeds] for rival in rivals])
    errors = [np.linalg.norm(shares[first] - shares[second], axis=1) for shares in (by_episode, by_seed)]
    seeds = np.where(seeds > 1, seeds, seeds.max())
    difference, fewest_seeds = means[first] - means[second], np.minimum(seeds[first], seeds[second])
    p = _p_values(np.abs(difference), errors[0], errors[1], rivals[0].episodes, fewest_seeds)
    margin = _margin(ALPHA, errors[0], errors[1], rivals[0].episodes, fewest_seeds)
    p_holm = holm(p, family=count * (count - 1) // 2)
    return Pairs(first=first, second=second, difference=difference, margin=margin, p=p, p_holm=p_holm)


def _p_values(distance: Floats, episode_error: Floats, seed_error: Floats, episodes: int, seeds: Ints) -> Floats:
    """The level at which the interval just reaches zero. Where seeds agree, that is the paired t-test."""
    p: Floats = 2 * stdtr(episodes - 1, -distance / np.maximum(episode_error, _ROUNDING))
    if (at := seed_error > _ROUNDING).any():
        low, high = np.full(at.sum(), np.log(_SMALLEST_P)), np.zeros(at.sum())
        for _ in range(24):
            middle = (low + high) / 2
            holds_zero = _margin(np.exp(middle), episode_error[at], seed_error[at], episodes, seeds[at]) > distance[at]
            low, high = np.where(holds_zero, middle, low), np.where(holds_zero, high, middle)
        p[at] = np.exp(high)
    return np.where(distance > _ROUNDING, p, 1.0)


def holm(p: Floats, family: int) -> Floats:
    """Adjusted p-values. Members of the family that were not tested count as p = 1."""
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * (family - np.arange(len(p)))), 1)
    return adjusted

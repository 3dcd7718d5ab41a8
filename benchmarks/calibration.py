"""How often the report's intervals and tests are right, when a whole study is repeated on a new test file.

    python -m benchmarks.calibration [--trials 1000]

Each trial makes a file, draws episodes from it with the real sampler, and scores three simulated systems: two of equal
skill, and a weaker one.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import stats

from hpc_ner.config import Episodes
from hpc_ner.data.ragged import Ints, lengths_of, ranges, starts_of
from hpc_ner.data.sampler import Sampler
from hpc_ner.data.tags import Sentence, bio_names
from hpc_ner.report.estimates import ALPHA, Estimate, compare, estimate
from hpc_ner.report.metrics import Floats, count_entities, leave_one_out_f1, macro_f1
from hpc_ner.report.reuse import Reuse, influence, mentions_a_type, overlap

EPISODES = 100


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """The standard deviations of what is added to a system's skill at a word. It is right where the sum is over 0."""

    sentence: float = 1.0
    """Fixed for each system and word, as a deterministic system's quirks are."""
    support: float = 0.0
    """From the support sentences of the word's type, each of which always teaches as well or as badly."""
    noise: float = 0.0
    training: float = 0.0
    seeds: int = 1


SCENARIOS = {
    "deterministic": Scenario(),
    "support matters": Scenario(sentence=0.6, support=0.6, noise=0.5),
    "trained, 2 seeds": Scenario(sentence=0.8, support=0.3, noise=0.5, training=0.05, seeds=2),
    "trained, 5 seeds": Scenario(sentence=0.8, support=0.3, noise=0.5, training=0.05, seeds=5),
}
DESIGNS = [(100, 4, 1), (100, 4, 5), (900, 4, 1), (900, 33, 5), (12_000, 4, 5)]
"""Sentences, types and shots."""


def make_file(sentences: int, types: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Tags and sentence lengths. Types follow Zipf's law, and each word is an entity but for a sentence's last."""
    lengths, frequencies = rng.choice([2, 3, 4], sentences, p=[0.6, 0.3, 0.1]), 1 / np.arange(2, types + 2)
    tags = 2 * rng.choice(types, lengths.sum(), p=frequencies / frequencies.sum()) + 1
    tags[np.cumsum(lengths) - 1] = 0
    return tags, lengths


class Study:
    """A test file with its episodes."""

    def __init__(self, tags: Ints, lengths: Ints, episodes: Episodes, shots: int, rng: np.random.Generator) -> None:
        self.tags, self.types, self.rng = tags, int(tags.max() + 1) // 2, rng
        names = np.array(bio_names(map(str, range(self.types))))[tags].tolist()
        pool = [
            Sentence((str(number),) * length, tuple(names[start : start + length]))
            for number, (start, length) in enumerate(zip(starts_of(lengths).tolist(), lengths.tolist(), strict=True))
        ]
        sampler = Sampler(pool, episodes, "simulated")
        draws = [sampler.draw(index, shots) for index in range(EPISODES)]
        queries = [np.array([int(words[0]) for words, _ in draw.query]) for draw in draws]
        supports = [np.array([int(words[0]) for shot in draw.shots for words, _ in shot]) for draw in draws]

        def words_of(sets: list[Ints]) -> tuple[Ints, Ints]:
            """The words of all sets, and the episode of each."""
            numbers = np.concatenate(sets)
            episodes = np.repeat(np.arange(EPISODES), lengths_of(sets))
            return ranges(starts_of(lengths)[numbers], lengths[numbers]), np.repeat(episodes, lengths[numbers])

        self.query, self.support = words_of(queries), words_of(supports)
        gold, query_lengths = tags[self.query[0]], lengths[np.concatenate(queries)]
        self.reuse = Reuse(
            corpus="simulated",
            episodes_id="",
            query=np.concatenate(queries),
            query_sizes=lengths_of(queries),
            mentions_a_type=mentions_a_type(
                count_entities(gold, gold, query_lengths, np.bincount(self.query[1]), self.types)
            ),
            support=np.concatenate(supports),
            support_sizes=lengths_of(supports),
            support_overlap=overlap(np.concatenate(supports), EPISODES),
        )
        self.lengths, self.difficulty = query_lengths, self.rng.normal(0, 0.5, len(self.tags))

    def run_system(self, scenario: Scenario, skill: float) -> tuple[Estimate, Floats]:
        """Its estimate, and its score in each episode."""
        rng, (words, episodes) = self.rng, self.query
        gold = self.tags[words]
        ease = self.difficulty + rng.normal(0, scenario.sentence, len(self.tags))
        level = skill + 1.0 * (gold == 0) + ease[words]
        level += scenario.support * self._teaching(ease / ease.std())[episodes, gold]
        mistakes = (2 * rng.integers(self.types, size=len(self.tags)) + 1) * (rng.random(len(self.tags)) < 0.5)
        scores, influences, sizes = {}, [], self.reuse.query_sizes
        for seed in range(scenario.seeds):
            is_right = level + rng.normal(0, scenario.training) + rng.normal(0, scenario.noise, len(gold)) > 0
            predicted = np.where(is_right, gold, mistakes[words])
            counts = count_entities(gold, predicted, self.lengths, np.bincount(episodes), self.types)
            scores[seed] = macro_f1(counts)
            without = leave_one_out_f1(counts, gold, predicted, self.lengths, sizes)
            influences.append(influence(scores[seed], without, sizes))
        found = estimate(scores, influences, self.reuse, is_trained=scenario.training > 0)
        return found, np.mean(list(scores.values()), axis=0)

    def _teaching(self, ease: Floats) -> Floats:
        """[episodes, tags]: how well each support teaches each tag, with a variance of 1. Easy words teach better."""
        words, episodes = self.support
        sums, examples = np.zeros((2, EPISODES, 2 * self.types + 1))
        np.add.at(sums, (episodes, self.tags[words]), (0.6 * ease + 0.8 * self.rng.normal(size=len(ease)))[words])
        np.add.at(examples, (episodes, self.tags[words]), 1)
        return np.asarray(sums / np.sqrt(np.maximum(examples, 1)))


@dataclass(frozen=True, kw_only=True)
class Rates:
    false_alarms: float
    t_test_false_alarms: float
    """Of a paired t-test over episodes."""
    coverage: float
    gap: float
    power: float
    best_power: float
    """Of a test that is told the true standard error."""


def simulate(sentences: int, types: int, shots: int, trials: int) -> Iterator[tuple[str, Rates]]:
    # A gap that the file can show, though not always.
    handicap = 0.04 + 5 / sentences**0.5
    rows: dict[str, list[tuple[float, ...]]] = {name: [] for name in SCENARIOS}
    for trial in range(trials):
        rng = np.random.default_rng([sentences, types, shots, trial])
        study = Study(*make_file(sentences, types, rng), Episodes(seed=trial), shots, rng)
        for name, scenario in SCENARIOS.items():
            (one, scores), (twin, twin_scores), (weaker, _) = (
                study.run_system(scenario, skill) for skill in (0.3, 0.3, 0.3 - handicap)
            )
            (equal,), (unequal,) = compare([one, twin]), compare([one, weaker])
            t_test = stats.ttest_rel(scores, twin_scores).pvalue < ALPHA
            found = unequal.is_significant and unequal.difference > 0
            rows[name].append((equal.is_significant, t_test, one.mean, one.margin or 0, unequal.difference, found))
    for name, values in rows.items():
        alarms, t_test, means, margins, gaps, found = np.array(values).T
        yield (
            name,
            Rates(
                false_alarms=alarms.mean(),
                t_test_false_alarms=t_test.mean(),
                coverage=np.mean(np.abs(means - means.mean()) <= margins),
                gap=gaps.mean(),
                power=found.mean(),
                best_power=np.mean(gaps > stats.norm.isf(ALPHA / 2) * gaps.std()),
            ),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    print("| Sentences, types, shots | Systems | False alarms | Of a t-test | Coverage | Gap | Power | Best power |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for sentences, types, shots in DESIGNS:
        for name, rates in simulate(sentences, types, shots, trials):
            print(
                f"| {sentences:,}, {types}, {shots} | {name} | {rates.false_alarms:.1%} "
                f"| {rates.t_test_false_alarms:.0%} | {rates.coverage:.1%} | {rates.gap:.2f} | {rates.power:.0%} "
                f"| {rates.best_power:.0%} |"
            )


if __name__ == "__main__":
    main()

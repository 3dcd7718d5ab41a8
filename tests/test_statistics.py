import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from seqeval.metrics.sequence_labeling import get_entities

from benchmarks.calibration import simulate
from hpc_ner.data.ragged import lengths_of
from hpc_ner.data.tags import bio_names
from hpc_ner.report.estimates import MAX_ALL_PAIRS, average, compare, estimate, holm
from hpc_ner.report.metrics import ERROR_KINDS, count_entities, count_errors, leave_one_out_f1, macro_f1

NAMES = bio_names("XY")
TAG = st.sampled_from([0, 0, 0, 1, 2, 3, 4])


def of_table(table):
    return estimate(dict(enumerate(np.atleast_2d(table))))


def test_independent_episodes_give_scipys_interval_and_paired_test():
    rng = np.random.default_rng(0)
    scores = rng.random(30) / 2 + rng.normal([[0.3], [0.28], [0.2]], 0.05, (3, 30))
    own = of_table(scores[0])
    assert (own.low, own.high) == pytest.approx(stats.ttest_1samp(scores[0], 0).confidence_interval())
    assert own.episode_std == pytest.approx(stats.tstd(scores[0]))
    pairs = list(compare(list(map(of_table, scores))))
    assert [pair[:2] for pair in pairs] == [(0, 1), (0, 2), (1, 2)]
    for first, second, gap, margin, p, _ in pairs:
        expected = stats.ttest_rel(scores[first], scores[second])
        assert p == pytest.approx(expected.pvalue)
        assert (gap - margin, gap + margin) == pytest.approx(expected.confidence_interval())


def test_seeds_that_agree_add_no_certainty():
    first, second = np.random.default_rng(0).random((2, 20))
    copies = [of_table([scores] * 5) for scores in (first, second)]
    assert copies[0].margin == pytest.approx(of_table(first).margin)
    assert compare(copies)[0].p == pytest.approx(stats.ttest_rel(first, second).pvalue)


def test_seeds_that_differ_only_by_an_offset_are_tested_as_scipy_tests_their_means():
    episodes, offsets = np.random.default_rng(0).random(20), np.array([0.05, 0.09, 0.06, 0.02])
    varying = of_table(episodes + offsets[:, None])
    assert (varying.seed_std, varying.episode_std) == pytest.approx((stats.tstd(offsets), stats.tstd(episodes)))
    assert compare([varying, of_table(episodes)])[0].p == pytest.approx(stats.ttest_1samp(offsets, 0).pvalue, rel=1e-4)


def test_an_average_knows_that_its_parts_share_episodes():
    rng = np.random.default_rng(0)
    shots = rng.random(25) + rng.normal(0, 0.01, (3, 25))
    assert average(list(map(of_table, shots))).margin == pytest.approx(of_table(shots.mean(axis=0)).margin)
    assert average([of_table(np.zeros(3)), of_table(np.ones(30))]).mean == 0.5


@pytest.mark.parametrize(("seeds", "seed_std", "most"), [(1, 0, 0.97), (2, 0.02, 1), (3, 0.005, 1), (5, 0.05, 0.98)])
def test_intervals_cover_the_true_mean(seeds, seed_std, most):
    rng, trials = np.random.default_rng(0), 2000
    skewed = rng.beta(2, 6, (trials, 1, 100)) + rng.normal(0, 0.04, (trials, seeds, 100))
    found = map(of_table, skewed + rng.normal(0, seed_std, (trials, seeds, 1)))
    assert 0.935 < np.mean([own.low <= 0.25 <= own.high for own in found]) <= most


@pytest.mark.parametrize(("seeds", "trials"), [(1, 1000), (3, 400)])
def test_equal_systems_are_rarely_told_apart(seeds, trials):
    rng, alarms = np.random.default_rng(0), []
    for _ in range(trials):
        tables = rng.random(40) + rng.normal(0, 0.05, (6, seeds, 40)) + rng.normal(0, 0.02 * (seeds > 1), (6, seeds, 1))
        pairs = compare(sorted(map(of_table, tables), key=lambda found: -found.mean))
        alarms.append(any(pair.is_significant for pair in pairs))
    assert np.mean(alarms) < 0.06


@given(st.lists(st.floats(0, 1), min_size=1, max_size=6))
def test_holm_is_the_closure_of_bonferroni(p):
    subsets = [own for size in range(1, len(p) + 1) for own in itertools.combinations(range(len(p)), size)]
    expected = [max(min(1, len(own) * min(p[i] for i in own)) for own in subsets if at in own) for at in range(len(p))]
    assert holm(np.array(p), len(p)) == pytest.approx(expected)


def test_among_many_rivals_only_the_best_is_tested_but_every_pair_counts():
    count = MAX_ALL_PAIRS + 1
    pairs = compare(
        [of_table(row) for row in np.random.default_rng(0).normal(-np.arange(count)[:, None], 1, (count, 5))]
    )
    assert [pair[:2] for pair in pairs] == [(0, other) for other in range(1, count)]
    assert min(pair.p_holm for pair in pairs) == pytest.approx(min(pair.p for pair in pairs) * count * (count - 1) / 2)


def test_scores_with_no_variance_are_tested_without_nan():
    pairs = compare([of_table(np.ones(5)), of_table(np.zeros(5)), of_table(np.zeros(5))])
    assert [pair.p_holm for pair in pairs] == pytest.approx([0, 0, 1])


@pytest.mark.parametrize(("sentences", "types", "shots"), [(100, 4, 5), (900, 4, 1), (12_000, 4, 1)])
def test_claims_hold_when_a_study_is_repeated_on_other_sentences(sentences, types, shots):
    """Fewer trials than the manual's table has, so the bounds hold for the mean over the scenarios."""
    rates = dict(simulate(sentences, types, shots, trials=100))
    assert np.mean([found.false_alarms for found in rates.values()]) <= 0.075
    assert np.mean([found.coverage for found in rates.values()]) >= 0.92
    for name in ("deterministic", "support matters"):
        assert rates[name].power >= rates[name].best_power - 0.15
    assert rates["deterministic"].t_test_false_alarms > (0.3 if sentences < 1000 else 0)


@given(st.lists(st.lists(st.lists(st.tuples(TAG, TAG), min_size=1, max_size=5), min_size=1, max_size=4), min_size=1))
def test_leaving_a_sentence_out_equals_scoring_the_others(episodes):
    def count(sentences):
        gold, predicted = np.concatenate([[(0, 0)], *sentences]).T
        return count_entities(gold, predicted, np.array([1, *map(len, sentences)]), np.array([len(gold)]), 2)[0]

    sentences = [sentence for episode in episodes for sentence in episode]
    counts, sizes = np.array(list(map(count, episodes))), lengths_of(episodes)
    others = [episode[:i] + episode[i + 1 :] for episode in episodes for i in range(len(episode))]
    expected = macro_f1(np.array(list(map(count, others))))
    assert leave_one_out_f1(counts, *np.concatenate(sentences).T, lengths_of(sentences), sizes) == pytest.approx(
        expected
    )


@given(st.lists(st.lists(st.tuples(TAG, TAG), min_size=1, max_size=8), min_size=1, max_size=4))
def test_errors_by_kind_follow_their_definitions(sentences):
    expected = dict.fromkeys(ERROR_KINDS, 0)
    for sentence in sentences:
        gold, found = (
            {
                frozenset(range(first, last + 1)): kind
                for kind, first, last in get_entities([NAMES[tag] for tag in side])
            }
            for side in zip(*sentence, strict=True)
        )
        expected["spurious"] += sum(all(map(words.isdisjoint, gold)) for words in found)
        for words, kind in gold.items():
            if words in found:
                expected["type"] += found[words] != kind
            else:
                expected["missed" if all(map(words.isdisjoint, found)) else "boundary"] += 1
    counted = count_errors(*np.concatenate(sentences).T, np.array(list(map(len, sentences))))
    assert counted.tolist() == list(expected.values())

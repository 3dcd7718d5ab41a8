import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics import f1_score

from hpc_ner.data.tags import bio_names
from hpc_ner.methods.focal import class_weights, focal_loss
from hpc_ner.methods.ridge import solve_ridge
from hpc_ner.methods.viterbi import decode_bio, decode_io
from hpc_ner.report.metrics import count_entities, macro_f1, micro_f1

NAMES = bio_names("XYZ")
TAG = st.integers(0, len(NAMES) - 1)
EPISODE = st.lists(st.lists(st.tuples(TAG, TAG), min_size=1, max_size=8), min_size=1, max_size=4)


@given(st.lists(EPISODE, min_size=1, max_size=3))
def test_fast_scorer_equals_seqeval(episodes):
    sentences = [sentence for episode in episodes for sentence in episode]
    gold, predicted = np.concatenate(sentences).T
    words = np.array([sum(map(len, episode)) for episode in episodes])
    counts = count_entities(gold, predicted, np.array(list(map(len, sentences))), words, 3)
    for own, episode in zip(counts, episodes, strict=True):
        sides = [[[NAMES[pair[side]] for pair in sentence] for sentence in episode] for side in (0, 1)]
        if own.any():
            assert macro_f1(own) == pytest.approx(f1_score(*sides, average="macro", zero_division=0))
        assert micro_f1(own) == pytest.approx(f1_score(*sides, average="micro", zero_division=0))


def is_strict(path):
    tags = ["O", *(NAMES[tag] for tag in path)]
    return all(tag[0] != "I" or tag[2:] == before[2:] for before, tag in itertools.pairwise(tags))


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.integers(0, 9999))
def test_viterbi_finds_the_best_strict_path(lengths, seed):
    scores = np.random.default_rng(seed).normal(size=(sum(lengths), 5))
    found = decode_bio(torch.tensor(scores), np.array(lengths)).split(lengths)
    for path, own in zip(found, np.split(scores, np.cumsum(lengths)[:-1]), strict=True):
        paths = filter(is_strict, itertools.product(range(5), repeat=len(own)))
        assert tuple(path.tolist()) == max(paths, key=lambda path: own[range(len(own)), path].sum())


def test_io_decoding_smooths_types_and_opens_each_sentence_with_b():
    scores = torch.tensor([[0, 1, 0], [0, 0.8, 1], [0, 1, 0], [1, 0, 0.0]])
    assert decode_io(scores, np.array([2, 2]), 0.5).tolist() == [1, 2, 1, 0]
    assert decode_io(scores, np.array([2, 2]), 0.1).tolist() == [1, 3, 1, 0]


def test_scores_that_are_not_finite_fail():
    with pytest.raises(FloatingPointError):
        decode_bio(torch.full((2, 3), torch.nan), np.array([2]))


@pytest.mark.parametrize("words", [3, 12])
def test_both_forms_of_ridge_reach_the_minimum(words):
    features, targets = torch.randn(2, words, 7, generator=torch.Generator().manual_seed(0)).split([5, 2], dim=2)
    heads = solve_ridge(features, targets, 0.6)
    assert (features.mT @ (features @ heads - targets) + 0.6 * heads).abs().max() < 1e-4


def test_focal_loss_equals_its_formula():
    tags, p = torch.tensor([0, 0, 0, 1]), torch.tensor([[0.5, 0.3, 0.2]]).expand(4, 3)
    alpha = class_weights(tags, 3)
    assert alpha.tolist() == pytest.approx([2 / 3, 2, 2])
    expected = -3 * (2 / 3) * 0.5**2 * np.log(0.5) - 2 * 0.7**2 * np.log(0.3)
    assert focal_loss(p.log(), tags, alpha[tags], 2).item() == pytest.approx(expected)

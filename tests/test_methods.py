import itertools
import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from hpc_ner.config import BUILT_IN_METHODS, Methods
from hpc_ner.data.store import Spelt
from hpc_ner.methods import ridge
from hpc_ner.methods.base import Problem, Taught, Words
from hpc_ner.methods.registry import build_method
from hpc_ner.methods.rivals import count_transitions, neighbour_scores, prototype_scores, spread_transitions
from hpc_ner.methods.shapes import CAPITALISED, CAPITALS, NUMBER, PLAIN, SYMBOLS, shape_of
from hpc_ner.methods.viterbi import decode_spans
from hpc_ner.models.views import View, value_maps
from tests.builders import load_tiny, read_csv

CLOSED_FORM = [name for name in BUILT_IN_METHODS if name != "paper"]
WIDTH = 48


def make_words(sentences, seed, noise):
    """A word's vector is its class's, plus one for continuing an entity, plus noise."""
    tags = torch.tensor([tag for sentence in sentences for tag in sentence])
    centres = torch.randn(9, WIDTH, generator=torch.Generator().manual_seed(0))
    vectors = centres[(tags + 1) // 2] + centres[-1] * ((tags > 0) & (tags % 2 == 0))[:, None]
    vectors += noise * torch.randn(vectors.shape, generator=torch.Generator().manual_seed(seed))
    spelt = [Spelt(np.zeros(len(own), dtype=int), np.ones(len(own), dtype=int)) for own in sentences]
    return Words(spelt, [("word",) * len(own) for own in sentences], vectors)


def make_problem(support, query, ways=2, noise=0.1):
    return Problem(
        types=[f"T{at}" for at in range(ways)],
        support=make_words(support, 1, noise),
        support_tags=torch.tensor([tag for sentence in support for tag in sentence]),
        query=make_words(query, 2, noise),
        seed=0,
    )


def random_tags(count, seed):
    rng, parts = random.Random(seed), [[0], [0], [0, 0], [1, 0], [1, 2, 0], [3, 0], [3, 4, 4, 0]]
    return [[tag for part in rng.choices(parts, k=rng.randint(1, 5)) for tag in part] for _ in range(count)]


def predict(name, *problems, taught=None, settings=None):
    network = SimpleNamespace(config=SimpleNamespace(model_type="bert"), named_modules=list)
    method = build_method(name, settings or Methods(), SimpleNamespace(network=network), taught)
    return method.predict(problems).tags.tolist()


@pytest.mark.parametrize("name", CLOSED_FORM)
@pytest.mark.parametrize("sentences", [8, 400])
def test_clear_entities_are_found(name, sentences):
    query = random_tags(10, 1)
    assert predict(name, make_problem(random_tags(sentences, 0), query)) == list(itertools.chain(*query))


@pytest.mark.parametrize("name", CLOSED_FORM)
def test_a_result_depends_on_neither_other_episodes_nor_other_query_sentences(name):
    problems = [make_problem(random_tags(size, size), random_tags(20 - size, 9), noise=2) for size in (2, 12, 5)]
    problems.insert(1, make_problem([[0, 0]], [[1, 2]]))
    alone = [predict(name, problem) for problem in problems]
    assert predict(name, *problems) == list(itertools.chain(*alone))
    query = problems[2].query
    words = int(query.sentence_lengths[:3].sum())
    shorter = replace(problems[2], query=Words(query.sentences[:3], query.texts[:3], query.vectors[:words]))
    assert predict(name, shorter) == alone[2][:words]


@pytest.mark.parametrize("name", CLOSED_FORM)
@pytest.mark.parametrize(
    ("support", "ways", "possible"),
    [
        ([[1, 2], [3]], 2, {0, 1, 2, 3, 4}),
        ([[0, 3, 4, 0], [0, 0]], 3, {0, 3, 4}),
        ([[0, 1, 2, 0]], 1, {0, 1, 2}),
        ([[1]], 1, {0, 1, 2}),
        ([[0, 0, 0]], 2, {0}),
    ],
)
def test_odd_supports_give_their_own_types_alone(name, support, ways, possible):
    tags = predict(name, make_problem(support, support + random_tags(5, 0), ways))
    assert set(tags) <= possible
    assert tags[: sum(map(len, support))] == list(itertools.chain(*support))


def test_ridge_splits_entities_of_one_type_that_touch():
    support = [*random_tags(12, 0), [0, 1, 2, 1, 2, 0], [3, 3, 4, 0]]
    assert predict("ridge", make_problem(support, [[0, 1, 2, 1, 2], [1, 0]])) == [0, 1, 2, 1, 2, 1, 0]


def test_ridge_keeps_a_fit_for_the_same_support_alone(monkeypatch):
    solved, method = [], ridge.RidgeMethod(Methods().ridge, None)
    monkeypatch.setattr(ridge, "solve_ridge", lambda *own, solve=ridge.solve_ridge: solved.append(1) or solve(*own))
    problem = make_problem([[0, 1, 0, 3]] * 3, [[1, 0, 3]])
    assert method.predict([problem]).tags.tolist() == [1, 0, 3]
    assert method.predict([replace(problem, query=make_words([[3, 0]], 5, 0.1))]).tags.tolist() == [3, 0]
    assert len(solved) == 2
    assert method.predict([replace(problem, support_tags=torch.tensor([0, 3, 0, 1] * 3))]).tags.tolist() == [3, 0, 1]


def test_ridge_learns_from_sentences_with_no_entity():
    lookalike = [[0, 5, 0]]
    problem = make_problem([[0, 1, 0], [1, 0, 0], *lookalike * 3], lookalike, ways=1)
    for words, rows in ((problem.support, [7, 10, 13]), (problem.query, [1])):
        words.vectors[rows] = 0.5 * words.vectors[rows] + problem.support.vectors[1]
    problem.support_tags[problem.support_tags == 5] = 0
    fewer = Words(problem.support.sentences[:2], problem.support.texts[:2], problem.support.vectors[:6])
    assert predict("ridge", replace(problem, support=fewer, support_tags=problem.support_tags[:6])) == [0, 1, 0]
    assert predict("ridge", problem) == [0, 0, 0]


@pytest.mark.parametrize("seed", range(5))
def test_span_decoding_equals_trying_every_tagging(seed):
    word, begin, end, join = torch.randn(4, 7, generator=torch.Generator().manual_seed(seed))

    def total(tags, start):
        score = 0
        for at, (before, tag, after) in enumerate(zip((0, *tags), tags, (*tags[1:], 0), strict=False), start):
            if (before, tag) == (0, 2):
                return -np.inf
            if tag:
                score += word[at] + (join[at] if tag == 2 else begin[at] - 0.3 * bool(before)) + end[at] * (after != 2)
        return score

    best = [
        max(itertools.product(range(3), repeat=length), key=lambda tags, start=start: total(tags, start))
        for start, length in ((0, 2), (2, 5))
    ]
    assert decode_spans(word, begin, end, join, np.array([2, 5]), 0.3).tolist() == [*best[0], *best[1]]


def test_the_rivals_scores_are_their_papers_distances():
    problem = make_problem(random_tags(6, 0), random_tags(3, 1), noise=1)
    support, query, classes = problem.support.vectors, problem.query.vectors, problem.support_classes
    members = torch.eye(3)[classes]
    means = torch.stack([support[classes == own].mean(dim=0) for own in range(3)])
    expected = -torch.cdist(query, means).square()
    torch.testing.assert_close(prototype_scores(support, members, query).softmax(1), expected.softmax(1))
    distances = torch.cdist(*map(torch.nn.functional.normalize, (query, support))).square()
    expected = torch.stack([-distances[:, classes == own].amin(dim=1) for own in range(3)], dim=1)
    torch.testing.assert_close(neighbour_scores(support, members, query), expected)


def test_structshot_shares_abstract_transitions_evenly():
    counts = count_transitions(np.array([0, 1, 2, 3, 5, 0, 0]), np.array([4, 3]))
    assert counts.tolist() == [[2, 0, 2], [2, 0, 2], [2, 2, 2]]
    expected = torch.tensor([[3, 1, 1, 1], [3, 1, 1, 1], [2, 2, 1, 1], [2, 1, 2, 1], [2, 1, 1, 2]]) / 6
    torch.testing.assert_close(spread_transitions(counts, 3, 1).exp(), expected)
    torch.testing.assert_close(spread_transitions(counts, 3, 0).exp(), torch.full((5, 4), 0.25))


def test_structshot_takes_its_transitions_from_a_training():
    problem, settings = make_problem([[0, 1, 0, 3]] * 3, [[0, 1, 0]]), Methods()
    settings.structshot.tau = 0.5
    taught = Taught(keeps_head=False, rows=None, read_tags=lambda: (np.zeros(9999, dtype=int), np.array([9999])))
    assert predict("structshot", problem, settings=settings) == [0, 1, 0]
    assert predict("structshot", problem, settings=settings, taught=taught) == [0, 0, 0]


def test_shapes_hold_in_any_script():
    words = {"Москва": CAPITALISED, "iPod": CAPITALISED, "ΗΠΑ": CAPITALS, "東京": PLAIN, "٣٤": NUMBER, "…": SYMBOLS}
    assert {word: shape_of(word) for word in words} == words


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta", "distilbert", "canine", "t5"])
def test_value_layers_pass_through_the_next_layers_projection(tiny_models, kind):
    encoder, spell = load_tiny(tiny_models(kind))
    maps = value_maps(encoder.network, [0.5, 1])
    assert [own is not None for own in maps] == [kind != "t5", False]
    plain, projected = View((0.5, 1), "mean"), View((0.5, 1), "mean", maps)
    vectors = encoder([spell(["the", "Aka", "went"])], [plain, projected])
    middle, last = vectors[plain].chunk(2, dim=1)
    torch.testing.assert_close(
        vectors[projected], torch.cat([middle @ maps[0].linear.weight.T if maps[0] else middle, last], 1)
    )


def test_all_methods_share_one_grid(study):
    run, plan = study.complete(f"grid.methods={','.join(CLOSED_FORM)}", "grid.shots=[5]")
    assert len({cell.id for cell in plan.tasks[0].evaluations[0].cells}) == len(CLOSED_FORM)
    scores = {row["method"]: float(row["f1"]) for row in read_csv(run.report / "summary.csv")}
    assert scores.keys() == set(CLOSED_FORM)
    assert min(scores.values()) > 0

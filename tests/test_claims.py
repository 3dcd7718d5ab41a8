"""What a report may claim: intervals by the manual's formula, no winner from one training, and a true paragraph."""

import json
from collections import Counter, defaultdict
from itertools import permutations

import numpy as np
import pytest
from scipy import stats
from seqeval.metrics import f1_score

from hpc_ner.report.collect import collect
from hpc_ner.report.contents import Contents
from hpc_ner.report.export import export_episodes, export_predictions
from hpc_ner.report.merge import merge
from hpc_ner.report.outside import score
from tests.builders import Study, make_sentences, read_jsonl, write_conll
from tests.test_report import made, rows


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path, tmp_path)


def macro(lines):
    return f1_score(*([line[side] for line in lines] for side in ("gold", "predicted")), average="macro")


def by_the_manual(run, signs):
    """The mean and standard error of a signed sum of models at 3 shots in English, from exports and plain loops."""
    export_predictions(run, run.root / "all.jsonl")
    export_episodes(run, run.root / "exported")
    lines, episodes = read_jsonl(run.root / "all.jsonl"), read_jsonl(run.root / "exported/toy.en.3shot.jsonl")
    scores, influences = np.zeros(len(episodes)), defaultdict(Counter)
    for model, sign in signs.items():
        for number in range(len(episodes)):
            wanted = {"model": model, "language": "en", "shots": 3, "episode": number}
            query = [line for line in lines if wanted.items() <= line.items()]
            scores[number] += sign * macro(query)
            without = np.array([macro([other for other in query if other is not line]) for line in query])
            for line, change in zip(query, without.mean() - without, strict=True):
                influences[number][tuple(line["tokens"])] += sign * change

    pairs = list(permutations(range(len(episodes)), 2))
    supports = [set(map(tuple, episode["support"]["word"])) for episode in episodes]
    shared = np.mean([len(supports[one] & supports[other]) for one, other in pairs]) / np.mean(list(map(len, supports)))
    products = [sum(z * influences[other][words] for words, z in influences[one].items()) for one, other in pairs]
    from_queries = max(0, np.mean(products))
    squares = np.mean([sum(z**2 for z in query.values()) for query in influences.values()])
    openers = (Counter(tag for row in episode["query"]["bio"] for tag in row if tag[0] == "B") for episode in episodes)
    mentions = stats.hmean([count for counts in openers for count in counts.values()])
    query_variance = (1 - 1 / mentions) ** 2 * (squares - from_queries)
    from_supports = max(0, stats.tvar(scores) - query_variance) * shared / (1 - shared)
    deviations = scores - scores.mean()
    in_both = np.mean(
        [deviations[one] * sum(influences[other][words] for words in supports[one]) for one, other in pairs]
    )
    from_both = np.clip((in_both + shared * from_queries) / (1 - shared), 0, np.sqrt(from_queries * from_supports))
    return scores.mean(), np.sqrt(stats.sem(scores) ** 2 + from_queries + from_supports + 2 * from_both)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning", "ignore:.*ill-defined")
def test_intervals_and_p_values_follow_the_manuals_formula(study):
    merge([run := made(study)], csv_only=True)
    place, t = {"language": "en", "shots": "3"}, stats.t(19)
    mean, error = by_the_manual(run, {"org/bad": 1})
    (row,) = rows(run, "summary.csv", model="org/bad", **place)
    expected = mean + np.array([-1, 1]) * t.isf(0.025) * error
    assert [float(row["f1_ci_low"]), float(row["f1_ci_high"])] == pytest.approx(expected, rel=1e-5)
    table = {row["statistic"]: row["en"] for row in rows(run, "table-f1.csv", model="org/bad", shots="3-shot")}
    assert [float(table["ci_low"]), float(table["ci_high"])] == pytest.approx(expected, abs=1e-4)
    gap, error = by_the_manual(run, {"org/good": 1, "org/bad": -1})
    (row,) = rows(run, "comparisons.csv", model="org/good", other_model="org/bad", **place)
    assert float(row["p"]) == pytest.approx(2 * t.sf(gap / error), rel=0.01, abs=0)


@pytest.mark.parametrize("fixed", [False, True])
def test_shots_that_share_their_sentences_do_not_count_as_new_evidence(study, fixed):
    settings = ["grid.languages=[en]", "grid.models=[org/bad]", "episodes.test=100", "episodes.query=30"]
    run = made(study, *settings)
    if fixed:
        export_episodes(run, study.folder / "given")
        files = f"datasets.toy.episodes='{study.folder}/given/toy.en.{{shots}}shot.jsonl'"
        run = made(study, *settings, files, "datasets.toy.files.test=null", name="fixed")
    (board,) = (chapter.board for chapter in Contents(collect([run])).chapters)
    (system,) = board.systems
    if_independent = np.hypot(*(board.mean(system, (trial,)).margin for trial in board.trials)) / 2
    assert board.mean(system, board.trials).margin > if_independent


TRAINED = ("grid.protocols=[seen]", "grid.models=[org/good,org/bad]", "grid.languages=[en]")


def test_one_training_seed_shows_the_difference_but_no_winner(study, capsys):
    merge([run := made(study, *TRAINED)])
    said = capsys.readouterr().out
    assert "F1 ahead of org/bad · ridge, untested" in said and "seeds would settle it: grid.seeds=[0,1" in said
    assert "*" not in said
    for name in ("report.md", "report.html", "report.tex", "table-f1.tex", "table-ranking.tex", "methods.tex"):
        text = (run.report / name).read_text()
        assert not [mark for mark in ("wins", "Holm", "**0.", "<b>0.", "\\textbf{0.", "<b>+") if mark in text], name
    compared = rows(run, "comparisons.csv")
    assert {(float(row["difference"]) > 0.2, row["ci_low"], row["p"], row["p_holm"]) for row in compared} == {
        (True, "", "", "")
    }


def test_several_training_seeds_can_name_a_winner(study, capsys):
    merge([run := made(study, *TRAINED, "grid.seeds=[0,1,2]")], csv_only=True)
    assert "org/good · ridge wins" in capsys.readouterr().out
    assert max(float(row["p_holm"]) for row in rows(run, "comparisons.csv")) < 0.05


def test_the_paragraph_names_a_test_type_that_training_never_labelled(study):
    write_conll(study.folder / "de/test.conll", make_sentences(120, 0, ("PER", "ORG", "LOC", "DATE")))
    settings = ["grid.protocols=[from-en]", "protocols.from-en.train.languages=[en]", "train.objective=prototypical"]
    contents = Contents(collect([made(study, *settings, "train.clip=0")]))
    (paragraph,) = contents.methods
    assert "Every test type of toy (en) occurred in training." in paragraph
    assert "Of the 4 test types of toy (de), DATE never occurred in training." in paragraph
    assert "no clipping" in paragraph and "for a head" not in paragraph
    assert any("DATE" in caveat for caveat in contents.caveats)


def test_transfer_compares_types_by_name_and_says_no_more(study):
    for split in ("train", "val"):
        write_conll(study.folder / f"{split}.conll", make_sentences(120, split, ("per", "org", "place")))
    source = [
        f"datasets.other.files.{role}={study.folder}/{file}.conll"
        for role, file in (("train", "train"), ("test", "val"))
    ]
    settings = ["grid.languages=[en]", "grid.protocols=[transfer]", "protocols.transfer.source=other", *source]
    (paragraph,) = Contents(collect([made(study, *settings)])).methods
    assert "first trained on other" in paragraph and "No training type had the name of LOC, among" in paragraph


def test_a_third_system_does_not_change_the_interval_between_two_others(study):
    run = made(study, "grid.languages=[en]", "grid.shots=[1]", "grid.models=[org/good,org/bad]", "episodes.query=30")
    (path,) = export_episodes(run, study.folder / "episodes")
    invented = [[{"text": "Atlantis", "type": "LOC"}]] * 30
    path.write_text("".join(json.dumps(line | {"entities": invented}) + "\n" for line in read_jsonl(path)))
    before = Contents(collect([run])).chapters[0].board.ranking.pairs[0]
    score(run, [path], "inventor")
    assert Contents(collect([run])).chapters[0].board.ranking.pairs[0].margin == pytest.approx(before.margin)


def test_one_test_file_under_two_names_is_no_more_evidence(study):
    twin = f"datasets.twin.files.test='{study.folder}/{{lang}}/test.conll'"
    run = made(study, twin, "grid.languages=[en]", "grid.shots=[1]", "grid.models=[org/bad]", "episodes.query=30")
    (board,) = (chapter.board for chapter in Contents(collect([run])).chapters)
    assert len(board.trials) == 2 and len(board.mean(board.systems[0], board.trials).by_file) == 1


def test_episodes_that_share_one_support_say_that_they_hold_for_it_alone(study):
    settings = ["grid.languages=[en]", "grid.shots=[1]", "grid.models=[org/bad]"]
    drawn = made(study, *settings)
    (path,) = export_episodes(drawn, study.folder / "given")
    lines = read_jsonl(path)
    path.write_text("".join(json.dumps(line | {"support": lines[0]["support"]}) + "\n" for line in lines))
    fixed = made(study, *settings, f"datasets.toy.episodes={path}", "datasets.toy.files.test=null", name="fixed")
    usual, shared = (Contents(collect([run])) for run in (drawn, fixed))
    assert any("have one support" in caveat for caveat in shared.caveats)
    assert shared.chapters[0].board.ranking.estimates[0].margin <= usual.chapters[0].board.ranking.estimates[0].margin

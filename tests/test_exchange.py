import json
import random
from collections import Counter
from dataclasses import replace
from itertools import groupby

import pytest
from seqeval.metrics import f1_score

from hpc_ner.cluster.curriculum import corpus_files, draw_curriculum
from hpc_ner.cluster.layout import list_cells
from hpc_ner.data.drawing import EpisodeDrawer
from hpc_ner.data.fewnerd import read_episodes
from hpc_ner.data.store import EpisodeFile
from hpc_ner.data.tags import Sentence, spans_of
from hpc_ner.errors import InputError, NotDownloadedError
from hpc_ner.report.export import export_episodes, export_predictions
from hpc_ner.report.metrics import macro_f1
from hpc_ner.report.outside import score
from hpc_ner.report.outside_lines import Mention, place_mentions
from hpc_ner.report.results import read_results
from hpc_ner.run import Run
from hpc_ner.storage import write_json
from tests.builders import Study, cli, make_sentences, read_csv, read_jsonl, write_conll


def write_jsonl(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


@pytest.fixture(scope="module")
def finished(tmp_path_factory, tiny_models):
    """A run in whose corpus many entities of one type touch."""
    study = Study(tmp_path_factory.mktemp("exchange"), tiny_models("bert"))
    touching = [Sentence((*words, "Aa", "Ae"), (*tags, "B-PER", "B-PER")) for words, tags in make_sentences(20, 1)]
    write_conll(study.folder / "en/test.conll", make_sentences(60, 0) + touching)
    run, _ = study.complete()
    export_episodes(run, study.folder / "episodes")
    return study, run


@pytest.fixture
def run(finished, tmp_path):
    """A copy to score into."""
    (copy := tmp_path / "run").mkdir()
    for name in ("episodes", "records"):
        (copy / name).symlink_to(finished[1].root / name)
    for name in ("run.json", "plan.json"):
        (copy / name).write_bytes((finished[1].root / name).read_bytes())
    return Run.open(copy)


@pytest.fixture
def lines(finished):
    """The 3-shot episodes, answered with their gold tags."""
    exported = read_jsonl(finished[0].folder / "episodes/toy.en.3shot.jsonl")
    return [line | {"predicted": [list(tags) for tags in line["query"]["bio"]]} for line in exported]


def by_sentence(lines):
    return [
        {"shots": line["shots"], "episode": line["episode"], "tokens": words, "predicted": tags}
        for line in lines
        for words, tags in zip(line["query"]["word"], line["predicted"], strict=True)
    ]


def scored(run, lines, name="llm", **options):
    score(run, [write_jsonl(run.root.parent / "answers.jsonl", lines)], name, **options)
    return outside_f1(run)


def outside_f1(run):
    results = (result for result in read_results(run) if result.task is None)
    return {record.episode: float(macro_f1(record.counts)) for result in results for record in result.records}


def draw(study, tmp_path, path, *settings):
    config = study.load("datasets.toy.files.test=null", f"datasets.toy.episodes={path}", *settings)
    run = Run.create(tmp_path / "drawn")
    return run, draw_curriculum(config, list(list_cells(config)), EpisodeDrawer(run, config))


def test_exported_episodes_read_back_give_the_same_predictions_and_scores(finished, lines, tmp_path):
    study, run = finished
    assert any(tags[-2:] == ["B-PER", "B-PER"] for line in lines for tags in line["query"]["bio"])
    assert {label for line in lines for row in line["query"]["label"] for label in row} == {"O", *lines[0]["types"]}
    fixed = "datasets.toy.episodes=" + str(study.folder / "episodes/toy.{lang}.{shots}shot.jsonl")
    again, _ = study.complete(fixed, "datasets.toy.files.test=null", f"output={tmp_path}/again", "augment.enabled=true")
    assert read_csv(again.report / "episodes.csv") == read_csv(run.report / "episodes.csv")
    for name, own in (("first", run), ("second", again)):
        export_predictions(own, tmp_path / name)
    assert sorted((tmp_path / "first").read_text().splitlines()) == sorted(
        (tmp_path / "second").read_text().splitlines()
    )


def test_the_published_file_is_read_as_counted_independently(corpora):
    given = read_episodes(corpora / "formats/fewnerd_inter_dev_5_1.jsonl")
    sentences = [own for episode in given.episodes for own in episode.support + episode.query]
    assert (len(given.episodes), given.shots, len(given.types), len(sentences)) == (8, 1, 13, 80)
    assert (sum(len(own.words) for own in sentences), sum(len(own.mentions) for own in sentences)) == (1814, 108)


@pytest.mark.parametrize("shots", [1, 3])
def test_a_file_is_never_taken_for_other_shots_or_more_episodes(finished, tmp_path, shots):
    study, _ = finished
    lines = read_jsonl(study.folder / f"episodes/toy.en.{shots}shot.jsonl")
    path = write_jsonl(tmp_path / "bare.jsonl", [{k: line[k] for k in ("support", "query", "types")} for line in lines])
    with pytest.raises(InputError, match=rf"Set grid.shots=\[{shots}\].* and episodes.test=4"):
        draw(study, tmp_path, path, "grid.shots=[2]", "episodes.test=5")
    run, curriculum = draw(study, tmp_path, path, f"grid.shots=[{shots}]", "episodes.test=3")
    with EpisodeFile(run.episodes(*curriculum.files)) as file:
        assert len(file) == 3
        assert [list(file.sentence(at).words) for at in file.episode(2).support_at(shots)] == lines[2]["support"][
            "word"
        ]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda line: line.pop("query"), "query: Field required"),
        (lambda line: line["query"]["word"][0].pop(), "one label for each word"),
        (lambda line: line["query"]["label"][0].__setitem__(0, "PER"), "disagree"),
        (lambda line: line["types"].__setitem__(0, "OTHER"), "`types` lacks"),
        (lambda line: line["types"].append("OTHER"), "number of types or shots"),
    ],
    ids=["no query", "lengths", "bio", "label", "ways"],
)
def test_a_bad_episode_is_refused_with_its_line(lines, tmp_path, spoil, message):
    spoil(lines[1])
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        read_episodes(write_jsonl(tmp_path / "bad.jsonl", lines))


def test_training_loses_the_sentences_and_under_unseen_the_types_of_fixed_episodes(study, tmp_path):
    train = make_sentences(120, "entrain")
    only = [own for own in train if set(own.mentions) == {"PER"}][:6]
    parts = [{"word": [own.words], "label": [own.tags]} for own in only]
    lines = [{"support": parts[at], "query": parts[at + 1], "types": ["PER"]} for at in (0, 2, 4)]
    path, settings = write_jsonl(tmp_path / "fixed.jsonl", lines), ["grid.shots=[1]", "episodes.test=2"]
    run, curriculum = draw(study, tmp_path, path, *settings, "grid.protocols=[seen,unseen]")
    for lesson, roles in curriculum.lessons.items():
        with EpisodeFile(run.episodes(roles["train"][0].name)) as file:
            assert file.notes["removed as also in test or val"] >= len(only)
            assert not set(only) & set(map(file.sentence, range(len(file.words))))
            assert ("PER" in file.types) == (lesson.protocol == "seen")
    with pytest.raises(InputError, match="never changed"):
        draw(study, tmp_path, path, *settings, "protocols.none.test_types=[LOC]")


def test_corpus_files_fail_only_for_the_dataset_that_is_not_there(study):
    config = study.load("grid.protocols=[seen]", "protocols.seen.train.languages=[de]", "datasets.hub.preset=multinerd")
    files = corpus_files(config, list(list_cells(config)))
    expected = ["en/test.conll", "de/train.conll", "de/val.conll", "de/test.conll"]
    assert [str(path.relative_to(study.folder)) for path in files["toy"]] == expected
    with pytest.raises(NotDownloadedError):
        list(files["hub"])


def test_export_does_not_overwrite_predictions(run, lines, tmp_path):
    *_, path = export_episodes(run, tmp_path / "out")
    assert export_episodes(run, tmp_path / "out")[-1] == path
    write_jsonl(path, lines)
    with pytest.raises(InputError, match="would be lost"):
        export_episodes(run, tmp_path / "out")
    with pytest.raises(InputError, match="would be lost"):
        export_predictions(run, path)
    assert read_jsonl(path) == lines
    assert export_predictions(run, tmp_path / "own.jsonl") == export_predictions(run, tmp_path / "own.jsonl")


def test_a_runs_own_predictions_score_as_the_run_did(run, tmp_path):
    cli("export", run.root, "--predictions", tmp_path / "own.jsonl")
    cli("score", run.root, tmp_path / "own.jsonl", "--name", "copy/1")
    rows = read_csv(run.report / "summary.csv")
    columns = ("shots", "episodes", "f1", "micro_f1", "episode_accuracy", "sentence_accuracy", "episodes_id")
    own, copied = (
        sorted((row["method"].split()[-1], *map(row.get, columns)) for row in rows if row["model"] == name)
        for name in ("tiny", "copy/1")
    )
    assert own == copied and len(own) == 4


def test_any_tags_score_as_seqeval_scores_them(run, lines, capsys):
    rng = random.Random(0)
    noise = ["O", "I-PER", "B-LOC", "I-LOC", "B-ALIEN", "I-per", "S-ORG", "E-ORG"]
    for line in lines:
        line["predicted"] = [[rng.choice(noise) if rng.random() < 0.3 else t for t in row] for row in line["predicted"]]
    respelt = [[[tag.upper() for tag in row] for row in line["predicted"]] for line in lines]
    expected = [
        f1_score(line["query"]["bio"], tags, average="macro") for line, tags in zip(lines, respelt, strict=True)
    ]
    assert list(scored(run, lines).values()) == pytest.approx(expected)
    said = capsys.readouterr().out
    assert "unknown type 'ALIEN'" in said and "opened by I-" in said and "'per' read as 'PER'" in said
    export_predictions(run, run.root / "all.jsonl")
    assert any("B-ALIEN" in line["predicted"] for line in read_jsonl(run.root / "all.jsonl"))


def mentions(words, tags):
    numbers = [sum(tag[0] == "B" for tag in tags[: at + 1]) if tag != "O" else 0 for at, tag in enumerate(tags)]
    runs = [list(run) for number, run in groupby(range(len(tags)), numbers.__getitem__) if number]
    return [{"text": " ".join(words[at] for at in run), "type": tags[run[0]][2:]} for run in runs]


SHAPES = {
    "episodes": lambda lines: lines,
    "in the query": lambda lines: [{"query": o["query"] | {"pred": o["predicted"]}, "shots": 3} for o in lines],
    "bare": lambda lines: [{key: own[key] for key in ("shots", "episode", "predicted")} for own in lines],
    "sentences in any order": lambda lines: by_sentence(lines)[::-1],
    "sentences without tokens": lambda lines: [own | {"tokens": None} for own in by_sentence(lines)],
    "entities": lambda lines: [
        own | {"predicted": None, "entities": mentions(own["tokens"], own["predicted"])} for own in by_sentence(lines)
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_gold_scores_one_in_every_shape(run, lines, shape):
    assert scored(run, SHAPES[shape](lines)) == dict.fromkeys(range(4), 1.0)


def test_labels_without_prefixes_fuse_and_invented_entities_are_counted(run, lines):
    fused = scored(run, [line | {"predicted": line["query"]["label"]} for line in lines])
    io = [[[f"I-{tag}" if tag != "O" else tag for tag in row] for row in line["query"]["label"]] for line in lines]
    expected = [f1_score(line["query"]["bio"], tags, average="macro") for line, tags in zip(lines, io, strict=True)]
    assert list(fused.values()) == pytest.approx(expected) and min(expected) < 1
    invented = [[{"text": "nowhere", "type": "LOC"}]] * 6
    scored(run, [{"shots": 3, "episode": 0, "entities": invented}], overwrite=True)
    ((record,),) = (result.records for result in read_results(run) if result.task is None)
    assert record.unaligned.tolist() == [6, 0, 0] and not record.predicted.any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"predicted": ["O"] * 99}, "line 8: there are 99 tags"),
        ({"tokens": ["other", "words"]}, "line 8: 'other words' is not a query sentence"),
        ({"shots": None}, "line 8: .*Add shots"),
        ({"shots": 5}, "line 8: the run has no episodes with shots '5'"),
        ({"episode": 4}, "line 8: the run's episodes are 0 to 3"),
        ({"episodes_id": "0123"}, "line 8: `episodes_id`"),
        ({"predicted": None}, "line 8: there is no prediction"),
        ({"predicted": [0, 1]}, "line 8: predicted"),
        ({"seed": 1}, "line 7: .* 5 of its 6 sentences"),
    ],
    ids=str,
)
def test_a_bad_prediction_is_refused_with_its_line_and_nothing_is_stored(run, lines, change, message):
    sentences = by_sentence(lines)
    sentences[7] |= change
    with pytest.raises(InputError, match=message):
        scored(run, sentences)
    assert not outside_f1(run)


def test_holes_can_be_filled_but_names_and_answers_do_not_clash(run, lines):
    with pytest.raises(InputError, match="already a model or method"):
        scored(run, lines, "Tiny")
    with pytest.raises(InputError, match="has that prediction already"):
        scored(run, lines + lines[:1])
    with pytest.raises(InputError, match="support is not that of episode 0"):
        scored(run, [lines[0] | {"shots": 1}])
    assert scored(run, [lines[0] | {"predicted": None}, lines[2]]) == {2: 1}
    assert scored(run, lines[1:3]) == {1: 1, 2: 1}
    empty = [lines[1] | {"predicted": [["O"] * len(tags) for tags in lines[1]["predicted"]]}]
    with pytest.raises(InputError, match="--replace"):
        scored(run, empty)
    assert scored(run, empty, overwrite=True) == {1: 0}


def test_scores_of_changed_episodes_are_left_out_until_those_return(finished, run, lines, capsys):
    scored(run, lines)
    plan, config = run.read_plan(), finished[0].load("episodes.seed=1")
    (name,) = draw_curriculum(config, list(list_cells(config)), EpisodeDrawer(run, config)).files
    (task,) = plan.tasks
    redrawn = replace(task, evaluations=[replace(task.evaluations[0], id="new", episodes=name)])
    write_json(run.plan, replace(plan, tasks=[redrawn]))
    assert not outside_f1(run) and "Left out 1 cell of llm" in capsys.readouterr().err
    write_json(run.plan, plan)
    assert len(outside_f1(run)) == 4


@pytest.mark.parametrize(
    "spell", [str.lower, str.title, lambda name: f"{name}.", lambda name: name.replace("O", "\uff2f")]
)
def test_types_are_spelt_as_the_readers_spell_them(run, lines, spell):
    for line in lines:
        line["predicted"] = [[f"B-{spell(t[2:])}" if t[0] == "B" else t for t in row] for row in line["predicted"]]
    assert set(scored(run, lines).values()) == {1}


def test_invented_entities_count_as_false_in_every_score(run, lines, tmp_path):
    for line in lines:
        line["entities"] = [
            [{"text": " ".join(words[start:end]), "type": kind} for start, end, kind in spans_of(tags)]
            + [{"text": "Atlantis", "type": kind} for kind in line["types"] * 30]
            for words, tags in zip(line["query"]["word"], line.pop("predicted"), strict=True)
        ]
    cli("score", run.root, write_jsonl(tmp_path / "answers.jsonl", lines), "--name", "inventor")
    (row,) = (row for row in read_csv(run.report / "summary.csv") if row["model"] == "inventor")
    assert float(row["f1_aligned"]) > 0.9
    assert max(float(row[column]) for column in ("f1", "micro_f1", "pooled_f1", "entity_precision")) < 0.05
    assert "inventor" not in {row["model"] for row in read_csv(run.report / "comparisons.csv")}


def test_a_mention_takes_the_words_in_its_own_case_first():
    words, mention = ["Tell", "us", "of", "the", "US"], Mention(text="US", type="LOC")
    assert place_mentions([mention], words, str, Counter()).tags == ["O", "O", "O", "O", "B-LOC"]
    assert place_mentions([mention], words[:2], str, Counter()).tags == ["O", "B-LOC"]


def test_rows_do_not_depend_on_which_lines_are_scored_together(run, lines):
    scored(run, [lines[0] | {"model": "a"}, lines[0] | {"model": "b"}])
    scored(run, [lines[1] | {"model": "a"}])
    scored(run, [lines[2] | {"model": "b"}])
    found = {own.cell.method: [record.episode for record in own.records] for own in read_results(run) if not own.task}
    assert found == {"predictions a": [0, 1], "predictions b": [0, 2]}

import pytest

from hpc_ner.data.store import EpisodeFile
from hpc_ner.data.tags import Sentence
from hpc_ner.errors import InputError
from tests.builders import make_sentences, read_csv, write_conll

EIGHT = tuple("ABCDEFGH")


@pytest.fixture
def wide(study):
    """The study, with eight types and a second dataset."""
    for language in ("en", "de"):
        for split in ("train", "val", "test"):
            write_conll(study.folder / language / f"{split}.conll", make_sentences(300, language + split, EIGHT))
    leaked = make_sentences(5, "entest", EIGHT)
    write_conll(
        study.folder / "other.conll",
        make_sentences(200, "other") + [Sentence(tuple(map(str.lower, s.words)), ("O",) * len(s.tags)) for s in leaked],
    )
    (study.folder / "other.yaml").write_text(
        "datasets: {other: {files: {train: other.conll}, languages: []}}\nprotocols: {transfer: {source: other}}"
    )
    return study


def contents(run, names):
    types, sentences = set(), set()
    for name in names:
        with EpisodeFile(run.episodes(name)) as file:
            stored = [file.sentence(number) for number in range(len(file.words))]
        types |= {kind for sentence in stored for kind in sentence.mentions}
        sentences |= {sentence.words for sentence in stored}
    return types, sentences


@pytest.mark.parametrize("other_types", ["drop", "relabel"])
def test_under_unseen_the_three_splits_share_no_type(wide, other_types):
    settings = [f"protocols.unseen.other_types={other_types}", "train.languages=[en,de]", "grid.languages=[en,de]"]
    run, plan = wide.prepare("grid.protocols=[unseen]", *settings)
    (task,) = plan.tasks
    splits = (task.training.train, task.training.val, [evaluation.episodes for evaluation in task.evaluations])
    train, val, test = (contents(run, names)[0] for names in splits)
    assert (len(train), len(val), len(test), len(train | val | test)) == (4, 2, 2, 8)


def test_a_protocol_may_test_some_datasets_and_a_source_teaches_its_one_language(wide):
    small = [f"datasets.small.files.test={wide.folder / 'de/test.conll'}", "datasets.small.languages=[de]"]
    settings = [str(wide.folder / "other.yaml"), "datasets.other.languages=[fr]", "grid.languages=[de]", *small]
    settings += ["grid.protocols=[seen,transfer]", "protocols.seen.datasets=[toy]"]
    _, plan = wide.prepare(*settings)
    tested = {task.name: {cell.dataset for own in task.evaluations for cell in own.cells} for task in plan.tasks}
    assert tested == {"tiny seen toy de seed 0": {"toy"}, "tiny transfer other fr seed 0": {"toy", "small"}}
    for slip, told in (("protocols.seen.datasets=[tyo]", "mean 'toy'"), ("grid.protocols=[seen]", "would be left out")):
        with pytest.raises(InputError, match=told):
            wide.load(*settings, slip)


def test_a_tenth_of_train_that_is_too_small_says_what_it_is(study):
    write_conll(study.folder / "en/train.conll", make_sentences(9, "few"))
    with pytest.raises(InputError, match=r"a tenth of train for lack of files.val, has too few sentences \(1\)"):
        study.prepare("grid.protocols=[seen]", "datasets.toy.files.val=null")


def test_training_that_labels_a_test_type_is_caught(wide, monkeypatch):
    monkeypatch.setattr("hpc_ner.data.splits._narrow", lambda sentences, *_: sentences)
    with pytest.raises(InputError, match="training labels the test types"):
        wide.prepare("grid.protocols=[unseen]")


@pytest.mark.parametrize(
    ("setting", "told"),
    [("test_types=[A,b]", "Did you mean 'B'"), ("test_types=[A,B,C,D,E,F]", "no train type")],
)
def test_impossible_held_out_types_are_refused(wide, setting, told):
    with pytest.raises(InputError, match=told):
        wide.prepare("grid.protocols=[unseen]", f"protocols.unseen.{setting}")


@pytest.mark.parametrize("kind", ["bert", "canine", "mt5"])
def test_all_protocols_run_in_one_grid_on_the_same_episodes(wide, tiny_models, kind):
    names = ["none", "seen", "unseen", "transfer"]
    settings = [f"protocols.{name}.test_types=[A,B,C]" for name in names] + ["grid.shots=[1]", "episodes.ways=2"]
    settings += [f"models.tiny={tiny_models(kind)}", "methods.seq2seq.steps=1", "train.max_episodes=2"]
    run, plan = wide.complete(str(wide.folder / "other.yaml"), f"grid.protocols={names}", *settings)
    rows = read_csv(run.report / "summary.csv")
    assert sorted((row["protocol"], row["episodes"], row["ways"]) for row in rows) == sorted(
        (n, "4", "2") for n in names * 2
    )
    assert len({evaluation.episodes for task in plan.tasks for evaluation in task.evaluations}) == 1
    assert [task.training.keeps_head for task in plan.tasks if task.training] == [True, False, False]


def test_test_sentences_are_removed_from_another_corpus_too(wide, capsys):
    wide.prepare(str(wide.folder / "other.yaml"), "grid.protocols=[transfer]")
    assert "datasets.other (en, train): 205 sentences, 5 removed as also in test or val" in capsys.readouterr().out


def test_one_training_serves_every_test_language_and_each_seed_has_its_own(study):
    settings = ["grid.protocols=[seen,from-en]", "protocols.from-en.train.languages=[en]", "grid.languages=[en,de]"]
    _, plan = study.prepare(*settings, "grid.seeds=[0,1]")
    served = [
        {(cell.protocol, cell.language, cell.seed) for own in task.evaluations for cell in own.cells}
        for task in plan.tasks
    ]
    assert len(served) == 4
    assert {("seen", "en", 1), ("from-en", "en", 1), ("from-en", "de", 1)} in served


def test_testing_the_training_language_too_keeps_the_training(study):
    write_conll(study.folder / "en" / "train.conll", make_sentences(120, "entrain") + make_sentences(9, "entest"))
    plans = [
        study.prepare("grid.protocols=[seen]", "train.languages=[en]", f"grid.languages={own}")[1]
        for own in ("de", "de,en")
    ]
    assert len({task.id for plan in plans for task in plan.tasks}) == 1


def test_rows_on_different_episodes_are_pointed_out(wide, capsys):
    run, _ = wide.complete("grid.protocols=[none,some]", "protocols.some={kind: none, test_types: [A, B]}")
    assert "Not all rows of toy en are on the same episodes" in capsys.readouterr().out
    assert {row["types"] for row in read_csv(run.report / "summary.csv")} == {"A B", " ".join(EIGHT)}


def test_a_checkpoint_comes_before_the_time_limit(study):
    _, plan = study.prepare("grid.protocols=[seen]", "cluster.backend=slurm", "cluster.timeout_min=10")
    assert plan.tasks[0].training.settings.checkpoint_every_s == 150


def test_seeds_change_the_head_and_not_the_episodes(study):
    run, _ = study.complete("grid.seeds=[0,1]", "grid.shots=[1]")
    paper_0, paper_1, ridge_0, ridge_1 = (row["episode_accuracy"] for row in read_csv(run.report / "summary.csv"))
    assert paper_0 != paper_1
    assert ridge_0 == ridge_1


def test_real_multiconer_in_six_coarse_types(study, corpora):
    (study.folder / "coarse.yaml").write_text(
        f"datasets: {{toy: {{languages: []}}, coner: {{preset: multiconer2, root: {corpora / 'multiconer2'}, "
        "types: coarse, splits: {test: val}}}\ngrid: {languages: [de], protocols: [seen]}"
    )
    run, plan = study.prepare(str(study.folder / "coarse.yaml"), "train.max_episodes=200")
    (task,) = plan.tasks
    (types, trained), (_, tested) = (
        contents(run, own) for own in (task.training.train, [task.evaluations[0].episodes])
    )
    assert types == {"LOC", "CW", "GRP", "PER", "PROD", "MED"}
    assert trained.isdisjoint(tested)

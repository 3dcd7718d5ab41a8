"""What a report says, on synthetic records. test_report_formats.py has how it is set."""

import json
import os
import shlex
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats
from seqeval.metrics import precision_score, recall_score
from seqeval.metrics.sequence_labeling import get_entities

from hpc_ner.config import BUILT_IN_METHODS
from hpc_ner.config_loading import load_config
from hpc_ner.errors import InputError, WorkError
from hpc_ner.report import figures
from hpc_ner.report.collect import collect
from hpc_ner.report.contents import Contents
from hpc_ner.report.export import export_episodes, export_predictions
from hpc_ner.report.merge import merge
from hpc_ner.report.outside import score
from hpc_ner.report.records import read_records, write_records
from hpc_ner.report.selecting import select
from tests.builders import Study, cli, make_sentences, read_csv, read_jsonl, write_conll
from tests.synthetic import fill, plan_only

GRID = ("grid.models=[org/good,org/twin,org/bad]", "grid.languages=[en,de]", "grid.methods=[ridge]", "episodes.test=20")


def skill(cell):
    return (0.3 if cell.model == "org/bad" else 0.7) + 0.03 * cell.shots


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path, tmp_path)


def made(study, *overrides, name="run", **options):
    return fill(*plan_only(study, *GRID, f"output={study.folder / name}", *overrides), skill, **options)


def rows(run, file, **wanted):
    return [row for row in read_csv(run.report / file) if wanted.items() <= row.items()]


def f1s(run, **wanted):
    return np.array([float(row["f1"]) for row in rows(run, "episodes.csv", **wanted)])


def test_tables_and_comparisons_follow_from_the_episodes(study, capsys):
    merge([run := made(study)], csv_only=True)
    table = {row["statistic"]: row for row in rows(run, "table-f1.csv", model="org/bad", shots="3-shot")}
    english, german = (f1s(run, model="org/bad", shots="3", language=own) for own in ("en", "de"))
    for column, scores in (("en", english), ("de", german), ("Average", (english + german) / 2)):
        found = [float(table[statistic][column]) for statistic in ("mean", "std", "episodes")]
        assert found == pytest.approx([scores.mean(), stats.tstd(scores), 20], abs=1e-4)
        assert float(table["ci_high"][column]) > stats.ttest_1samp(scores, 0).confidence_interval().high

    compared = rows(run, "comparisons.csv", language="de", shots="1")
    assert len(compared) == 3
    for row, factor in zip(sorted(compared, key=lambda own: float(own["p"])), (3, 2, 1), strict=True):
        sides = (f1s(run, model=row[side], language="de", shots="1") for side in ("model", "other_model"))
        assert float(row["difference"]) == pytest.approx(np.subtract(*sides).mean(), abs=1e-4)
        assert float(row["p_holm"]) == pytest.approx(min(1, factor * float(row["p"])), rel=0.01, abs=0)
    assert {row["model"] for row in rows(run, "table-ranking.csv", statistic="bold")} == {"org/good", "org/twin"}
    assert "No clear winner" in capsys.readouterr().out
    assert rows(run, "table-accuracy.csv", accuracy="episode = meta") and rows(run, "table-accuracy.csv", model="all O")


def test_a_part_of_the_grid_is_reported_as_if_it_had_been_run_alone(study, capsys):
    whole, part = made(study), made(study, "grid.models=[org/good,org/bad]", "grid.shots=[3]", name="part")
    merge([part], csv_only=True)
    only = ["model=org/good", "grid.models=[org/bad]", "shots=3"]
    merge([whole], study.folder / "paper", only=only, csv_only=True)
    for name in ("table-f1.csv", "comparisons.csv"):
        assert read_csv(study.folder / "paper" / name) == read_csv(part.report / name)
    assert "shown, averaged and tested: model org/good and org/bad; shots 3." in capsys.readouterr().out

    for output, condition, told in [
        (None, "shots=1", "Add --output"),
        (study.folder / "paper", "metod=ridge", "Did you mean 'method'"),
        (study.folder / "paper", "method=rigde", "Did you mean 'ridge'"),
    ]:
        with pytest.raises(InputError, match=told):
            merge([whole], output, only=[condition])
    assert (study.folder / "paper" / "table-f1.csv").exists()


def test_supports_that_a_small_file_cannot_fill_are_never_passed_off_as_full(study, capsys):
    merge([run := made(study, "grid.shots=[1,100]", "grid.languages=[en]")])
    (short,) = rows(run, "summary.csv", model="org/good", shots="100")
    asked, missing = 100 * int(short["ways"]), float(short["support_shortfall"])
    assert f"{round(missing)} of {asked} MISSING from a 100-shot support" in capsys.readouterr().out
    for name in ("methods.tex", "table-f1.tex", "table-ranking.tex"):
        assert f"toy en ({100 * (1 - missing / asked):.0f}\\% at K = 100)" in (run.report / name).read_text()
    scores = [line for line in (run.report / "table-f1.tex").read_text().splitlines() if "-shot &" in line]
    assert ["dagger" in line for line in scores] == [False, True] * 3


def test_figures_follow_every_model_however_many_methods_there_are(study):
    run = made(study, f"grid.methods=[{','.join(BUILT_IN_METHODS)}]", "grid.languages=[en]", "grid.shots=[1]")
    featured = Contents(collect([run])).chapters[0].board.featured
    assert len({own.model for own in featured}) == 3
    assert len({own.method for own in featured}) >= 6


def test_seeds_vary_apart_from_episodes(study):
    merge([run := made(study, "grid.seeds=[0,1,2]", "episodes.ways=2")], csv_only=True)
    scores = f1s(run, model="org/good", shots="1", language="en").reshape(3, 20)
    table = {row["statistic"]: float(row["en"]) for row in rows(run, "table-f1.csv", model="org/good", shots="1-shot")}
    assert (table["episodes"], table["seeds"]) == (20, 3)
    expected = stats.tstd(scores.mean(axis=0)), stats.tstd(scores.mean(axis=1))
    assert (table["std"], table["seed_std"]) == pytest.approx(expected, rel=1e-3)
    meta = [float(row["meta_accuracy"]) for row in rows(run, "summary.csv", model="org/bad", shots="1", language="en")]
    (shown,) = rows(run, "table-accuracy.csv", model="org/bad", shots="1-shot", accuracy="meta", statistic="mean")
    assert float(shown["en"]) == pytest.approx(np.mean(meta), abs=1e-4)


def test_holes_are_shown_with_their_command_and_never_averaged(study, capsys):
    holes = {("org/good", "de", 1, 1): 5, ("org/twin", "en", 3, 0): 0, ("org/twin", "en", 3, 1): 0}
    run = made(
        study, "grid.seeds=[0,1]", recorded=lambda own: holes.get((own.model, own.language, own.shots, own.seed))
    )
    merge([run], csv_only=True)
    partial, missing = rows(run, "table-f1.csv", statistic="status")
    assert (partial["de"], partial["Average"], missing["en"]) == ("partial 25/40", "incomplete", "missing")
    (means,) = rows(run, "table-f1.csv", model="org/good", shots="1-shot", statistic="mean")
    assert means["en"] and not means["de"] and not means["Average"]
    assert len(rows(run, "comparisons.csv", language="de", shots="1")) == 1
    said = capsys.readouterr().out
    assert "Incomplete: 3 cells of 24" in said and "(25/40)" in said and "org/bad · ridge scores" in said
    (command,) = (shlex.split(line) for line in said.splitlines() if "hpc-ner grid" in line)
    assert load_config(command[2:]) == run.read_plan().config


@pytest.mark.parametrize("recorded", [0, 1])
def test_a_run_with_next_to_nothing_has_a_report(study, recorded):
    run = made(study, "episodes.test=1", "grid.languages=[en]", "grid.shots=[1]", recorded=lambda cell: recorded)
    merge([run])
    assert ("Nothing is complete yet", "One episode allows no test")[recorded] in (run.report / "report.md").read_text()
    assert not rows(run, "comparisons.csv") and "<b>0." not in (run.report / "report.html").read_text()


def test_records_and_runs_given_twice_count_once(study):
    merge([run := made(study)], csv_only=True)
    before = {path.name: path.read_bytes() for path in run.report.glob("*.csv")}
    folder = run.records(run.read_plan().tasks[0].evaluations[0])
    write_records(folder, [own[3] for own in read_records(folder, 20).values()], {})
    merge([run, run], run.report, csv_only=True)
    assert {path.name: path.read_bytes() for path in run.report.glob("*.csv")} == before


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        (["episodes.seed=1"], r"episodes.seed \(0 against 1\)"),
        (["methods.ridge.penalty=7"], r"methods.ridge.penalty \(.* against 7\)"),
        (["methods.ridge.penalty=7", "grid.seeds=[1]"], "methods.ridge.penalty"),
        (["precision=bf16", "grid.seeds=[1]"], "precision"),
        (["datasets.toy.files.test='{lang}/val.conll'"], "its test sentences"),
    ],
)
def test_other_work_under_one_name_is_refused_with_the_difference(study, monkeypatch, changes, told):
    monkeypatch.chdir(study.folder)
    other = made(study, *changes, name="other")
    with pytest.raises(InputError, match=told):
        merge([made(study), other], study.folder / "joint", csv_only=True)


def test_systems_on_other_episodes_get_other_tables(study):
    runs = made(study), made(study, "grid.models=[org/new,org/newer]", "episodes.seed=1", name="other")
    merge(runs, runs[0].report, csv_only=True)
    assert {row["model"] for row in rows(runs[0], "table-f1.csv", episode_set="2")} == {"org/new", "org/newer"}
    assert all(("new" in row["model"]) == ("new" in row["other_model"]) for row in rows(runs[0], "comparisons.csv"))


def test_fixed_episodes_with_a_file_for_each_number_of_shots_share_one_table(study):
    export_episodes(made(study), study.folder / "given")
    files = study.folder / "given" / "toy.{lang}.{shots}shot.jsonl"
    fixed = made(study, f"datasets.toy.episodes='{files}'", "datasets.toy.files.test=null", name="fixed")
    contents = Contents(collect([fixed]))
    assert len({own.summary["episodes_id"] for own in contents.cells}) == 4
    assert len(contents.chapters) == 1 and "taken as given" in contents.methods[0]


def test_runs_of_unequal_length_are_compared_on_what_they_share(study):
    runs = made(study), made(study, "grid.models=[org/new]", "episodes.test=8", name="other")
    merge(runs, runs[0].report, csv_only=True)
    (row,) = rows(runs[0], "comparisons.csv", model="org/new", other_model="org/bad", language="en", shots="1")
    sides = (f1s(runs[0], model=own, language="en", shots="1")[:8] for own in ("org/new", "org/bad"))
    assert (row["episodes"], float(row["difference"])) == ("8", pytest.approx(np.subtract(*sides).mean(), abs=1e-4))
    merge([short := made(study, "grid.models=[org/new,org/bad]", "episodes.test=8", name="short")], csv_only=True)
    (expected,) = rows(short, "comparisons.csv", language="en", shots="1")
    assert float(row["p"]) == pytest.approx(float(expected["p"]), rel=0.2)  # the overlap is that of all 20 supports
    (ranked,) = rows(runs[0], "table-ranking.csv", model="org/good", statistic="mean")
    assert float(ranked["Average"]) == pytest.approx(
        f1s(runs[0], model="org/good").reshape(4, 20)[:, :8].mean(), abs=1e-4
    )
    assert "only the first 8 episodes" in Contents(collect(runs)).chapters[0].tables["ranking"].caption


def test_one_name_for_two_things_in_different_cells_is_pointed_out(study):
    runs = made(study), made(study, "grid.shots=[5]", "methods.ridge.penalty=7", name="other")
    assert any("methods.ridge.penalty" in caveat for caveat in Contents(collect(runs)).caveats)


def test_an_outside_system_joins_the_tables_of_every_protocol(study):
    run = made(study, "grid.protocols=[none,seen]", "grid.languages=[en]", "grid.shots=[1]", "grid.seeds=[0,1,2]")
    export_episodes(run, study.folder / "episodes")
    (path,) = (study.folder / "episodes").iterdir()
    path.write_text("".join(json.dumps(own | {"predicted": own["query"]["bio"]}) + "\n" for own in read_jsonl(path)))
    score(run, [path], "oracle")
    contents = Contents(collect([run]))
    assert [own.answer.headline.split(" wins")[0] for own in contents.chapters] == [
        "oracle · predictions (outside)"
    ] * 2
    assert "oracle were made elsewhere" in contents.methods[0]
    (chapter,) = Contents(select(collect([run]), {"protocol": ["seen"]})).chapters
    assert chapter.answer == contents.chapters[1].answer


def test_provenance_and_methods_give_what_was_used(study):
    sentences = make_sentences(60, 0) + [own for own in make_sentences(9, 1, ("RARE",)) if len(own.mentions) == 1][:2]
    path = write_conll(study.folder / "en" / "test.conll", sentences + sentences[:3])
    path.write_text(path.read_text().replace("B-", "I-", 1))
    run = made(study, "grid.languages=[en]", "grid.protocols=[seen]", "train.objective=maml", "train.head_lr=0.125")
    contents = Contents(collect([run]))
    facts = " ".join(key for table in contents.provenance for line in table.lines for key in line.keys)
    identity = contents.cells[0].summary["episodes_id"]
    for fact in ("abacus", "f00d", "fp32", identity, "1 entities opened by I-", "3 repeats removed", "types RARE"):
        assert fact in facts
    for fact in ("org/bad on toy (en)", "20 test episodes", "K = 1 and 3", "first-order MAML", "0.125 for a head"):
        assert fact in contents.methods[0]
    assert any("not few-shot in the strict sense" in caveat for caveat in contents.caveats)


def test_a_failed_drawing_keeps_the_scores_and_nothing_stale(study, monkeypatch):
    run = made(study)
    (run.report / "figures" / "seen").mkdir(parents=True)
    stale, own = [run.report / "figures/seen/learning.pdf", run.report / "table-pooled-f1.tex"], run.report / "my.tex"
    for path in (*stale, own):
        path.write_text("old")
    monkeypatch.setitem(figures.FIGURES, "shots", lambda board: 1 / 0)
    with pytest.raises(WorkError, match="are complete, but drawing the report failed"):
        merge([run])
    assert len(rows(run, "summary.csv")) == 12 and "org/good" in (run.report / "report.html").read_text()
    assert own.exists() and not any(path.exists() for path in stale)


@pytest.mark.parametrize("name", ["methods.tex", "summary.csv", "table-f1.csv", "figures/none/shots.pdf"])
def test_the_users_own_file_is_not_replaced(study, name):
    merge([run := made(study, "grid.models=[org/good]")], paper := study.folder / "paper", csv_only=True)
    (own := paper / name).parent.mkdir(parents=True, exist_ok=True)
    own.write_text("mine")
    with pytest.raises(InputError, match="Choose another --output"):
        merge([run], paper)
    assert own.read_text() == "mine"


def test_merges_at_once_leave_one_whole_report(study):
    merge([run := made(study)], csv_only=True)
    before = {path.name: path.read_bytes() for path in run.report.iterdir()}
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: merge([run], csv_only=True), range(3)))
    assert {path.name: path.read_bytes() for path in run.report.iterdir()} == before


def test_the_terminal_has_f1_alone_unless_asked(study, capsys):
    merge([run := made(study, "grid.protocols=[none,seen]", "grid.seeds=[0,1]")], csv_only=True)
    said = capsys.readouterr().out
    assert (said.count("F1, protocol"), said.count("Exact-match")) == (2, 1)
    assert "Accuracy," not in said and "Ranking," not in said
    merge([run], csv_only=True, all_tables=True)
    said = capsys.readouterr().out
    assert "Accuracy," in said and "Ranking," in said


def test_precision_recall_and_false_entities_follow_from_the_predictions(study):
    sentences = make_sentences(60, 0)
    write_conll(study.folder / "de/test.conll", [own for own in sentences if own.mentions])
    plain = [own._replace(tags=("O",) * len(own.tags)) for own in make_sentences(30, 5)]
    write_conll(study.folder / "en/test.conll", sentences + plain)
    merge(
        [run := made(study, "grid.models=[org/bad]", "grid.shots=[1]", "episodes.query_sampler=random")], csv_only=True
    )
    export_predictions(run, study.folder / "all.jsonl")
    lines = read_jsonl(study.folder / "all.jsonl")
    found = rows(run, "summary.csv") + rows(run, "episodes.csv")
    for row in found:
        own = [o for o in lines if all(str(o[key]) == row.get(key, str(o[key])) for key in ("language", "episode"))]
        sides = [line["gold"] for line in own], [line["predicted"] for line in own]
        expected = precision_score(*sides, zero_division=0), recall_score(*sides)
        assert (float(row["entity_precision"]), float(row["entity_recall"])) == pytest.approx(expected)
        false = [len(get_entities(line["predicted"])) for line in own if set(line["gold"]) == {"O"}]
        assert row["false_per_empty_sentence"] == (str(sum(false) / len(false)) if false else "")
    assert {"", "0.0"} < {row["false_per_empty_sentence"] for row in found}


def test_every_file_of_a_report_is_known_again_and_publishing_needs_a_folder(study):
    run = made(study, "grid.models=[org/good]", "grid.languages=[en]")
    merge([run], output := study.folder / "paper", images=["png", "svg"])
    assert {".png", ".svg", ".pdf", ".md", ".html", ".tex"} < {path.suffix for path in output.rglob("*")}
    merge([run], output, publish=True, csv_only=True)
    assert {path.suffix for path in output.glob("*.*")} == {".csv", ".lock"}
    with pytest.raises(InputError, match="Add --output"):
        merge([run], publish=True)


def test_episodes_drawn_by_other_rules_share_no_average(study):
    english = made(study, "grid.languages=[en]")
    for change, chapters in (("episodes.seed=1", 1), ("episodes.ways=2", 2)):
        contents = Contents(collect([english, made(study, "grid.languages=[de]", change, name=change[:-2])]))
        assert len(contents.chapters) == chapters
    assert any("episodes.ways (all against 2)" in caveat for caveat in contents.caveats)


def test_seeds_are_pooled_only_if_trained_on_the_same_data(study):
    seen = "grid.protocols=[seen]", "grid.languages=[en]", "grid.models=[org/good]", "train.objective=prototypical"
    first = made(study, *seen)
    contents = Contents(collect([first, made(study, *seen, "grid.seeds=[1]", name="same")]))
    assert any("not few-shot in the strict sense" in caveat for caveat in contents.caveats)
    write_conll(study.folder / "en/train.conll", make_sentences(70, 9))
    with pytest.raises(InputError, match="its training data"):
        collect([first, made(study, *seen, "grid.seeds=[1]", name="other")])


def test_the_command_names_the_run_that_has_work_left_and_methods_the_recorded_version(study):
    short, long = made(study, "episodes.test=8"), made(study, name="long", recorded=lambda cell: 2)
    folder = short.records(short.read_plan().tasks[0].evaluations[0])
    write_records(folder, [own[3] for own in read_records(folder, 8).values()], {"hpc_ner": "0.0.7"})
    contents = Contents(collect([short, long]))
    assert [name for name, _ in contents.commands] == ["long"]
    assert "with hpc_ner 0.0.7." in contents.methods[0]


def test_tables_print_in_an_ascii_locale(study):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "No clear winner" in cli("merge", made(study).root, "--csv-only", env=ascii_only).stdout

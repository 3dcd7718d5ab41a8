"""Run folders that earlier releases wrote. tests/stored_run.py says how each archive was made.

If a change fails here, it would fail users' stored work too: mend the code, not the archive. Only a `*_VERSION` that
was raised on purpose may have its cells computed again.
"""

import json
import tarfile
from pathlib import Path

import pytest

from hpc_ner.run import Run, checkpoints_in
from tests.builders import Study, cli, read_csv, read_jsonl


@pytest.fixture(params=["stored-run-0.1.0.tar.xz", "stored-run-0.2.0.tar.xz"])
def stored(request, tmp_path):
    study = Study(tmp_path, "model")  # the archive brings its own config and corpus
    with tarfile.open(Path(__file__).with_name(request.param)) as archive:
        archive.extractall(tmp_path, filter="data")
    return study


def as_number(value):
    try:
        return float(value)
    except (TypeError, ValueError):
        return value


def assert_holds(rows, expected):
    """A later release may add columns, and round its last digits otherwise."""
    assert len(rows) == len(expected) > 0
    for row, old in zip(rows, expected, strict=True):
        assert {key: as_number(row[key]) for key in old} == pytest.approx({key: as_number(old[key]) for key in old})


def as_reported_now(row):
    """`f1` now counts unaligned entities, and intervals allow for shared sentences."""
    kept = {key: value for key, value in row.items() if key not in ("f1_penalised", "f1_ci_low", "f1_ci_high")}
    return kept | {"f1": row["f1_penalised"], "f1_aligned": row["f1"]}


def results_in(root):
    kept = ("records/*/*", "trainings/*/weights.safetensors", "outside/*/*")
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for pattern in kept for path in root.glob(pattern)}


def test_status_merge_and_export_give_the_stored_figures(stored):
    expected, exported = stored.folder / "expected", stored.folder / "exported"
    assert_holds(stored.status(), json.loads((expected / "status.json").read_text()))
    cli("merge", stored.output, "--csv-only")
    for name in ("summary.csv", "episodes.csv"):
        assert_holds(read_csv(stored.output / "report" / name), list(map(as_reported_now, read_csv(expected / name))))
    cli("export", stored.output, "--predictions", exported / "predictions.jsonl", "--episodes", exported / "episodes")
    for name in ("predictions.jsonl", "episodes/toy.en.1shot.jsonl", "episodes/toy.en.3shot.jsonl"):
        assert read_jsonl(exported / name) == read_jsonl(expected / name)


def test_grid_resumes_the_stopped_training_and_computes_nothing_again(stored):
    run = Run.open(stored.output)
    _, stopped, _ = run.read_plan().tasks
    saved = json.loads((checkpoints_in(run.training(stopped))[8] / "state.json").read_text())
    before = results_in(run.root)
    assert cli("grid", stored.config).stdout.count("Started") == 1
    assert before.items() < results_in(run.root).items()
    assert run.read_progress(stopped).resumed_from == 8
    first, *later = json.loads((run.training(stopped) / "history.json").read_text())["validations"]
    assert [first] == saved["validations"]
    assert [validation["episode"] for validation in later] == [8, 12]
    assert later[0]["loss"] == pytest.approx(saved["loss_sum"] / 4)
    rows, expected = read_csv(run.report / "summary.csv"), read_csv(stored.folder / "expected" / "summary.csv")
    assert [(row["cell_id"], row["episodes"]) for row in rows] == [(row["cell_id"], "4") for row in expected]


def test_a_wider_grid_tests_the_stored_weights(stored):
    run = Run.open(stored.output)
    weights = run.weights(run.read_plan().tasks[0])
    before = results_in(run.root)[weights]
    stored.complete("grid.protocols=[seen]", "grid.seeds=[0]", "grid.methods=[proto]")
    assert results_in(run.root)[weights] == before
    assert [row["episodes"] for row in read_csv(run.report / "summary.csv") if row["method"] == "proto"] == ["4", "4"]


second_run = pytest.mark.parametrize("stored", ["stored-run-0.2.0.tar.xz"], indirect=True)


@second_run
def test_only_a_model_whose_words_were_glued_is_computed_again(stored):
    run = Run.open(stored.folder / "second")
    before = {task.name: task.id for task in run.read_plan().tasks}
    output = cli("grid", stored.folder / "second.yaml").stdout
    assert [line for line in output.splitlines() if line.startswith("Started")] == ["Started modernbert none"]
    assert [task.name for task in run.read_plan().tasks if task.id == before[task.name]] == ["roberta none"]


@second_run
def test_stored_outside_predictions_are_scored_by_todays_rules(stored):
    cli("merge", stored.folder / "second", "--csv-only")
    (row,) = (row for row in read_csv(stored.folder / "second/report/summary.csv") if row["model"] == "llm")
    assert (row["types"], float(row["f1_aligned"]), float(row["unaligned_entities"])) == ("LOC ORG PER", 1, 1)
    assert 0.8 < float(row["f1"]) < 0.97

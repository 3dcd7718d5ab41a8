import gzip
import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict

import pytest
from scipy import stats
from seqeval.metrics import accuracy_score, f1_score

from hpc_ner.errors import InputError
from hpc_ner.report.merge import merge
from hpc_ner.report.records import read_records
from hpc_ner.run import CELL_COLUMNS, Run, checkpoints_in
from tests.builders import cli, command, make_sentences, outcome, read_csv, read_jsonl, wait_for, write_conll
from tests.published import serve_hub


def timings(root):
    """No two computations take the very same time."""
    cells = (cell for folder in root.glob("records/*") for cell in read_records(folder, 10**6).values())
    return {(record.cell, record.episode): record.seconds for cell in cells for record in cell.values()}


def cell_ids(plan):
    return {cell.id for task in plan.tasks for evaluation in task.evaluations for cell in evaluation.cells}


def assert_seqeval_gives_every_score(root, exported):
    sides = defaultdict(lambda: ([], []))
    for line in read_jsonl(exported):
        assert len(line["tokens"]) == len(line["gold"]) == len(line["predicted"])
        gold, predicted = sides[tuple(str(line[column]) for column in (*CELL_COLUMNS, "episode"))]
        gold.append(line["gold"])
        predicted.append(line["predicted"])
    rows = read_csv(root / "report" / "episodes.csv")
    assert len(rows) == len(sides) > 0
    for row in rows:
        own = sides[tuple(row[column] for column in (*CELL_COLUMNS, "episode"))]
        assert float(row["f1"]) == pytest.approx(f1_score(*own, average="macro", zero_division=0))
        assert float(row["micro_f1"]) == pytest.approx(f1_score(*own, zero_division=0))
        assert float(row["accuracy"]) == pytest.approx(accuracy_score(*own))


def test_one_command_gives_a_report_that_seqeval_and_scipy_confirm(study):
    arguments = ["grid", study.config, "grid.languages=[en,de]", "grid.protocols=[none,from-en]"]
    arguments += ["protocols.from-en.train.languages=[en]", "cluster.max_parallel=2"]
    assert "3-shot" in cli(*arguments).stdout
    assert [task["state"] for task in study.status()] == ["done", "done"]
    cli("export", study.output, "--predictions", study.folder / "p.jsonl")
    assert_seqeval_gives_every_score(study.output, study.folder / "p.jsonl")

    summary, episodes = (read_csv(study.output / "report" / name) for name in ("summary.csv", "episodes.csv"))
    assert len(summary) == 16
    for row in summary:
        scores = [float(own["f1"]) for own in episodes if all(own[column] == row[column] for column in CELL_COLUMNS)]
        assert float(row["f1"]) == pytest.approx(stats.tmean(scores))
        if len(set(scores)) > 1:
            high = stats.ttest_1samp(scores, 0).confidence_interval().high
            assert float(row["f1_ci_high"]) >= min(1, high) - 1e-12  # episodes that share sentences tell less

    before = timings(study.output)
    assert "already recorded" in cli(*arguments).stdout
    assert timings(study.output) == before


def test_a_wider_grid_computes_only_the_new_part_and_equals_a_fresh_run(study):
    wider = ["grid.protocols=[seen]", "episodes.test=7", "grid.shots=[1,3,5]"]
    run, plan = study.complete("grid.protocols=[seen]", "grid.methods=[paper]")
    before, trained_at = timings(run.root), run.weights(plan.tasks[0]).stat().st_mtime_ns
    assert run.weights(plan.tasks[0]).stat().st_mode == run.plan.stat().st_mode  # a colleague can read both
    study.complete(*wider)
    assert before.items() < timings(run.root).items()
    assert run.weights(plan.tasks[0]).stat().st_mtime_ns == trained_at
    fresh, _ = study.complete(*wider, f"output={study.folder / 'fresh'}")
    assert outcome(run.root) == outcome(fresh.root)


def test_identity_follows_content_and_nothing_else(study, tiny_models):
    ids = cell_ids(study.prepare("grid.protocols=[seen]")[1])
    for change in ("episodes.seed=1", "precision=bf16", "train.head_lr=0.5", "methods.paper.steps=3", "grid.seeds=[1]"):
        assert ids.isdisjoint(cell_ids(study.prepare("grid.protocols=[seen]", change)[1])), change

    test = study.folder / "en" / "test.conll"
    test.with_suffix(".conll.gz").write_bytes(gzip.compress(test.read_bytes().replace(b"\n", b"\r\n")))
    test.unlink()
    moved = shutil.copytree(tiny_models("bert"), study.folder / "moved")
    same = [f"models.tiny={moved}", "episodes.test=9", "cluster.timeout_min=5", "train.checkpoint_every_s=1"]
    assert cell_ids(study.prepare("grid.protocols=[seen]", *same)[1]) == ids
    write_conll(test, make_sentences(120, "edited"))
    assert ids.isdisjoint(cell_ids(study.prepare("grid.protocols=[seen]")[1]))


def test_a_task_killed_in_training_and_in_evaluation_ends_as_if_undisturbed(study):
    settings = ["grid.protocols=[seen]", "episodes.test=300", "train.max_episodes=160", "train.validate_every=40"]
    calm, _ = study.complete(*settings, f"output={study.folder / 'calm'}")
    run, plan = study.prepare(*settings, "train.checkpoint_every_s=0.3")
    (task,) = plan.tasks

    def kill_when(condition):
        with subprocess.Popen(command("task", run.root, 0), stderr=subprocess.DEVNULL) as process:
            try:
                wait_for(condition)
            finally:
                process.kill()

    kill_when(lambda: max(checkpoints_in(run.training(task)), default=0) > 40)
    assert study.status()[0]["state"] == "stopped"
    saved = max(checkpoints_in(run.training(task)))
    kill_when(lambda: timings(run.root))
    (status,) = study.status()
    assert status["resumed_from"] == saved
    assert 0 < status["evaluated"] < status["planned"]
    assert "Incomplete: 4 cells" in cli("merge", run.root).stdout

    before = timings(run.root)
    cli("grid", study.config, *settings)
    assert before.items() < timings(run.root).items()
    assert study.status()[0]["restarts"] == 2
    assert outcome(run.root) == outcome(calm.root)


def test_a_task_needs_no_network_corpus_model_folder_or_tokenizer(study, tiny_models):
    model = shutil.copytree(tiny_models("bert"), study.folder / "model")
    run, _ = study.prepare(f"models.tiny={model}")
    for gone in (model, study.folder / "en"):
        shutil.rmtree(gone)
    moved = run.root.rename(study.folder / "moved")
    for path in moved.glob("models/*/tokenizer*"):
        path.unlink()
    with serve_hub(study.folder) as (address, asked):
        cli("task", moved, 0, env=os.environ | {"HF_ENDPOINT": address, "HF_HUB_DISABLE_TELEMETRY": "0"})
    assert not asked
    assert "Incomplete" not in cli("merge", moved).stdout


def test_a_gpu_that_cannot_be_used_fails_the_task(study):
    done = cli("grid", study.config, "device=auto", status=1, env=os.environ | {"CUDA_VISIBLE_DEVICES": "99"})
    assert "was given a GPU" in done.stderr
    assert {row["episodes"] for row in read_csv(study.output / "report" / "summary.csv")} == {"0"}


def test_auto_precision_is_settled_once(study):
    run, _ = study.prepare("precision=auto")
    (run.root / "precision.json").write_text('{"format": 1, "auto": "bf16"}')
    study.complete("precision=auto")
    assert {row["precision"] for row in read_csv(run.report / "summary.csv")} == {"bf16"}


def test_the_submit_host_never_imports_torch(study):
    script = "import sys; from hpc_ner.cli import app; app(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    for arguments in (["prepare", study.config], ["status", study.output], ["merge", study.output]):
        done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
        assert "hpc_ner.run" in done.stdout.split()
        assert "torch" not in done.stdout.split()


def test_a_folder_of_other_files_is_not_taken_as_output(study):
    with pytest.raises(InputError, match="not a run folder"):
        study.prepare(f"output={study.folder}")


@pytest.mark.parametrize(("removed", "told"), [("tokenizer*", "tokenizer"), ("*.safetensors", "weights")])
def test_an_incomplete_model_folder_is_refused_before_any_task(study, tiny_models, removed, told):
    model = shutil.copytree(tiny_models("bert"), study.folder / "model", ignore=shutil.ignore_patterns(removed))
    with pytest.raises(InputError, match=told):
        study.prepare(f"models.tiny={model}")


def test_runs_merge_once_each_and_different_work_is_refused(study):
    first, _ = study.complete()
    second, _ = study.complete(f"output={study.folder / 'second'}", "grid.languages=[en,de]", "episodes.test=5")
    merge([first, second], study.folder / "joint")
    assert read_csv(study.folder / "joint" / "episodes.csv") == read_csv(second.report / "episodes.csv")
    study.prepare("episodes.seed=1")
    with pytest.raises(InputError, match="other data, weights or settings"):
        merge([first, second], study.folder / "joint")


def test_names_stay_text(study, tiny_models, capsys):
    site = study.folder / "names.yaml"
    name = "=SUM(1)[/bold]"
    site.write_text(json.dumps({"models": {name: str(tiny_models("bert"))}, "grid": {"models": [name]}}))
    run, _ = study.complete(str(site))
    assert name in capsys.readouterr().out
    assert read_csv(run.report / "summary.csv")[0]["model"] == f"'{name}"


def test_a_run_from_a_later_release_is_refused(study):
    run, _ = study.prepare()
    (run.root / "run.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        Run.open(run.root)


def test_a_wider_grid_keeps_the_numbers_of_its_tasks(study):
    _, before = study.prepare()
    _, after = study.prepare("grid.protocols=[none,seen]")
    assert [task.name for task in after.tasks] == [before.tasks[0].name, "tiny seen toy en seed 0"]

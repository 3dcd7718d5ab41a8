import json
import os

import pytest

from hpc_ner.engine.task import run_task
from hpc_ner.engine.workers import work_here
from hpc_ner.report.merge import merge
from hpc_ner.run import Run
from tests.builders import cli, read_csv
from tests.published import FOLDERS, serve_hub, write_corpora

ARCHITECTURES = {"xlm-r": "xlm-roberta", "mbert": "bert", "distilbert": "distilbert", "canine": "canine", "mt5": "mt5"}


@pytest.fixture
def hub(tmp_path):
    with serve_hub(tmp_path / "hub") as (address, asked):
        yield os.environ | {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "cache")}, asked


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("paper", "225 cells in 75 tasks"),
        ("no-training", "24 cells in 2 tasks"),
        ("cross-lingual", "180 cells in 6 tasks"),
        ("unseen-types", "36 cells in 5 tasks"),
    ],
)
def test_a_dry_run_lists_the_cells_and_touches_nothing(tmp_path, hub, name, size):
    environment, asked = hub
    shown = cli("grid", name, "--dry-run", cwd=tmp_path, env=environment).stdout
    assert size in shown
    assert "unknown (not downloaded yet)" in shown
    assert not asked
    assert not (tmp_path / "results").exists()


def test_a_corpus_that_the_hub_lacks_names_the_way_out(tmp_path, hub):
    assert "datasets.wikineural.root" in cli("grid", "no-training", cwd=tmp_path, env=hub[0], status=2).stderr


def test_the_whole_grid_runs_from_the_hubs_layouts_with_tiny_models(tmp_path, tiny_models, hub):
    roots = write_corpora(tmp_path / "hub")
    (tmp_path / "words.txt").write_text("went,walked\n")
    small = {
        "models": {name: str(tiny_models(kind)) for name, kind in ARCHITECTURES.items()},
        "augment": {"thesaurus": dict.fromkeys(FOLDERS, "words.txt")},
        "episodes": {"test": 2, "val": 1, "query": 4, "ways": 3},
        "methods": {"seq2seq": {"steps": 1}},
        "train": {"max_episodes": 2},
        "device": "cpu",
    }
    (tmp_path / "small.yaml").write_text(json.dumps(small))
    cli("prepare", "paper", "small.yaml", cwd=tmp_path, env=hub[0])
    run = Run.open(tmp_path / "results" / "paper")
    plan = run.read_plan()
    for task in plan.tasks:
        run_task(run, plan.config, task, work_here)
    merge([run])
    rows = read_csv(run.report / "summary.csv")
    assert len(rows) == len({row["cell_id"] for row in rows}) == 225
    assert {row["episodes"] for row in rows} == {"2"}

    local = [f"datasets.{preset}.root={root}" for preset, root in roots.items()]
    assert "already recorded" in cli("grid", "paper", "small.yaml", *local, cwd=tmp_path).stdout

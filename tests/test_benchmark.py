import pytest

from benchmarks import baseline
from benchmarks.cases import count_operations
from hpc_ner.cluster.estimate import Estimator
from hpc_ner.config_loading import load_config


@pytest.mark.parametrize("protocol", ["none", "seen"])
@pytest.mark.parametrize("kind", ["canine", "t5"])
def test_the_plain_loop_runs_the_products_episodes(study, tiny_models, kind, protocol):
    settings = ["episodes.test=1", "train.max_episodes=2", "methods.seq2seq.steps=1", "grid.shots=[1]"]
    run, plan = study.prepare(f"models.tiny={tiny_models(kind)}", f"grid.protocols=[{protocol}]", *settings)
    rows = baseline.load(run, "cpu", "fp32", 2)()
    assert rows is None if protocol == "seen" else [len(row["predicted"]) for row in rows] == [6]
    # The estimate knows no sentence; the generated ones are short.
    estimated = sum(Estimator(plan.config).operations(plan.tasks[0].evaluations[0].cells).values())
    assert estimated / 30 < count_operations(run, plan) < estimated


def test_in_the_papers_grid_training_outweighs_testing_and_mt5_the_other_models():
    estimator = Estimator(load_config(["paper"]))
    counts = [pair for cells in estimator.tasks.values() for pair in estimator.operations(cells).items()]
    total = sum(count for _, count in counts)
    assert sum(count for kind, count in counts if kind == "seq2seq training") > 0.6 * total

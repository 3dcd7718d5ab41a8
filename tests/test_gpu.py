"""The check to make on a card before its numbers are trusted: every family trains and tags there as on the CPU."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from hpc_ner.models import batching, seq2seq
from hpc_ner.report.results import read_results
from tests.builders import read_csv, without_dropout

needs_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
FAMILIES = ["bert", "xlm-roberta", "distilbert", "canine", "mt5"]


def complete(study, name, *settings, apart=False):
    shared = [f"models.tiny={study.folder / 'no-dropout'}", f"output={study.folder / name}", "grid.protocols=[seen]"]
    shared += ["grid.methods=[paper,ridge,structshot]", "methods.paper.dropout=0", "methods.seq2seq.steps=1"]
    shared += ["train.eps=1e-4", "train.max_episodes=2", "episodes.val=1", "episodes.test=2", "grid.shots=[3]"]
    return study.complete(*shared, *settings, apart=apart)


def assert_alike(*sides):
    torch.testing.assert_close(*(load_file(run.weights(plan.tasks[0])) for run, plan in sides), atol=2e-4, rtol=0)
    tags = [[record.predicted for own in read_results(run) for record in own.records] for run, _ in sides]
    assert np.equal(*map(np.concatenate, tags)).mean() > 0.99


@pytest.mark.parametrize("kind", ["bert", "mt5"])
def test_a_gpus_layouts_give_the_same_on_the_cpu(study, monkeypatch, kind):
    without_dropout(study.folder, kind)
    expected = complete(study, "cpu")
    monkeypatch.setitem(batching.ATTENDS_AT_ONCE, "cpu", True)
    monkeypatch.setitem(seq2seq._RECTANGLE_INPUTS, "cpu", seq2seq._RECTANGLE_INPUTS["cuda"])
    assert_alike(expected, complete(study, "as-on-gpu"))


@needs_card
@pytest.mark.parametrize("kind", FAMILIES)
def test_a_card_gives_what_the_cpu_gives(study, monkeypatch, kind):
    without_dropout(study.folder, kind)
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    # In a process of its own: DeepSpeed keeps the first device that it meets.
    assert_alike(complete(study, "cpu"), complete(study, "cuda", "device=cuda", apart=True))


@needs_card
@pytest.mark.parametrize("kind", FAMILIES)
def test_a_card_learns_in_bf16_as_in_fp32(study, kind):
    without_dropout(study.folder, kind)
    settings = ["device=cuda", "train.max_episodes=100", "episodes.test=100", "grid.methods=[ridge]"]
    runs = [complete(study, own, *settings, f"precision={own}", apart=True)[0] for own in ("fp32", "bf16")]
    exact, rounded = (float(read_csv(run.report / "summary.csv")[0]["f1"]) for run in runs)
    assert rounded == pytest.approx(exact, abs=0.05)

"""What every model family must do, and what is particular to CANINE."""

import json
import shutil

import numpy as np
import pytest
import torch

from hpc_ner.data.tags import to_bio
from hpc_ner.methods.heads import apply_head, prototype_head
from hpc_ner.methods.labelling import Continuation, MajorityVote
from hpc_ner.models.views import View
from hpc_ner.models.windows import cut_windows
from tests.builders import AWKWARD, load_tiny, make_sentences, outcome, read_csv, read_jsonl


@pytest.mark.parametrize(
    ("kind", "setting"),
    [
        ("xlm-roberta", "methods.paper.later_pieces=masked"),
        ("bert", "methods.paper.later_pieces=continuation"),
        ("distilbert", "precision=bf16"),
        ("canine", "precision=fp32"),
        ("canine", "precision=bf16"),
        ("mt5", "methods.seq2seq.decoding=free"),
        ("mt5", "methods.seq2seq.decoding=constrained"),
        ("t5", "precision=bf16"),
    ],
)
def test_every_word_gets_exactly_one_tag(study, tiny_models, kind, setting):
    odd = [(["Aka", "went"] * 1000, ["B-PER", "O"] * 1000), (["."], ["B-DOT"]), (["!"], ["B-DOT"])]
    odd += [([word, "Aka"], ["B-ODD", "O"]) for word in AWKWARD]
    odd += [(["Aka", "saw"] * 9, ["B-PER", "O"] * 9), (AWKWARD, ["O"] * (len(AWKWARD) - 1) + ["B-ODD"])]
    lines = (json.dumps({"tokens": words, "ner_tags": tags}) for words, tags in odd)
    (study.folder / "odd.jsonl").write_text("\n".join(lines))
    settings = [f"datasets.toy.files.test={study.folder / 'odd.jsonl'}", "episodes.query=99", "grid.shots=[1]"]
    settings += ["methods.seq2seq.steps=1", "methods.seq2seq.beams=2", "episodes.test=3"]
    run, _ = study.complete(f"models.tiny={tiny_models(kind)}", setting, *settings)
    outcome(run.root)
    exported = read_jsonl(run.root / "predictions.jsonl")
    assert {1, 2000} <= {len(line["tokens"]) for line in exported}
    for line in exported:
        assert len(line["predicted"]) == len(line["tokens"])
        assert list(to_bio(line["predicted"])[0]) == line["predicted"]


@pytest.mark.parametrize("kind", ["canine", "mt5", "albert"])
def test_vectors_do_not_depend_on_batch_neighbours(tiny_models, kind):
    encoder, spell = load_tiny(tiny_models(kind))
    view = View((0.5, 1), "pieces")
    sentences = [spell(["."]), *(spell(sentence.words) for sentence in make_sentences(20, 0))]
    alone = torch.cat([encoder([sentence], [view])[view] for sentence in sentences])
    torch.testing.assert_close(encoder(sentences, [view])[view], alone, atol=1e-4, rtol=0)


def test_canine_reads_the_words_with_spaces_between(tiny_models):
    encoder, spell = load_tiny(tiny_models("canine"))
    (read,), positions = cut_windows([spell(["Zoë", "in", "東京"])], encoder.model)
    assert "".join(map(chr, read)) == "\ue000Zoë in 東京\ue001"
    assert "".join(map(chr, read[positions])) == "Zoëin東京"


def test_characters_vote_and_log_probability_breaks_ties():
    p = torch.tensor([[0.51, 0.49], [0.51, 0.49], [0.001, 0.999], [0.6, 0.4], [0.1, 0.9]])
    assert MajorityVote().word_scores(p.log(), np.array([3, 2])).argmax(dim=1).tolist() == [0, 1]
    assert MajorityVote().labels(torch.tensor([1, 0]), np.array([3, 2]), 1).tolist() == [1, 1, 1, 0, 0]


def test_later_pieces_take_the_continuation_class_and_are_never_predicted():
    lengths = np.array([3, 1])
    assert Continuation().labels(torch.tensor([1, 0]), lengths, 1).tolist() == [1, 3, 3, 0]
    assert Continuation().word_scores(torch.arange(16).view(4, 4), lengths).tolist() == [[0, 1, 2], [12, 13, 14]]


def test_a_prototype_head_picks_the_nearest_class_mean():
    support, labels = torch.tensor([[0.0, 0], [2, 0], [5, 5]]), torch.tensor([0, 0, 1])
    scores = apply_head(prototype_head(support, labels, 5), torch.tensor([[4.0, 4]]))[0]
    assert (scores[:3] - 32).tolist() == [-25, -2, -2]
    assert scores[3:].max() < -1000


@pytest.mark.parametrize("kind", ["canine", "bert", "mt5"])
def test_each_family_learns(study, tiny_models, kind):
    settings = [f"models.tiny={tiny_models(kind)}", "grid.protocols=[seen]", "grid.methods=[paper]", "grid.shots=[1]"]
    settings += ["train.max_episodes=100", "train.validate_every=25", "train.episodes_per_step=1", "train.shots=[1]"]
    settings += ["methods.paper.later_pieces=continuation", "methods.seq2seq.steps=1", "episodes.query=12"]
    run, plan = study.complete(*settings)
    first, *_, last = json.loads((run.training(plan.tasks[0]) / "history.json").read_text())["validations"]
    assert last["loss"] < 0.7 * first["loss"]
    if kind != "mt5":  # a random decoder needs far longer to learn to copy
        assert float(read_csv(run.report / "summary.csv")[0]["f1"]) > 0.25


def test_a_model_whose_weights_are_missing_is_never_run_at_random(study, tiny_models):
    model = shutil.copytree(tiny_models("bert"), study.folder / "deeper")
    described = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(described | {"num_hidden_layers": 3}))
    with pytest.raises(RuntimeError, match="has no weights for"):
        study.complete(f"models.tiny={model}")

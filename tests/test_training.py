import copy
import json

import pytest
import torch
from safetensors.torch import load_file

from benchmarks.plain_loop import PlainEncoder, adapt_head, focal, fresh_head
from hpc_ner.data.tags import bio_names
from hpc_ner.engine.learner import Learner
from hpc_ner.errors import InputError, WorkError
from hpc_ner.models.dropout import dropout
from hpc_ner.storage import keyed_seed
from tests.builders import load_tiny, read_csv, without_dropout

SEEN = "grid.protocols=[seen]"


def history(run, task):
    return json.loads((run.training(task) / "history.json").read_text())["validations"]


def test_training_equals_hand_written_first_order_maml(study, tmp_path):
    model = without_dropout(tmp_path)
    overrides = ["methods.paper.dropout=0", "train.max_episodes=5", "train.validate_every=9", "train.query_batch=4"]
    overrides += ["train.weight_decay=0.5", "train.warmup=0.67", "train.eps=1e-4", "train.clip=0.5"]
    run, plan = study.complete(SEEN, f"models.tiny={model}", *overrides)
    (task,) = plan.tasks

    encoder, names = PlainEncoder(model, "cpu", "fp32"), bio_names(["LOC", "ORG", "PER"])
    head = fresh_head(32, len(names), torch.Generator().manual_seed(keyed_seed(0, "trained head")))
    groups = [{"params": list(encoder.model.parameters())}, {"params": list(head.parameters())}]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.5, eps=1e-4)
    with run.open_tokenized(task.training.train[0], task.model) as file:
        for share, step in ((0.5, [0, 1]), (1, [2, 3]), (1, [4])):
            optimizer.zero_grad()
            for episode in map(file.episode, step):
                sides = [list(map(file.sentence, numbers)) for numbers in (episode.support, episode.query)]
                support_tags, query_tags = (
                    torch.tensor([names.index(t) for s in side for t in s.tags]) for side in sides
                )
                support, query = (encoder(side, 32) for side in sides)
                adapted = copy.deepcopy(head)
                adapt_head(adapted, support.detach(), support_tags, plan.config.methods.paper, torch.Generator())
                adapted.zero_grad()
                (focal(adapted(query), query_tags, support_tags, 2) / len(step)).backward()
                for base, own in zip(head.parameters(), adapted.parameters(), strict=True):
                    base.grad = own.grad if base.grad is None else base.grad + own.grad
            torch.nn.utils.clip_grad_norm_([*encoder.model.parameters(), *head.parameters()], 0.5)
            for group, rate in zip(optimizer.param_groups, (3e-3, 1e-2), strict=True):
                group["lr"] = share * rate
            optimizer.step()

    trained = load_file(run.weights(task))
    expected = {f"network.{name}": p for name, p in encoder.model.named_parameters() if "pooler" not in name}
    expected["rows"] = torch.cat([head.weight, head.bias[:, None]], dim=1)
    torch.testing.assert_close({name: trained[name] for name in expected}, expected, atol=2e-5, rtol=0)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_training_learns_and_leaves_only_weights_and_history(study, precision):
    overrides = ["train.max_episodes=100", "train.validate_every=50", f"precision={precision}"]
    run, plan = study.complete("grid.protocols=[none,seen]", "grid.methods=[paper]", *overrides)
    rows = read_csv(run.report / "summary.csv")
    assert all((float(row["f1"]) > 0.5) == (row["protocol"] == "seen") for row in rows), rows
    assert {row["precision"] for row in rows} == {precision}
    assert {path.name for path in run.training(plan.tasks[0]).iterdir()} == {"weights.safetensors", "history.json"}


def test_early_stopping_tests_the_best_weights(study, monkeypatch):
    scores, heads = iter([0.2, 0.6, 0.6, 0.5, 0.9]), []

    def scripted(self, file, ranks):
        heads.append(self.rows.weight.detach().clone())
        return [next(scores)]

    monkeypatch.setattr(Learner, "validate", scripted)
    run, plan = study.complete(SEEN, "train.max_episodes=100", "train.patience=2")
    assert [validation["episode"] for validation in history(run, plan.tasks[0])] == [4, 8, 12, 16]
    assert torch.equal(load_file(run.weights(plan.tasks[0]))["rows"], heads[1])


def test_a_loss_that_is_not_finite_fails_the_task_with_the_reason(study):
    with pytest.raises(WorkError):
        study.complete(SEEN, "train.encoder_lr=1e30")
    (task,) = study.status()
    assert task["state"] == "failed"
    assert "loss is nan" in task["error"]


def test_a_type_that_training_never_met_can_still_be_tested(study):
    test = study.folder / "en" / "test.conll"
    test.write_text(test.read_text().replace("-PER", "-NEW"))
    run, _ = study.complete(SEEN)
    assert {row["episodes"] for row in read_csv(run.report / "summary.csv")} == {"4"}


@pytest.mark.parametrize("objective", ["prototypical", "supervised"])
def test_the_other_objectives_give_the_textbook_gradient(study, tmp_path, objective):
    settings = [f"models.tiny={without_dropout(tmp_path)}", f"train.objective={objective}", "methods.paper.dropout=0"]
    run, plan = study.prepare(SEEN, *settings, "train.query_batch=4", "train.shots=[5]")
    (task,) = plan.tasks
    encoder = load_tiny(run.model(task.model.id))[0].place(torch.device("cpu"), torch.float32, learning=True)
    with run.open_tokenized(task.training.train[0], task.model) as file:
        learner, episode = Learner(run, encoder, plan.config.methods, task.training, [file]), file.episode(0)
        shares = [gradients for _, gradients in learner.gradients(file, episode, 0)]
        sides = [list(map(file.sentence, numbers)) for numbers in (episode.support, episode.query)]
    found = {name: sum(own) for (name, _), *own in zip(learner.named_parameters(), *shares, strict=True)}

    plain, names = PlainEncoder(run.model(task.model.id), "cpu", "fp32"), bio_names(["LOC", "ORG", "PER"])
    support_tags, query_tags = (torch.tensor([names.index(t) for s in side for t in s.tags]) for side in sides)
    support, query = (plain(side, 32) for side in sides)
    if objective == "prototypical":
        prototypes = torch.stack([support[support_tags == tag].mean(dim=0) for tag in range(len(names))])
        logits, tags = -(query[:, None] - prototypes).square().sum(dim=2), query_tags
    else:
        head = learner.rows.weight.detach()
        logits, tags = torch.cat([support, query]) @ head[:, :-1].T + head[:, -1], torch.cat([support_tags, query_tags])
    torch.nn.functional.cross_entropy(logits, tags).backward()
    expected = {f"encoder.network.{name}": p.grad for name, p in plain.model.named_parameters() if "pooler" not in name}
    torch.testing.assert_close({name: found[name] for name in expected}, expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("kind", "objective", "protocol"),
    [("bert", "prototypical", "seen"), ("canine", "supervised", "unseen"), ("t5", "supervised", "seen")],
)
def test_every_method_can_follow_the_other_objectives(study, tiny_models, kind, objective, protocol):
    settings = [f"models.tiny={tiny_models(kind)}", f"train.objective={objective}", f"grid.protocols=[{protocol}]"]
    settings += ["grid.methods=[paper,ridge,proto,nnshot,structshot]", "methods.seq2seq.steps=1", "episodes.test=2"]
    run, _ = study.complete(*settings, "train.max_episodes=2", "episodes.val=1", "grid.shots=[1]")
    assert [row["episodes"] for row in read_csv(run.report / "summary.csv")] == ["2"] * 5


def test_prototypes_cannot_teach_a_t5(study, tiny_models):
    with pytest.raises(InputError, match="Use maml"):
        study.prepare(SEEN, f"models.tiny={tiny_models('t5')}", "train.objective=prototypical")


def test_dropout_keeps_its_share_and_the_mean():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(1001, 999), 0.1)
    assert float((dropped == 0).float().mean()) == pytest.approx(0.1, abs=0.001)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.001)
    assert all(float((dropped.flatten()[lane::4] == 0).float().mean()) > 0.098 for lane in range(4))

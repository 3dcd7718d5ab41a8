import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForSeq2SeqLM

from hpc_ner.config import Seq2Seq
from hpc_ner.data.store import Spelt
from hpc_ner.data.tags import bio_names, to_bio
from hpc_ner.engine.learner import Learner
from hpc_ner.methods.base import Problem, Words
from hpc_ner.methods.decoding import generate
from hpc_ner.methods.generative import GenerativeMethod
from hpc_ner.methods.markup import align, cut_passages, mark
from hpc_ner.run import Model
from tests.builders import TYPES, load_tiny, make_sentences, read_csv, save_tiny_t5

NAMES = bio_names(TYPES)
OPEN_X, CLOSE_X, OPEN_Y, CLOSE_Y = range(100, 104)


def passages_of(word_lengths, pieces, window=99, separator=()):
    described = dict.fromkeys(("id", "source", "revision", "tokenizer"), "")
    model = Model(**described, family="seq2seq", prefix=[], suffix=[1], separator=list(separator), window=window)
    return cut_passages([Spelt(np.array(pieces), np.array(word_lengths))], model)


@given(
    st.lists(st.tuples(st.integers(1, 3), st.sampled_from(NAMES)), min_size=1, max_size=12),
    st.integers(2, 40),
    st.sampled_from([(), (9,)]),
)
def test_marking_and_aligning_give_back_each_words_type(words, window, separator):
    lengths, names = zip(*words, strict=True)
    tags = np.array([NAMES.index(name) for name in to_bio(names)[0]])
    passages = passages_of(lengths, [5] * sum(lengths), window, separator)
    assert np.concatenate([own.words[own.owned] for own in passages]).tolist() == list(range(len(tags)))
    for passage in passages:
        found, unaligned = align(passage, mark(passage, tags, 100).tolist(), 100)
        assert not unaligned
        assert found[1:].tolist() == tags[passage.words][1:].tolist()
        assert (found[0] + 1) // 2 == (tags[passage.words[0]] + 1) // 2


@pytest.mark.parametrize(
    ("generated", "tags", "unaligned"),
    [
        ([5, 6, 7, OPEN_X, 5, 6, CLOSE_X], [0, 0, 1], []),
        ([9, 9, 9, 9, OPEN_X, 5, 6, CLOSE_X, 7, 5, 6], [1, 0, 0], []),
        ([OPEN_Y, 7, 5, 6, CLOSE_Y], [0, 3, 4], []),
        ([OPEN_X, 5, CLOSE_X, 6, 7, 5, 6], [0, 0, 0], [0]),
        ([5, 6, OPEN_Y, 8, CLOSE_Y, 5, 6], [0, 0, 0], [1]),
        ([5, 6, OPEN_X, 7, CLOSE_Y, 5, 6], [0, 0, 0], [0]),
        ([OPEN_X, 5, 6, OPEN_Y, 7, CLOSE_Y, CLOSE_X, OPEN_Y], [0, 3, 0], [0, 0, 1]),
        ([OPEN_X, 7, CLOSE_X, OPEN_X, 7, CLOSE_X], [0, 1, 0], [0]),
        ([], [0, 0, 0], []),
    ],
)
def test_free_text_is_aligned_or_counted(generated, tags, unaligned):
    (passage,) = passages_of([2, 1, 2], [5, 6, 7, 5, 6])
    found, lost = align(passage, generated, 100)
    assert (found.tolist(), lost) == (tags, unaligned)


@pytest.mark.parametrize("kind", ["t5", "mt5", "umt5"])
def test_free_beam_search_equals_that_of_transformers(tiny_models, kind):
    model, spell = load_tiny(tiny_models(kind))
    theirs = AutoModelForSeq2SeqLM.from_pretrained(tiny_models(kind))
    for layer in (model.output_layer, theirs.lm_head):  # so that texts end, and at different lengths
        layer.weight = torch.nn.Parameter(layer.weight.detach() * torch.tensor([1, 3] + [1] * 138)[:, None])
    passages = cut_passages([spell(sentence.words) for sentence in make_sentences(8, 1)], model.model)
    marker = torch.zeros(1, 64)
    model.logits = lambda states, _: model.output_layer(states)
    with torch.no_grad():
        texts = generate(model, marker, passages, 4, "free")
    for passage, text in zip(passages, texts, strict=True):
        limit = len(passage.pieces) + 2 * len(passage.words) + 1
        expected = theirs.generate(torch.tensor([[*passage.pieces, 1]]), num_beams=4, max_new_tokens=limit)[0, 1:]
        assert text == [piece for piece in expected.tolist() if piece != 1]


@pytest.mark.parametrize("beams", [1, 4])
def test_constrained_text_cannot_be_malformed(tiny_models, beams):
    model, spell = load_tiny(tiny_models("mt5"))
    passages = cut_passages([spell(["."]), *(spell(sentence.words) for sentence in make_sentences(30, 1))], model.model)
    texts = generate(
        model, model.fresh_markers(6, torch.Generator().manual_seed(0)) * 3, passages, beams, "constrained"
    )
    assert any(max(text) >= model.vocabulary for text in texts)
    for passage, text in zip(passages, texts, strict=True):
        found, unaligned = align(passage, text, model.vocabulary)
        tags = np.zeros(passage.words[-1] + 1, dtype=int)
        tags[passage.words] = found
        assert not unaligned
        assert mark(passage, tags, model.vocabulary).tolist() == text


def test_markers_leave_the_tables_of_mt5_whole_and_untied(tiny_models):
    model, _ = load_tiny(tiny_models("mt5"))
    stored = torch.load(tiny_models("mt5") / "pytorch_model.bin")
    assert model.vocabulary == 140
    assert torch.equal(model.output_layer.weight, stored["lm_head.weight"])
    assert torch.equal(model.network.decoder.embed_tokens.weight, stored["shared.weight"])


def test_sentinels_beyond_the_embedding_do_no_harm(tmp_path):
    folder = save_tiny_t5("mt5", tmp_path / "mt5")
    (folder / "tokenizer_config.json").write_text('{"extra_ids": 100}')
    model, spell = load_tiny(folder)
    assert spell(["<extra_id_0>"]).pieces.max() < model.vocabulary


def test_an_episode_leaves_no_trace(tmp_path):
    model, spell = load_tiny(save_tiny_t5("t5", tmp_path / "t5", dropout=0.1))

    def problem(seed):
        sides = [make_sentences(4, f"{seed}{side}") for side in "sq"]
        support, query = (Words([spell(sentence.words) for sentence in side], [], torch.empty(0)) for side in sides)
        tags = torch.tensor([NAMES.index(tag) for sentence in sides[0] for tag in sentence.tags])
        return Problem(types=list(TYPES), support=support, support_tags=tags, query=query, seed=seed)

    before, method = copy.deepcopy(model.state_dict()), GenerativeMethod(model, Seq2Seq(lr=1e-2), None, slots=False)
    adapted = []
    for seeds in ([1], [2, 1]):
        method.predict(list(map(problem, seeds)))
        adapted.append(copy.deepcopy(method.adapted.state_dict()))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    torch.testing.assert_close(*adapted, rtol=0, atol=0)
    assert not torch.equal(adapted[0]["network.shared.weight"], before["network.shared.weight"])


@pytest.mark.parametrize("kind", ["t5", "mt5"])
def test_outer_gradient_equals_hand_written_first_order_maml(study, tiny_models, kind):
    settings = ["methods.seq2seq.lr=1e-3", "methods.seq2seq.support_batch=2", "train.query_batch=4"]
    run, plan = study.prepare(f"models.tiny={tiny_models(kind)}", "grid.protocols=[seen]", *settings)
    (task,) = plan.tasks
    encoder = load_tiny(tiny_models(kind))[0].place(torch.device("cpu"), torch.float32, learning=True)
    with run.open_tokenized(task.training.train[0], task.model) as file:
        learner, episode = Learner(run, encoder, plan.config.methods, task.training, [file]), file.episode(0)
        shares = [gradients for _, gradients in learner.gradients(file, episode, 0)]
        support, query = (list(map(file.tokenized, numbers)) for numbers in (episode.support, episode.query))
    found = {name: sum(own) for (name, _), *own in zip(learner.named_parameters(), *shares, strict=True)}

    # The textbook way: markers as new rows of the model's own tables.
    plain, markers = AutoModelForSeq2SeqLM.from_pretrained(tiny_models(kind)), learner.rows.weight.detach()[1:]
    tied = plain.lm_head.weight is plain.shared.weight
    shared, output, markers = (
        own.detach().clone().requires_grad_() for own in (plain.shared.weight, plain.lm_head.weight, markers)
    )
    body = {name: weight for name, weight in plain.named_parameters() if ".block." in name or "norm" in name}

    def loss(sentences):
        targets = []
        for sentence in sentences:
            target, tags = [], [*sentence.tags, 0]
            for at, pieces in enumerate(np.split(sentence.pieces, np.cumsum(sentence.word_lengths)[:-1])):
                opener = 140 + (tags[at] - 1) // 2 * 2
                closes = tags[at] > 0 and (tags[at + 1] == 0 or tags[at + 1] % 2 == 1)
                target += [opener] * (tags[at] % 2) + list(pieces) + [opener + 1] * int(closes)
            targets.append(torch.tensor([*target, 1]))
        ids = torch.nn.utils.rnn.pad_sequence([torch.tensor([*own.pieces, 1]) for own in sentences], True)
        tables = dict.fromkeys(
            ("shared", "encoder.embed_tokens", "decoder.embed_tokens"), torch.cat([shared, markers[:, :32]])
        )
        tables["lm_head"] = torch.cat([shared if tied else output, markers[:, 32:]])
        labels = torch.nn.utils.rnn.pad_sequence(targets, True, -100)
        arguments = {"input_ids": ids, "attention_mask": ids > 0, "labels": labels}
        weights = {f"{name}.weight": table for name, table in tables.items()}
        return torch.func.functional_call(plain, weights, (), arguments, tie_weights=False).loss

    optimizer = torch.optim.AdamW([*body.values(), shared, output, markers], lr=1e-3)
    for _ in range(5):
        loss(support).backward()
        optimizer.step()
        optimizer.zero_grad()
    loss(query).backward()
    expected = {f"encoder.network.{name}": weight.grad for name, weight in body.items()}
    expected |= {
        "encoder.network.shared.weight": shared.grad,
        "rows.weight": torch.cat([torch.zeros(1, 64), markers.grad]),
    }
    expected |= {} if tied else {"encoder.network.lm_head.weight": output.grad}
    assert tied == (kind == "t5")
    torch.testing.assert_close({name: found[name] for name in expected}, expected, atol=2e-4, rtol=1e-2)


def test_entities_that_cannot_be_aligned_count_as_false(study, tiny_models, monkeypatch):
    def answer(model, markers, passages, *_):
        """The first word twice as the first type: the second has no word left to align to."""
        first = model.vocabulary
        return [[first, *own.pieces[: own.bounds[1]], first + 1] * 2 for own in passages]

    monkeypatch.setattr("hpc_ner.methods.generative.generate", answer)
    (study.folder / "en" / "test.conll").write_text("".join(f"A{at}\tB-{TYPES[at % 3]}\n\n" for at in range(30)))
    run, _ = study.complete(f"models.tiny={tiny_models('t5')}", "grid.methods=[paper]", "methods.seq2seq.steps=0")
    row = read_csv(run.report / "summary.csv")[0]
    assert float(row["unaligned_entities"]) == 6
    assert float(row["f1_aligned"]) == pytest.approx(0.5 / 3)
    assert float(row["f1"]) == pytest.approx(4 / 14 / 3)

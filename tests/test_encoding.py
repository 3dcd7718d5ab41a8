import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import baseline
from benchmarks.plain_loop import agreement
from hpc_ner.data.store import Spelt
from hpc_ner.data.tokenizing import Speller
from hpc_ner.models.encoder import Encoder
from hpc_ner.models.views import View
from hpc_ner.models.windows import cut_windows
from hpc_ner.run import Model
from tests.builders import AWKWARD, load_tiny, make_sentences

VIEWS = [View((1,), "first"), View((0.5, 1), "mean")]


@pytest.mark.parametrize("kind", ["bert", "distilbert", "xlm-roberta", "electra", "albert"])
def test_fast_path_agrees_with_the_plain_loop(study, tiny_models, kind):
    run, _ = study.complete(f"models.tiny={tiny_models(kind)}", "episodes.ways=2")
    assert agreement(run, baseline.load(run, "cpu", "fp32", 99)()) >= 0.999


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta", "canine", "mt5"])
def test_every_word_has_pieces_and_none_is_special(tiny_models, kind):
    speller = Speller(tiny_models(kind), kind)
    special = set(speller.tokenizer.all_special_ids) - {speller.tokenizer.unk_token_id}
    assert all(pieces and special.isdisjoint(pieces) for pieces in speller.spell(AWKWARD))


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta", "albert", "canine", "mt5"])
def test_every_word_gets_a_vector_however_long_the_sentence(tiny_models, kind):
    encoder, tokenize = load_tiny(tiny_models(kind))
    sentences = [["Aka", "went"] * 1000, ["."], AWKWARD]
    for vectors in encoder(list(map(tokenize, sentences)), VIEWS).values():
        assert len(vectors) == sum(map(len, sentences))
        assert vectors.isfinite().all()


@given(st.lists(st.integers(1, 60), min_size=1, max_size=3), st.integers(1, 20))
def test_windows_hold_each_piece_with_context(lengths, window):
    model = Model(
        id="",
        source="",
        revision=None,
        tokenizer="",
        prefix=[-1],
        suffix=[-2],
        separator=[],
        family="subword",
        window=window,
    )
    sentences = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    inputs, positions = cut_windows([Spelt(pieces, np.ones_like(pieces)) for pieces in sentences], model)
    flat = np.concatenate(inputs)
    assert flat[positions].tolist() == list(range(sum(lengths)))
    assert max(map(len, inputs)) <= window + 2
    for sentence in sentences:
        reach = window // 4 - 1
        for piece in sentence[reach : len(sentence) - reach] if reach > 0 else []:
            assert flat[positions[piece] - reach] + 2 * reach == flat[positions[piece] + reach]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("kind", ["bert", "canine"])
def test_a_sentence_has_the_same_bits_in_any_company(tiny_models, kind, dtype):
    encoder, tokenize = load_tiny(tiny_models(kind), dtype)
    sentences = [tokenize(sentence.words) for sentence in make_sentences(150, 0)]
    together = encoder(sentences, VIEWS)
    apart = [encoder(sentences[start : start + 7], VIEWS) for start in range(0, 150, 7)]
    assert all(torch.equal(together[view], torch.cat([part[view] for part in apart])) for view in VIEWS)


def test_a_sentence_is_encoded_once_for_all_shots_methods_and_blocks(study, monkeypatch):
    seen, forward = [], Encoder.forward

    def counting(self, sentences, views):
        seen.extend(sentence.pieces.tobytes() for sentence in sentences)
        return forward(self, sentences, views)

    monkeypatch.setattr(Encoder, "forward", counting)
    study.complete("episodes.test=50")
    assert len(seen) == len(set(seen)) > 100


@pytest.mark.parametrize("kind", ["bert", "distilbert", "canine"])
def test_layers_that_nobody_reads_are_not_run(tiny_models, kind):
    encoder, tokenize = load_tiny(tiny_models(kind))
    sentences, early = [tokenize(sentence.words) for sentence in make_sentences(5, 0)], View((0, 0.5), "mean")
    expected, ran = encoder(sentences, [early, *VIEWS])[early], []
    last = next(module for name, module in encoder.named_modules() if name.endswith(("layer.1.output", "layer.1.ffn")))
    last.register_forward_hook(lambda *_: ran.append(True))
    assert torch.equal(encoder(sentences, [early])[early], expected)
    assert not ran

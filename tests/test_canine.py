"""CANINE's layers on packed inputs, held to transformers' own pass over one padded input at a time."""

import numpy as np
import pytest
import torch

from hpc_ner.data.store import Spelt
from hpc_ner.models import batching
from hpc_ner.models.views import View
from hpc_ner.models.windows import add_specials
from tests.builders import load_tiny

VIEW = View((0, 0.5, 1), "pieces")
LENGTHS = [*range(1, 20), *range(118, 134), 200]  # local attention has stretches of 128


def sentences():
    rng = np.random.default_rng(0)
    return [Spelt(rng.integers(33, 1000, length), np.array([length])) for length in LENGTHS]


def by_transformers(encoder, sentence):
    ids = torch.as_tensor(add_specials(sentence.pieces, encoder.model))
    padded = torch.nn.functional.pad(ids, (0, 16 + -len(ids) % 16))[None]
    output = encoder.network(padded, padded > 0, output_hidden_states=True)
    own, deep = torch.arange(1, len(ids) - 1), output.hidden_states[2:-2]
    return torch.cat([deep[0][0, 1 + own // 4], deep[1][0, 1 + own // 4], output.last_hidden_state[0, own]], dim=1)


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
def test_vectors_are_those_of_transformers(tiny_models, monkeypatch, as_on_a_gpu):
    monkeypatch.setitem(batching.ATTENDS_AT_ONCE, "cpu", as_on_a_gpu)
    encoder, _ = load_tiny(tiny_models("canine"))
    expected = torch.cat([by_transformers(encoder, sentence) for sentence in sentences()])
    torch.testing.assert_close(encoder(sentences(), [VIEW])[VIEW], expected, atol=2e-5, rtol=0)


def test_gradients_are_those_of_transformers(tiny_models):
    encoder, _ = load_tiny(tiny_models("canine"))
    encoder.place(torch.device("cpu"), torch.float32, learning=True)
    # At these lengths a stretch holds only padding, and transformers passes a gradient through its constant weights.
    own = [sentence for sentence in sentences() if len(sentence.pieces) not in (125, 126)]
    both = encoder(own, [VIEW])[VIEW], torch.cat([by_transformers(encoder, sentence) for sentence in own])
    pull = torch.randn(both[0].shape, generator=torch.Generator().manual_seed(0))
    found, expected = (
        torch.autograd.grad(one, list(encoder.parameters()), pull, materialize_grads=True) for one in both
    )
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=1e-3)

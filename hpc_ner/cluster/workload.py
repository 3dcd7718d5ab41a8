"""Work as a count of arithmetic operations, from the sizes of a model and of its episodes."""

import json
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from hpc_ner.config import MODEL_ALIASES, Seq2Seq
from hpc_ner.data.architectures import T5_FAMILY
from hpc_ner.data.staging import find_model

Kind = Literal["encoder test", "encoder training", "seq2seq test", "seq2seq training"]

_BASE = {"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "vocab_size": 250_002}
_KNOWN: dict[str, dict[str, Any]] = {
    MODEL_ALIASES["xlm-r"]: {},
    MODEL_ALIASES["mbert"]: {"vocab_size": 119_547},
    MODEL_ALIASES["distilbert"]: {"num_hidden_layers": 6, "vocab_size": 119_547},
    MODEL_ALIASES["canine"]: {"model_type": "canine"},
    MODEL_ALIASES["mt5"]: {"model_type": "mt5", "intermediate_size": 2048, "feed_forward_proj": "gated"},
}
_SYNONYMS = {
    "hidden_size": ("dim", "d_model"),
    "intermediate_size": ("hidden_dim", "d_ff"),
    "num_hidden_layers": ("n_layers", "num_layers"),
}


@dataclass(frozen=True)
class ModelSize:
    reading: float
    writing: float
    """The weights that each piece of input, and of output, is multiplied by."""
    parameters: float


@dataclass(frozen=True)
class EpisodeSize:
    support: float
    query: float
    """In pieces; CANINE's groups of four characters are about as many."""


@cache
def size_of_model(source: str) -> ModelSize:
    """One that is not on this machine is taken for XLM-R."""
    try:
        stated = _KNOWN.get(source)
        if stated is None:
            stated = json.loads((find_model(source, download=False)[0] / "config.json").read_bytes())
    except ValueError:
        stated = {}
    renamed = {name: stated[other] for name, others in _SYNONYMS.items() for other in others if other in stated}
    sizes: dict[str, Any] = _BASE | renamed | stated
    width, layers, kind = sizes["hidden_size"], sizes["num_hidden_layers"], sizes.get("model_type")
    is_gated = sizes.get("feed_forward_proj", "").startswith("gated")
    layer, table = width * (4 * width + (2 + is_gated) * sizes["intermediate_size"]), width * sizes["vocab_size"]
    if kind == "canine":  # two layers and a convolution more, on characters
        return ModelSize((layers + 11) * layer, 0, (layers + 6.5) * layer)
    if kind in T5_FAMILY:
        writing = layers * (layer + 4 * width**2) + table
        return ModelSize(layers * layer, writing, layers * layer + writing + table * (kind != "t5"))
    return ModelSize(layers * layer, 0, layers * layer + table)


def encoding(model: ModelSize, pieces: float) -> float:
    return 2 * model.reading * pieces


def generating(model: ModelSize, episode: EpisodeSize, settings: Seq2Seq) -> float:
    return _adapting(model, episode, settings) + 2 * (model.reading + settings.beams * model.writing) * episode.query


def training(model: ModelSize, episode: EpisodeSize, settings: Seq2Seq) -> float:
    """A backward pass costs two forward ones."""
    support = _adapting(model, episode, settings) if model.writing else encoding(model, episode.support)
    return support + 6 * (model.reading + model.writing) * episode.query


def _adapting(model: ModelSize, episode: EpisodeSize, settings: Seq2Seq) -> float:
    return 6 * settings.steps * (model.reading + model.writing) * episode.support

"""Which family a model belongs to, or why it cannot be used. This runs on the login node, from the config alone."""

import sys
from importlib import import_module
from typing import Any

from hpc_ner.errors import InputError
from hpc_ner.run import Family

T5_FAMILY = ("t5", "mt5", "umt5")

_TEXT_TASKS = ("MASKED_LM", "CAUSAL_LM", "TEXT_ENCODING", "TOKEN_CLASSIFICATION", "QUESTION_ANSWERING")
_UNSUPPORTED = {
    "funnel": "its deeper layers pool the tokens, so they have no vector for each word",
    "perceiver": "its layers hold latents, not a vector for each word",
    "mra": "its attention needs a kernel from the Hub, and compute nodes are offline",
    **dict.fromkeys(("bros", "layoutlmv2", "lxmert"), "it needs a page's layout or an image beside the words"),
}


def position_limit(config: Any) -> int:
    """Models with relative positions state no limit, or -1."""
    limit: int = getattr(config, "max_position_embeddings", -1)
    return limit if limit > 0 else sys.maxsize


def family_of(config: Any, source: str) -> Family:
    model_type = config.model_type
    if model_type == "canine":
        return "character"
    if model_type in T5_FAMILY:
        return "seq2seq"
    if model_type == "xmod" and config.default_language is None:
        raise InputError(
            f"grid.models: {source} has an adapter for each language, and names none. Save a copy whose config.json "
            "sets default_language; that adapter then reads every language of the grid."
        )
    if config.is_encoder_decoder or not hasattr(config, "vocab_size") or not _reads_text(model_type):
        raise InputError(f"grid.models: {source} is a {model_type} model. Use a text encoder, a decoder or a T5.")
    if reason := _UNSUPPORTED.get(model_type):
        raise InputError(f"grid.models: {source} is a {model_type} model, which is not supported: {reason}.")
    return "subword"


def _reads_text(model_type: str) -> bool:
    # As an attribute of its package, this module would ask for torch.
    auto = import_module("transformers.models.auto.modeling_auto")
    return any(model_type in getattr(auto, f"MODEL_FOR_{task}_MAPPING_NAMES") for task in _TEXT_TASKS)

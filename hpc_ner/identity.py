"""The versions and settings that go into the identity of stored work. tests/golden.json pins what they stand for.

Raise a version whenever a change alters that part's results, so that stored ones are computed again.
"""

from dataclasses import fields
from typing import Any

READER_VERSION = 3
SAMPLER_VERSION = 1
AUGMENT_VERSION = 1
FIXED_VERSION = 1
TOKENIZING_VERSION = 1
ENCODER_VERSION = 1
TRAINER_VERSION = 1
METHOD_VERSIONS = {"paper": 1, "seq2seq": 1, "ridge": 3, "proto": 1, "nnshot": 1, "structshot": 1, "custom": 1}

# Identities in format 1 hold these settings even at their defaults. Never add to this table.
_ALWAYS_HASHED = {
    "Episodes": "test val query ways support_sampler query_sampler seed",
    "Paper": "steps lr weight_decay dropout gamma init_gain later_pieces",
    "Seq2Seq": "steps lr weight_decay support_batch query_batch beams decoding",
    "Ridge": "value_layers layers penalty type_penalty entity_bias",
    "Rival": "layers",
    "StructShot": "layers tau tau_on_ridge",
    "Custom": "source layers pooling settings text",
    "Train": "objective max_episodes validate_every patience shots languages encoder_lr head_lr weight_decay beta1 "
    "beta2 eps warmup episodes_per_step clip query_batch val_decoding deepspeed checkpoint_every_s keep_weights",
}


def hashed_settings(section: Any) -> dict[str, Any]:
    """A config section as an identity holds it. A new setting counts only once it differs from its default."""
    always, defaults = _ALWAYS_HASHED.get(type(section).__name__, "").split(), type(section)()
    values = {field.name: getattr(section, field.name) for field in fields(section)}
    return {name: value for name, value in values.items() if name in always or value != getattr(defaults, name)}

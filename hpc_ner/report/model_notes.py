"""Where a model's word vectors differ from those of a BERT-like encoder. A task records it; log and report say it."""

from collections.abc import Collection, Iterator, Mapping

from hpc_ner.config import ON_RIDGE, Config
from hpc_ner.report.wording import listed

IS_CAUSAL, LACKS_VALUE_PROJECTIONS = MODEL_FACTS = ("is_causal", "lacks_value_projections")
"""Keys of a record file's provenance."""


def describe_vectors(
    model: str, facts: Mapping[str, object], methods: Collection[str], config: Config
) -> Iterator[str]:
    if facts.get(IS_CAUSAL):
        yield f"{model} is a decoder, used as a feature extractor: a word's vector depends on no later word."
    on_ridge_vectors = [method for method in methods if method == "ridge" or method.endswith(ON_RIDGE)]
    if facts.get(LACKS_VALUE_PROJECTIONS) and on_ridge_vectors and config.methods.ridge.value_layers:
        yield (
            f"{model} has no value projections that hpc_ner recognises, so {listed(on_ridge_vectors)} read its "
            "plain hidden states at the depths of methods.ridge.value_layers."
        )

"""Benchmark few-shot multilingual named entity recognition on Slurm clusters."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hpc_ner.tagger.api import Tagger

__all__ = ["Tagger", "__version__"]
__version__ = "0.2.0"


def __getattr__(name: str) -> object:
    if name != "Tagger":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from hpc_ner.tagger.api import Tagger

    return Tagger

"""Corpus files to sentences. Start at `corpus.py`; docs/data.md describes the formats."""

from hpc_ner.data.readers.base import Corpus, Reading
from hpc_ner.data.readers.corpus import read_corpus, read_examples, read_words
from hpc_ner.data.readers.words import split_text

__all__ = ["Corpus", "Reading", "read_corpus", "read_examples", "read_words", "split_text"]

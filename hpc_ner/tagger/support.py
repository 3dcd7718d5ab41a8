"""The labelled sentences that a tagger learns from."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hpc_ner.data.readers import Reading, read_corpus, read_examples
from hpc_ner.data.tags import Sentence
from hpc_ner.errors import InputError

MAX_SUPPORT_WORDS = 100_000

Example = tuple[Sequence[str], Sequence[str]] | tuple[str, Iterable[tuple[int, int, str]]]
"""Words and their tags; or a text and the start, end and type of each entity."""
Support = str | os.PathLike[str] | Iterable[Example]


def read_support(support: Support, reading: Reading) -> list[Sentence]:
    """Sentences with no entity are kept: they show what is not one."""
    if isinstance(support, str | os.PathLike):
        name, sentences = str(support), read_corpus(Path(support), reading).sentences
    else:
        name, records = "The support", [_record(number, example) for number, example in enumerate(support, 1)]
        sentences = read_examples(records, name, reading.labels).sentences
    if not any(sentence.mentions for sentence in sentences):
        raise InputError(f"{name} has no entity to learn from. Label at least one of each type.")
    if (words := sum(len(sentence.words) for sentence in sentences)) > MAX_SUPPORT_WORDS:
        raise InputError(f"{name} has {words:,} words, and the limit is {MAX_SUPPORT_WORDS:,}. Use a part of it.")
    return sentences


def _record(number: int, example: Any) -> dict[str, Any]:
    try:
        words, tags = example
        if isinstance(words, str):
            return {"text": words, "spans": list(map(list, tags))}
        return {"tokens": list(words), "tags": list(tags)}
    except (TypeError, ValueError):
        raise InputError(
            f"The support, example {number}: give (words, tags), or (text, [(start, end, type), ...])."
        ) from None

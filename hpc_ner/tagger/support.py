"""The labelled sentences that a tagger learns from."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hpc_ner.data.readers import Reading, read_corpus, split_text
from hpc_ner.data.tags import PREFIXED_TAG, Sentence, to_bio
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
        name, sentences = "The support", [_sentence(number, example) for number, example in enumerate(support)]
    if not any(sentence.mentions for sentence in sentences):
        raise InputError(f"{name} has no entity to learn from. Label at least one of each type.")
    if (words := sum(len(sentence.words) for sentence in sentences)) > MAX_SUPPORT_WORDS:
        raise InputError(f"{name} has {words:,} words, and the limit is {MAX_SUPPORT_WORDS:,}. Use a part of it.")
    return sentences


def _sentence(number: int, example: Any) -> Sentence:
    try:
        words, tags = example
        words, tags = _tag_spans(words, sorted(tags)) if isinstance(words, str) else (words, tags)
        if len(words) != len(tags) or not "".join(words).encode():
            raise ValueError(f"it has {len(words)} words and {len(tags)} tags")
        if bad := [tag for tag in tags if tag != "O" and not PREFIXED_TAG.fullmatch(tag)]:
            raise ValueError(f"{bad[0]!r} is not a tag such as O, B-PER or I-PER")
    except (TypeError, ValueError) as error:
        raise InputError(
            f"support[{number}]: {error}. Give (words, tags), or (text, [(start, end, type), ...])."
        ) from None
    return Sentence(tuple(words), to_bio([tag[0].upper() + tag[1:] for tag in tags])[0])


def _tag_spans(text: str, spans: list[tuple[int, int, str]]) -> tuple[list[str], list[str]]:
    if any(not 0 <= start < end <= len(text) for start, end, _ in spans):
        raise ValueError(f"a span is not within the text's {len(text)} characters")
    places = split_text(text, [edge for start, end, _ in spans for edge in (start, end)])
    tags = ["O"] * len(places)
    for start, end, kind in spans:
        inside = [at for at, (first, _) in enumerate(places) if start <= first < end]
        if not inside or any(tags[at] != "O" for at in inside):
            raise ValueError(f"the span from {start} to {end} holds no word, or overlaps another")
        for at in inside:
            tags[at] = f"{'B' if at == inside[0] else 'I'}-{kind}"
    return [text[start:end] for start, end in places], tags

"""Raw text to sentences, and their tags back to places in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hpc_ner.data.readers import split_text
from hpc_ner.data.tags import spans_of

MAX_SENTENCE_WORDS = 1_000
_FULL_STOPS = set("!?\u3002\uff01\uff1f\u061f\u0964")
_CLOSERS = set("\"')]\u2019\u201c\u201d\xab\xbb\u300d\u300f\uff09")

Place = tuple[int, int]


class Entity(NamedTuple):
    text: str
    type: str
    start: int
    end: int
    """It is `text[start:end]` of the text that was tagged."""


@dataclass(frozen=True)
class TaggedText:
    text: str
    sentences: list[list[Place]]
    """The start and end of each word."""
    tags: list[list[str]]

    @property
    def entities(self) -> list[Entity]:
        return [
            Entity(self.text[places[first][0] : places[last - 1][1]], kind, places[first][0], places[last - 1][1])
            for places, tags in zip(self.sentences, self.tags, strict=True)
            for first, last, kind in spans_of(tags)
        ]


def words_at(text: str, places: Sequence[Place]) -> list[str]:
    return [text[start:end] for start, end in places]


def split_sentences(text: str) -> Iterator[list[Place]]:
    """Only where the end is sure: a cut after "St." would split an entity, and a missed one costs little."""
    places, first = split_text(text), 0
    words = words_at(text, places)
    has_ended = False
    for at, word in enumerate(words):
        gap = text[places[at - 1][1] : places[at][0]] if at else ""
        is_trailing = word in _FULL_STOPS or word == "." or (word in _CLOSERS and not gap)
        opens = has_ended and not is_trailing and not word[0].islower() and (bool(gap) or not words[at - 1].isascii())
        if at > first and (opens or gap.count("\n") > 1 or at - first == MAX_SENTENCE_WORDS):
            yield places[first:at]
            first = at
        ends = word in _FULL_STOPS or (word == "." and at > 0 and not _may_be_abbreviated(words[at - 1]))
        has_ended = ends or (has_ended and is_trailing)
    if places:
        yield places[first:]


def _may_be_abbreviated(word: str) -> bool:
    """Or an ordinal, as in German."""
    return word.isalnum() and len(word) < (5 if word[0].isupper() else 3)

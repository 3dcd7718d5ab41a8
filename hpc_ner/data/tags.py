"""Tag schemes. Inside the product every sentence is strict BIO; as numbers, O is 0 and type t has 2t+1 and 2t+2."""

import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

PREFIXED_TAG = re.compile(r"([BIMESLU])[-_.:\u2010-\u2015\u2212](\S.*)", re.IGNORECASE)


class Sentence(NamedTuple):
    words: tuple[str, ...]
    tags: tuple[str, ...]

    @property
    def mentions(self) -> list[str]:
        """The type of each entity, in order."""
        return [tag[2:] for tag in self.tags if tag[0] == "B"]


def bio_names(types: Iterable[str]) -> list[str]:
    return ["O", *(f"{prefix}-{name}" for name in types for prefix in "BI")]


def spans_of(tags: Sequence[str]) -> list[tuple[int, int, str]]:
    """The first word, the word after the last, and the type of each entity in strict BIO."""
    spans: list[tuple[int, int, str]] = []
    for at, tag in enumerate(tags):
        if tag != "O":
            spans.append((spans.pop()[0] if tag[0] == "I" else at, at + 1, tag[2:]))
    return spans


def type_key(name: str) -> str:
    """The same for spellings of one type, such as `creative-work` and `Creative_Work`."""
    return re.sub(r"(?<=\w)[-_ ]+(?=[^\W\d])|\.$", "", name).casefold()


class TypeSpeller:
    """Gives a type the spelling that it has among `known`, or else the one in which it first came."""

    def __init__(self, known: Iterable[str]) -> None:
        self._known = set(known)
        self._by_key = {type_key(name): name for name in sorted(self._known)}

    def __call__(self, name: str) -> str:
        if name in self._known:
            return name
        name = unicodedata.normalize("NFKC", name).strip()
        return self._by_key.setdefault(type_key(name), name)


def to_bio(tags: Sequence[str]) -> tuple[tuple[str, ...], int]:
    """Strict BIO from IOB1, BIO, BIOES or BILOU as conlleval reads them, and how many entities opened with `I-`."""
    bio, repairs, open_type = [], 0, None
    for tag in tags:
        if tag == "O":
            bio.append(tag)
            open_type = None
            continue
        prefix, name = tag[0], tag[2:]
        continues = prefix in "IMEL" and name == open_type
        repairs += prefix == "I" and not continues
        bio.append(sys.intern(f"{'I' if continues else 'B'}-{name}"))
        open_type = name if prefix in "BIM" else None
    return tuple(bio), repairs

"""Few-NERD's episode format (Ding et al. 2021): JSON Lines with `support`, `query` and `types`."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import multimode

from pydantic import BaseModel, Field

from hpc_ner.config import MAX_SHOTS
from hpc_ner.data.json_lines import take_lines
from hpc_ner.data.readers.base import MAX_TYPES
from hpc_ner.data.tags import Sentence, bio_names, to_bio
from hpc_ner.errors import InputError


class Part(BaseModel):
    word: list[list[str]]
    label: list[list[str]]
    bio: list[list[str]] | None = None
    """Ours: labels alone would fuse adjacent entities of one type."""


class _Line(BaseModel):
    """An episode has `support` and `query`, each with the lists `word` and `label`, and `types`."""

    support: Part
    query: Part
    types: list[str]
    shots: int | None = Field(None, ge=1, le=MAX_SHOTS)


@dataclass(frozen=True)
class GivenEpisode:
    types: list[str]
    support: list[Sentence]
    query: list[Sentence]

    @property
    def mentions(self) -> list[int]:
        """In the support, for each type."""
        counts = Counter(name for sentence in self.support for name in sentence.mentions)
        return [counts[name] for name in self.types]


@dataclass(frozen=True)
class GivenEpisodes:
    episodes: list[GivenEpisode]
    types: list[str]
    shots: int


def as_part(sentences: Sequence[Sentence]) -> dict[str, object]:
    return {
        "word": [sentence.words for sentence in sentences],
        "label": [_labels(sentence.tags) for sentence in sentences],
        "bio": [sentence.tags for sentence in sentences],
    }


def _labels(tags: Sequence[str]) -> list[str]:
    return [tag[2:] or "O" for tag in tags]


def read_episodes(path: Path, encoding: str = "utf-8") -> GivenEpisodes:
    episodes: list[GivenEpisode] = []
    stated: set[int | None] = set()
    all_types: set[str] = set()
    known: dict[Sentence, Sentence] = {}  # published files repeat each sentence many times

    def take(line: _Line, _: int) -> None:
        types = sorted(set(line.types) - {"O", ""})
        stated.add(line.shots)
        all_types.update(types)
        if not types or len(all_types) > MAX_TYPES:
            raise InputError(f"`types` must name the episode's types, and a file may have {MAX_TYPES:,}.")
        if len(stated) > 1 or (episodes and len(types) != len(episodes[0].types)):
            raise InputError("its number of types or shots is not that of earlier lines. Give each setting a file.")
        parts = (_sentences(name, part, types) for name, part in (("support", line.support), ("query", line.query)))
        episodes.append(GivenEpisode(types, *([known.setdefault(own, own) for own in part] for part in parts)))

    take_lines(path, _Line, take, encoding)
    if not episodes:
        raise InputError(f"{path} holds no episodes.")
    return GivenEpisodes(episodes, sorted(all_types), stated.pop() or _count_shots(episodes))


def _sentences(name: str, part: Part, types: list[str]) -> list[Sentence]:
    tags = {tag: tag for tag in bio_names(types)} | {kind: f"I-{kind}" for kind in types}
    lengths = list(map(len, part.word))
    if not lengths or not all(lengths):
        raise InputError(f"the {name} is empty, or has an empty sentence. Correct or remove the line.")
    if any(list(map(len, rows)) != lengths for rows in (part.label, part.bio) if rows is not None):
        raise InputError(f"the {name} does not have one label for each word. Correct or remove the line.")
    try:
        given = [to_bio([tags[label] for label in row])[0] for row in part.bio or part.label]
    except KeyError as error:
        raise InputError(f"the {name} has the label {error}, which `types` lacks. Add it there, or use O.") from None
    if part.bio and list(map(_labels, given)) != part.label:
        raise InputError(f"the {name}'s `bio` and `label` disagree. Correct one, or remove `bio`.")
    pairs = zip(part.word, given, strict=True)
    return [Sentence(tuple(map(sys.intern, words)), tuple(map(sys.intern, own))) for words, own in pairs]


def _count_shots(episodes: list[GivenEpisode]) -> int:
    """K sentences a type if all supports are so, else Few-NERD's K: the rarest type's mentions, in most episodes."""
    shots, rest = divmod(len(episodes[0].support), len(episodes[0].types))
    size = len(episodes[0].support)
    if not rest and all(len(episode.support) == size and min(episode.mentions) >= shots for episode in episodes):
        return shots
    return max(1, min(multimode(min(episode.mentions) for episode in episodes)))

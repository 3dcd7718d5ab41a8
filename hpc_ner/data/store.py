"""Episodes in HDF5: one word-level file that all models share, and beside it one file of pieces a tokenizer."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Self

import numpy as np

from hpc_ner.data.ragged import (
    Ints,
    Ragged,
    create_hdf5,
    flatten,
    lengths_of,
    open_hdf5,
    ranges,
    starts_of,
    write_ragged,
)
from hpc_ner.data.sampler import Draw
from hpc_ner.data.tags import Sentence, bio_names

_EPISODE_FIELDS = ("types", "query", "support", "support_sizes", "support_shortfall")


@dataclass(frozen=True, kw_only=True)
class Episode:
    index: int
    types: Ints
    query: Ints
    support: Ints
    """Sentence numbers, in the order that shots added them."""
    support_sizes: Ints
    support_shortfall: Ints
    """Both for K = 1, 2, ..."""

    @property
    def max_shots(self) -> int:
        return len(self.support_sizes)

    def support_at(self, shots: int) -> Ints:
        return self.support[: self.support_sizes[shots - 1]]

    @property
    def tag_numbers(self) -> Ints:
        """The file's number for each of this episode's BIO classes."""
        return np.concatenate([[0], (2 * self.types[:, None] + [1, 2]).ravel()])


@dataclass(frozen=True)
class Spelt:
    pieces: Ints
    word_lengths: Ints
    """In pieces; never 0."""


@dataclass(frozen=True)
class Tokenized(Spelt):
    tags: Ints


def write_episodes(path: Path, draws: Iterable[Draw], types: list[str], identity: str, notes: dict[str, int]) -> None:
    sentences: dict[Sentence, int] = {}
    rows: dict[str, list[list[int]]] = {name: [] for name in _EPISODE_FIELDS}
    query_shortfall = []
    for draw in draws:
        rows["types"].append(draw.types)
        rows["query"].append([sentences.setdefault(sentence, len(sentences)) for sentence in draw.query])
        rows["support"].append([sentences.setdefault(added, len(sentences)) for shot in draw.shots for added in shot])
        rows["support_sizes"].append(list(accumulate(map(len, draw.shots))))
        rows["support_shortfall"].append(draw.support_shortfall)
        query_shortfall.append(draw.query_shortfall)
    vocabulary: dict[str, int] = {}
    words = (vocabulary.setdefault(word, len(vocabulary)) for sentence in sentences for word in sentence.words)
    tag_numbers = {name: number for number, name in enumerate(bio_names(types))}
    tags = (tag_numbers[tag] for sentence in sentences for tag in sentence.tags)
    lengths = lengths_of([sentence.words for sentence in sentences])
    with create_hdf5(path) as file:
        file.attrs.update(identity=identity, types=json.dumps(types), notes=json.dumps(notes))
        write_ragged(file, "sentences/words", np.fromiter(words, dtype=np.int32), lengths)
        write_ragged(file, "sentences/tags", np.fromiter(tags, dtype=np.int16), lengths)
        write_ragged(file, "vocabulary", *flatten([word.encode() for word in vocabulary], np.uint8))
        for name, values in rows.items():
            write_ragged(file, f"episodes/{name}", *flatten(values))
        file["episodes/query_shortfall"] = query_shortfall


class EpisodeFile:
    def __init__(self, path: Path) -> None:
        self._file = open_hdf5(path)
        self.identity: str = self._file.attrs["identity"]
        self.types: list[str] = json.loads(self._file.attrs["types"])
        self.notes: dict[str, int] = json.loads(self._file.attrs["notes"])
        self.query_shortfall: Ints = self._file["episodes/query_shortfall"][:]
        self.words = Ragged(self._file, "sentences/words")
        self.tags = Ragged(self._file, "sentences/tags")
        self.fields = {name: Ragged(self._file, f"episodes/{name}") for name in _EPISODE_FIELDS}
        self.sentence = lru_cache(maxsize=20_000)(self._read_sentence)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self.query_shortfall)

    def episode(self, index: int) -> Episode:
        return Episode(index=index, **{name: rows[index] for name, rows in self.fields.items()})

    @cached_property
    def vocabulary(self) -> list[str]:
        stored = Ragged(self._file, "vocabulary")
        text = stored.values[:].tobytes()
        return [text[start:stop].decode() for start, stop in pairwise(stored.offsets.tolist())]

    @cached_property
    def tag_names(self) -> list[str]:
        return bio_names(self.types)

    @cached_property
    def outside_words(self) -> Ints:
        """For each sentence, how many words are tagged O."""
        return np.asarray(np.add.reduceat(self.tags.values[:] == 0, self.tags.offsets[:-1]))

    def _read_sentence(self, number: int) -> Sentence:
        words = tuple(self.vocabulary[word] for word in self.words[number])
        return Sentence(words, tuple(self.tag_names[tag] for tag in self.tags[number]))


def write_pieces(path: Path, episodes: EpisodeFile, later: list[list[int]], initial: list[list[int]]) -> None:
    """`later` and `initial` hold the pieces of each word of the vocabulary, inside a sentence and at its start."""
    spellings, lengths = flatten(later + initial)
    words = episodes.words.values[:]
    words[episodes.words.offsets[:-1]] += len(later)
    word_lengths = lengths[words]
    pieces = spellings[ranges(starts_of(lengths)[words], word_lengths)]
    with create_hdf5(path) as file:
        sentence_lengths = np.add.reduceat(word_lengths, episodes.words.offsets[:-1])
        write_ragged(file, "pieces", pieces, sentence_lengths)
        write_ragged(file, "word_lengths", word_lengths.astype(np.int32), episodes.words.lengths)
        file["distinct_pieces"] = np.unique(pieces)


class TokenizedFile(EpisodeFile):
    def __init__(self, episodes: Path, pieces: Path) -> None:
        super().__init__(episodes)
        self._pieces_file = open_hdf5(pieces)
        self._pieces = Ragged(self._pieces_file, "pieces")
        self._word_lengths = Ragged(self._pieces_file, "word_lengths")

    def __exit__(self, *_: object) -> None:
        self._pieces_file.close()
        super().__exit__()

    @property
    def distinct_pieces(self) -> Ints:
        return np.asarray(self._pieces_file["distinct_pieces"], dtype=np.int64)

    def tokenized(self, number: int) -> Tokenized:
        return Tokenized(self._pieces[number], self._word_lengths[number], self.tags[number])

"""The pool of sentences that episodes are drawn from: no repeats, and nothing that a later split holds."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from hpc_ner.config import Config, Role
from hpc_ner.data.presets import CorpusFile, find_file
from hpc_ner.data.readers import Corpus
from hpc_ner.data.spelling import check_spellings, related_files
from hpc_ner.data.tags import Sentence
from hpc_ner.errors import InputError
from hpc_ner.storage import digest, keyed_seed


@dataclass(frozen=True, kw_only=True)
class Split:
    """How to make a pool."""

    dataset: str
    language: str
    role: Role
    file: CorpusFile
    without: tuple[CorpusFile, ...] = ()
    related: tuple[CorpusFile, ...] = ()
    """The files that must spell its types as it does."""
    share: Literal["all", "tenth", "rest"] = "all"
    """With no val file, validation takes a tenth of train and training the rest."""
    types: tuple[str, ...] | None = None
    """The only types that it may show."""
    other_types: Literal["drop", "relabel"] = "drop"

    @property
    def label(self) -> str:
        types = f", only {' '.join(self.types)}" if self.types else ""
        return f"datasets.{self.dataset} ({self.language}, {self.role}{types})"

    def fingerprint(self, of_file: Callable[[CorpusFile], str]) -> str:
        without = sorted(set(map(of_file, self.without)))
        return digest(of_file(self.file), without, self.role, self.share, self.types, self.other_types)


@dataclass(frozen=True)
class Pool:
    sentences: list[Sentence]
    counts: dict[str, int]
    """What was read, repaired and removed."""


def find_split(config: Config, name: str, language: str, role: Role, tests: tuple[CorpusFile, ...] = ()) -> Split:
    """The split of a dataset for a role, kept apart from the test files `tests`."""
    dataset = config.datasets[name]
    val = None if role == "test" else find_file(name, dataset, language, "val")
    file = val if role == "val" and val else find_file(name, dataset, language, "test" if role == "test" else "train")
    assert file is not None
    share: Literal["all", "tenth", "rest"] = "all" if val or role == "test" else "tenth" if role == "val" else "rest"
    without = () if role == "test" else (*tests, val) if val and role == "train" else tests
    related = related_files(config, name, role)
    return Split(dataset=name, language=language, role=role, file=file, without=without, related=related, share=share)


def make_pool(split: Split, seed: int, read: Callable[[CorpusFile], Corpus]) -> Pool:
    corpus = read(split.file)
    check_spellings(split.dataset, split.file, split.related, read)
    distinct = without_repeats(corpus.sentences)
    held_out = {_caseless(sentence) for file in set(split.without) for sentence in read(file).sentences}
    sentences = [sentence for sentence in distinct if _caseless(sentence) not in held_out]
    if not sentences:
        raise InputError(f"{split.label}: every sentence of {split.file.path} is also in a test or val file.")
    counts = {
        "sentences": len(corpus.sentences),
        **corpus.repairs,
        "repeats removed": len(corpus.sentences) - len(distinct),
        "removed as also in test or val": len(distinct) - len(sentences),
    }
    if split.share != "all":
        order = sorted(sentences, key=lambda sentence: keyed_seed(seed, "tenth", sentence.words))
        tenth = -(-len(order) // 10)
        sentences = order[:tenth] if split.share == "tenth" else order[tenth:]
    if split.types is not None:
        sentences = _narrow(sentences, set(split.types), split.other_types)
    return Pool(sentences, counts | {"in the pool": len(sentences)})


def without_repeats(sentences: list[Sentence]) -> list[Sentence]:
    distinct: dict[tuple[str, ...], Sentence] = {}
    for sentence in sentences:
        distinct.setdefault(sentence.words, sentence)
    return list(distinct.values())


def _caseless(sentence: Sentence) -> str:
    """MultiCoNER is lower-cased, and shares Wikipedia's sentences with corpora that are not."""
    return unicodedata.normalize("NFC", "".join(sentence.words)).casefold()


def _narrow(sentences: list[Sentence], types: set[str], other_types: Literal["drop", "relabel"]) -> list[Sentence]:
    if other_types == "drop":
        return [sentence for sentence in sentences if types.issuperset(sentence.mentions)]
    return [Sentence(words, tuple(tag if tag[2:] in types else "O" for tag in tags)) for words, tags in sentences]

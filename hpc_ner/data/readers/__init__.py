"""Corpus files to sentences: column files, JSON Lines and Parquet."""

import gzip
import json
import re
import sys
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from hpc_ner.data.readers.words import split_text
from hpc_ner.data.tags import PREFIXED_TAG, Sentence, to_bio
from hpc_ner.errors import InputError, first_line

__all__ = ["Corpus", "Reading", "read_corpus", "read_words", "split_text"]

MAX_LINE_CHARACTERS = 10_000_000
MAX_SENTENCE_WORDS = 100_000
MAX_TYPES = 1_000
LAYOUT_SAMPLE_LINES = 5_000

_Row = tuple[int, list[str], list[str]]  # a sentence's line number, words and tags


@dataclass(frozen=True)
class Corpus:
    sentences: list[Sentence]
    repaired: int
    """Entities that opened with `I-`."""


class _LineError(Exception):
    """Arguments: the line number and what is wrong there."""


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What settles a file that leaves something in doubt. A column is a number from 1, or a name."""

    labels: tuple[str, ...] | None = None
    word_column: str | None = None
    tag_column: str | None = None
    sentence_column: str | None = None
    encoding: str = "utf-8"


_AS_FOUND = Reading()


def read_words(path: Path, reading: Reading = _AS_FOUND) -> Iterator[tuple[str, ...]]:
    """The sentences of a token file, labelled or not."""
    if ".json" in path.name:
        yield from (tuple(record["tokens"]) for _, record in _json_records(path))
        return
    words: list[str] = []
    for _, line in chain(_lines(path), [(0, "")]):
        if (fields := _fields(line)) and (words or not _is_comment(line)):
            words.append(fields[int(reading.word_column or 1) - 1])
        elif words:
            yield tuple(words)
            words = []


def read_corpus(path: Path, reading: Reading = _AS_FOUND) -> Corpus:
    labels, tag_column = reading.labels, int(reading.tag_column) if reading.tag_column else None
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if suffix == ".parquet":
            rows = _record_rows(_parquet_records(path), labels)
        elif suffix in (".jsonl", ".json", ".ndjson"):
            rows = _record_rows(_json_records(path), labels)
        else:
            rows = _column_rows(_lines(path), tag_column)
        corpus = _collect(rows)
    except _LineError as error:
        unit = "row" if suffix == ".parquet" else "line"
        raise InputError(f"{path}, {unit} {error.args[0]}: {error.args[1]}") from None
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)}") from error
    if not corpus.sentences:
        raise InputError(f"{path} holds no sentences.")
    return corpus


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
            if len(line) == MAX_LINE_CHARACTERS:
                raise _LineError(number, f"a line may hold at most {MAX_LINE_CHARACTERS:,} characters.")
            yield number, line


def _collect(rows: Iterable[_Row]) -> Corpus:
    sentences, repaired = [], 0
    spellings: dict[str, str] = {}
    normalize = cache(lambda tags: _intern_tags(*to_bio(tags)))
    known = {"O"}
    for number, words, tags in rows:
        if len(words) > MAX_SENTENCE_WORDS:
            raise _LineError(number, f"a sentence has over {MAX_SENTENCE_WORDS:,} words. End each with a blank line.")
        for tag in sorted(set(tags) - known):
            known.add(tag)
            if (spelling := spellings.setdefault(tag[2:].casefold(), tag[2:])) != tag[2:]:
                raise _LineError(number, f"this sentence has the type '{tag[2:]}' beside '{spelling}'. Use one.")
            if len(spellings) > MAX_TYPES:
                raise _LineError(number, f"there are over {MAX_TYPES:,} entity types. Check tag_column.")
        bio, repairs = normalize(tuple(tags))
        sentences.append(Sentence(tuple(map(sys.intern, words)), bio))
        repaired += repairs
    return Corpus(sentences, repaired)


def _intern_tags(tags: tuple[str, ...], repairs: int) -> tuple[tuple[str, ...], int]:
    return tuple(map(sys.intern, tags)), repairs


@cache
def _as_tag(text: str) -> str | None:
    if text in ("O", "o"):
        return "O"
    return text[0].upper() + text[1:] if PREFIXED_TAG.fullmatch(text) else None


def _not_a_tag(number: int, text: object) -> _LineError:
    return _LineError(number, f"{str(text)[:40]!r} is not a tag such as O, B-PER or I-PER. Correct or remove the line.")


def _fields(line: str) -> list[str]:
    # Not str.split(): a no-break space can be a word, or part of one.
    if "\t" in line.strip(" \t\n"):
        return [field.strip(" ") for field in line.rstrip(" \t\n").split("\t")]
    return [field for field in line.strip(" \t\n").split(" ") if field]


def _column_rows(lines: Iterator[tuple[int, str]], tag_column: int | None) -> Iterator[_Row]:
    sample = list(islice(lines, LAYOUT_SAMPLE_LINES))
    word_at, tag_at = _find_columns(sample, tag_column)
    start, words, tags = 0, list[str](), list[str]()
    for number, line in chain(sample, lines, [(0, "")]):
        fields = _fields(line)
        if not fields or fields[0] == "-DOCSTART-":
            if words:
                yield start, words, tags
                words, tags = [], []
            continue
        tag = _as_tag(fields[tag_at]) if len(fields) > tag_at else None
        if fields[0].startswith("#") and (word_at > 0 or (tag is None and not words and _is_comment(line))):
            continue
        if tag is None:
            raise _not_a_tag(number, fields[tag_at] if len(fields) > tag_at else line.strip())
        if not fields[word_at]:
            raise _LineError(number, "the word is empty. Correct or remove the line.")
        if not words:
            start = number
        words.append(_unquoted(fields[word_at]))
        tags.append(tag)


def _unquoted(word: str) -> str:
    """A spreadsheet saves the word `"` as four of them."""
    is_quoted = '""' in word and re.fullmatch(r'"([^"]|"")+"', word)
    return word[1:-1].replace('""', '"') if is_quoted else word


def _is_comment(line: str) -> bool:
    """A hashtag whose tag is mistyped must not pass for a comment."""
    return re.match(r"#+(\s|$)|#[\w.-]+\s*[=:]", line) is not None


def _find_columns(sample: list[tuple[int, str]], tag_column: int | None) -> tuple[int, int]:
    """Where the words and the tags are, from 0."""
    rows = [(number, fields) for number, line in sample if (fields := _fields(line)) and fields[0] != "-DOCSTART-"]
    rows = [(number, fields) for number, fields in rows if not fields[0].startswith("#")] or rows
    if not rows:
        return 0, 1
    if tag_column is None:
        votes = Counter(at for _, fields in rows for at in range(1, len(fields)) if _as_tag(fields[at]))
        candidates = sorted(at + 1 for at, count in votes.items() if 2 * count > len(rows))
        if not candidates:
            raise _LineError(rows[0][0], "no column holds tags such as O, B-PER or I-PER. Is the file labelled?")
        if len(candidates) > 1:
            raise _LineError(rows[0][0], f"columns {candidates} all hold tags. Set the dataset's tag_column to one.")
        tag_column = candidates[0]
    numbered = tag_column > 2 and sum(fields[0].isdecimal() for _, fields in rows) > 0.9 * len(rows)
    return int(numbered), tag_column - 1


def _json_records(path: Path) -> Iterator[tuple[int, Any]]:
    for number, line in _lines(path):
        if line.strip():
            try:
                yield number, json.loads(line)
            except (ValueError, RecursionError) as error:
                raise _LineError(number, f"expected one JSON object a line ({error}).") from None


def _parquet_records(path: Path) -> Iterator[tuple[int, Any]]:
    import pyarrow.parquet

    try:
        batches = pyarrow.parquet.ParquetFile(path).iter_batches(batch_size=4096)
        yield from enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1)
    except pyarrow.ArrowException as error:
        raise OSError(str(error)) from error


def _record_rows(records: Iterable[tuple[int, Any]], labels: Sequence[str] | None) -> Iterator[_Row]:
    for number, record in records:
        words, tags = (record.get("tokens"), record.get("ner_tags")) if isinstance(record, dict) else (None, None)
        if not isinstance(words, list) or not isinstance(tags, list):
            raise _LineError(number, "expected the lists 'tokens' and 'ner_tags'.")
        if len(words) != len(tags):
            raise _LineError(number, f"there are {len(words)} tokens but {len(tags)} tags.")
        try:
            "".join(words).encode()
        except (TypeError, UnicodeError):
            raise _LineError(number, "every token must be valid text.") from None
        if words:
            yield number, words, [_record_tag(number, tag, labels) for tag in tags]


def _record_tag(number: int, tag: object, labels: Sequence[str] | None) -> str:
    if (isinstance(tag, float) and tag.is_integer()) or (isinstance(tag, str) and re.fullmatch("[0-9]{1,9}", tag)):
        tag = int(tag)
    if type(tag) is int:
        if labels is None:
            raise _LineError(number, "tags are numbers. Name them in the dataset's labels, as in [O, B-PER, I-PER].")
        if not 0 <= tag < len(labels):
            raise _LineError(number, f"tag {tag} is outside the dataset's {len(labels)} labels. Check the preset.")
        tag = labels[tag]
    if isinstance(tag, str) and (name := _as_tag(tag.strip())):
        return name
    raise _not_a_tag(number, tag)

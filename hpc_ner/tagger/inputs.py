"""What `tag` is given, from a file or a pipe, a bounded piece at a time."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from hpc_ner.data.readers import split_text
from hpc_ner.data.readers.base import MAX_LINE_CHARACTERS
from hpc_ner.data.readers.files import format_suffix, is_gzipped
from hpc_ner.data.tags import PREFIXED_TAG
from hpc_ner.errors import InputError, first_line

Kind = Literal["lines", "paragraphs", "documents", "tokens"]

READ_BYTES = 48_000
MAX_PASSAGE_CHARACTERS = 100_000
_TOKEN_SUFFIXES = {
    ".conll",
    ".conllu",
    ".iob",
    ".iob2",
    ".bio",
    ".tsv",
    ".csv",
    ".json",
    ".jsonl",
    ".ndjson",
    ".parquet",
}
_LINE_END = re.compile(r"\r\n|\n|\r(?=.)", re.DOTALL)
_PARAGRAPH_END = re.compile(r"\r?\n(?:[ \t]*\r?\n)+")
_LAST_PAUSE = [re.compile(rf".*{pause}", re.DOTALL) for pause in (r"\w{5}[.!?]\s|.*\u3002", r"\s")]


@dataclass(frozen=True)
class Passage:
    text: str
    fields: dict[str, Any]
    """What its output record says besides: where it stood, or a document's own fields."""


@contextmanager
def opened(path: Path) -> Iterator[Iterator[bytes]]:
    """The bytes as they arrive, so that a slow pipe is answered line by line. `-` is standard input."""
    opener: Any = gzip.open if is_gzipped(path) else open
    with open(0, "rb", closefd=False) if str(path) == "-" else opener(path, "rb") as file:

        def read() -> bytes:
            try:
                return bytes(file.read1(READ_BYTES))
            except (OSError, EOFError, zlib.error) as error:
                raise InputError(f"Cannot read {path}: {first_line(error)}") from error

        yield iter(read, b"")


def find_kind(path: Path, opening: bytes, encoding: str) -> Kind:
    text = _decoder(encoding, "replace").decode(opening).removeprefix("\ufeff").strip()
    first = text.partition("\n")[0]
    if re.match(r'\{\s*"', first):
        return "documents" if re.search(r'"text":\s*"', first) and '"tokens":' not in first else "tokens"
    if format_suffix(path) in _TOKEN_SUFFIXES:
        return "tokens"
    rows = [line.split() for line in text.splitlines() if line.strip() and not line.startswith("#")]
    tagged = sum(any(cell in ("O", "_") or PREFIXED_TAG.fullmatch(cell) for cell in row[1:]) for row in rows)
    is_table = tagged > 0.5 * len(rows) and sum(len(row) <= 10 for row in rows) > 0.9 * len(rows)
    lone = sum(len(row) == 1 and len(split_text(row[0])) <= 3 for row in rows)
    return "tokens" if len(rows) > 2 and (is_table or lone > 0.9 * len(rows)) else "lines"


def _decoder(encoding: str, errors: str = "strict") -> codecs.IncrementalDecoder:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)  # refuses codecs such as hex, too
        return codecs.getincrementaldecoder(encoding)(errors)
    except LookupError:
        raise InputError(f"There is no encoding '{encoding}'. Use one such as utf-8, latin-1 or utf-16.") from None


def _decoded(chunks: Iterator[bytes], name: str, encoding: str) -> Iterator[str]:
    decoder = _decoder(encoding)
    try:
        for chunk in chain(chunks, [b""]):
            if "\0" in (text := decoder.decode(chunk, final=not chunk)):
                raise UnicodeError("it holds a zero byte")
            yield text
    except UnicodeError as error:
        raise InputError(f"{name} is not {encoding} text ({error}). Save it as UTF-8, or set --encoding.") from None


def read_passages(chunks: Iterator[bytes], name: str, kind: Kind, encoding: str) -> Iterator[list[Passage]]:
    """For each chunk, the passages that it completes. Blank ones are left out."""
    ending = _PARAGRAPH_END if kind == "paragraphs" else _LINE_END
    pending, line, offset = "", 1, 0
    for text in chain(_decoded(chunks, name, encoding), ["\n\n"]):
        pending = pending + text if offset or pending else text.removeprefix("\ufeff")
        cuts = [found.span() for found in ending.finditer(pending)]
        done = cuts[-1][1] if cuts else 0
        if kind != "documents" and len(pending) - done > MAX_PASSAGE_CHARACTERS:
            pause = next(filter(None, (pattern.match(pending, done) for pattern in _LAST_PAUSE)), None)
            cuts.append((pause.end(), pause.end()) if pause else (len(pending), len(pending)))
        elif len(pending) - done > MAX_LINE_CHARACTERS:
            raise InputError(f"{name}, line {line}: a line may hold at most {MAX_LINE_CHARACTERS:,} characters.")
        passages, start = [], 0
        for end, following in cuts:
            if (own := pending[start:end]).strip():
                is_document = kind == "documents"
                passages.append(
                    _document(own, name, line)
                    if is_document
                    else Passage(own, {"line": line, "offset": offset + start})
                )
            line += pending.count("\n", start, following) or end < following
            start = following
        pending, offset = pending[start:], offset + start
        yield passages


def _document(text: str, name: str, line: int) -> Passage:
    try:
        fields = json.loads(text)
        fields["text"].encode()
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        raise InputError(f"{name}, line {line}: expected a JSON object with a `text`. Correct or remove it.") from None
    return Passage(fields.pop("text"), fields)

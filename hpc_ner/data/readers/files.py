"""Bytes to lines, within the limits."""

import gzip
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from hpc_ner.data.readers.base import MAX_FILE_BYTES, MAX_LINE_CHARACTERS, LineError, option

_BLOCK_CHARACTERS = 1 << 18


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def unzipped(path: Path) -> bytes | None:
    """The content of a gzipped file, for a format that seeks."""
    if not is_gzipped(path):
        return None
    with gzip.open(path) as file:
        content = file.read(MAX_FILE_BYTES + 1)
    check_size(len(content))
    return content


def check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise LineError(0, f"a file may hold at most {MAX_FILE_BYTES:,} bytes, once decompressed. Use a part of it.")


def decompressed_size(path: Path) -> int:
    """Counted no further than just past the limit."""
    if not is_gzipped(path):
        return path.stat().st_size
    with gzip.open(path) as file:
        return file.seek(MAX_FILE_BYTES + 1)


def text_blocks(path: Path, encoding: str) -> Iterator[str]:
    opener: Any = gzip.open if is_gzipped(path) else open
    advice = f"Save the file as UTF-8, or set {option('encoding')}, as in latin-1, cp1252 or utf-16."
    line = 1
    try:
        # Bad bytes become surrogates, which tell the line that they are on.
        with opener(path, "rt", encoding=encoding, errors="surrogateescape") as file:
            block = file.read(_BLOCK_CHARACTERS).removeprefix("\ufeff")
            while block:
                if (bad := _first_non_text(block)) >= 0:
                    raise LineError(line + block.count("\n", 0, bad), f"this is not {encoding} text. {advice}")
                yield block
                line += block.count("\n")
                block = file.read(_BLOCK_CHARACTERS)
    except UnicodeError:
        raise LineError(0, f"this is not {encoding} text. {advice}") from None
    except LookupError:
        raise LineError(0, f"there is no encoding '{encoding}'. {advice}") from None


def _first_non_text(block: str) -> int:
    try:
        block.encode()
    except UnicodeEncodeError as error:
        return error.start
    return block.find("\0")


def numbered_lines(blocks: Iterable[str]) -> Iterator[tuple[int, str]]:
    return enumerate(chain.from_iterable(_line_lists(blocks)), 1)


def _line_lists(blocks: Iterable[str]) -> Iterator[list[str]]:
    unfinished, number = "", 1
    for block in blocks:
        lines = block.split("\n")
        lines[0] = unfinished + lines[0]
        if len(lines[0]) > MAX_LINE_CHARACTERS:
            raise LineError(number, f"a line may hold at most {MAX_LINE_CHARACTERS:,} characters.")
        unfinished = lines.pop()
        number += len(lines)
        yield lines
    yield [unfinished]

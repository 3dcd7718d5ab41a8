"""JSON Lines whose lines have a known shape."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from hpc_ner.errors import InputError, first_line

MAX_LINE_CHARACTERS = 100_000_000

Line = TypeVar("Line", bound=BaseModel)


def take_lines(path: Path, shape: type[Line], take: Callable[[Line, int], None], encoding: str = "utf-8") -> None:
    """Give `take` each line with its number. Its `InputError` gains the file and the line."""
    for number, text in _lines(path, encoding):
        try:
            if len(text) == MAX_LINE_CHARACTERS:
                raise InputError(f"a line may hold at most {MAX_LINE_CHARACTERS:,} characters.")
            take(shape.model_validate_json(text), number)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"])) or "expected one JSON object a line"
            raise InputError(f"{path}, line {number}: {place}: {fault['msg']}. {shape.__doc__}") from None
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None


def _lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
                if line.strip():
                    yield number, line.removeprefix("\ufeff")
    except UnicodeError as error:
        raise InputError(f"{path} is not {encoding} text ({error}). Save it as UTF-8.") from error
    except (OSError, EOFError, LookupError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)}") from error

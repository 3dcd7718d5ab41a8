"""What the readers of all formats share."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from hpc_ner.data.tags import Sentence
from hpc_ner.errors import InputError, first_line

MAX_FILE_BYTES = 1_000_000_000
MAX_LINE_CHARACTERS = 10_000_000
MAX_SENTENCE_WORDS = 100_000
MAX_TYPES = 1_000
MOST_TITLES = 10

Row = tuple[int, list[str]]
"""A line's number and its cells."""
RawSentence = tuple[Sequence[int], list[str], list[str]]
"""The line of each word (or one for all), the words, and the tags as the file spells them."""


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What settles a file that leaves something in doubt. A column is a number from 1, or a name."""

    labels: tuple[str, ...] | None = None
    word_column: str | None = None
    tag_column: str | None = None
    sentence_column: str | None = None
    encoding: str = "utf-8"


@dataclass(frozen=True)
class Corpus:
    sentences: list[Sentence]
    scheme: str = "BIO"
    layout: dict[str, str] = field(default_factory=dict)
    """The format, and where its parts were found."""
    repairs: dict[str, int] = field(default_factory=dict)
    """Everything that was mended or passed over."""


@dataclass
class Source:
    """A file that is being read, and what its reader has found so far."""

    path: Path
    reading: Reading
    labelled: bool
    """Whether tags are wanted."""
    unit: str = "line"
    own_labels: list[str] | None = None
    layout: dict[str, str] = field(default_factory=dict)
    repairs: Counter[str] = field(default_factory=Counter)


class LineError(Exception):
    """Arguments: the number of a line or record (0 for the whole file), and what is wrong there."""


@contextmanager
def explaining(source: Source) -> Iterator[None]:
    """Turns what goes wrong in reading into an `InputError` with the file and the line."""
    try:
        yield
    except LineError as error:
        number, cause = error.args
        raise InputError(f"{source.path}{f', {source.unit} {number}' if number else ''}: {cause}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {source.path}: {first_line(error)}") from error


def option(key: str) -> str:
    """A field of `Reading`, as a dataset entry and the command line spell it."""
    return f"the dataset's {key} (or --{key.replace('_', '-')})"


def shown(value: object) -> str:
    """A piece of the file, short and free of control characters."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "...")

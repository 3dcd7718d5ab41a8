"""Which column of a table holds what, judged from its first rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from hpc_ner.data.readers import names
from hpc_ner.data.readers.base import LineError, Row, Source, option
from hpc_ner.data.readers.headers import after_titles, find_header, looks_like_comment
from hpc_ner.data.readers.schemes import is_number, is_tag
from hpc_ner.data.readers.words import split_text

DOCUMENT_START = "-DOCSTART-"
LANGUAGE = re.compile(r"^[a-z]{2,6}(-[a-z]+)*:(?=.)")
"""WikiANN puts it before every word, as in `en:Rome`."""
MAX_COLUMNS = 200
_ENOUGH_ROWS = 200
"""For the variety of a column's values to mean something."""
_MOST_PARTS_OF_A_WORD = 8
"""In a script without spaces, these are its characters."""

Column = list[str]


@dataclass(frozen=True, kw_only=True)
class Layout:
    start: int = 1
    """The first line after the title and the header."""
    header: list[str] = field(default_factory=list)
    width: int
    word: int
    tag: int | None
    index: int | None
    """Of the word in its sentence."""
    first_index: str
    sentence: tuple[int, ...] = ()
    """The columns whose values, when they change, begin a sentence."""
    is_id_said_once: bool = False
    """Whether only a sentence's first row has its id."""
    known_tags: frozenset[str] = frozenset()
    """In the sample; for a file with no tags, the values of its last column."""
    has_languages: bool = False


def find_layout(sample: Sequence[Row], source: Source, is_spaced: bool) -> Layout | None:
    """None if the sample has no rows."""
    rows = [(number, cells) for number, cells in sample if cells and cells[0] != DOCUMENT_START]
    rows = [row for row in rows if not looks_like_comment(row[1])] or [row for row in rows if is_tag(row[1][-1])]
    if not rows:
        return None
    # Between spaces, only the rows outside entities are sure to have no space in their tag.
    outside = [row for row in rows if is_spaced and _is_outside(row[1][1:])]
    width = Counter(len(cells) for _, cells in reversed(outside or rows)).most_common(1)[0][0]
    if width > MAX_COLUMNS:
        raise LineError(rows[0][0], f"its lines have over {MAX_COLUMNS} columns. Put each word on a line of its own.")
    header_line, header = find_header(rows, width, source.reading, is_spaced)
    if not (body := [row for row in rows if row[0] > header_line]):
        return None
    number, regular = body[0][0], [cells for _, cells in body if len(cells) >= width] or [body[0][1]]
    # A column that is mostly empty, as sentence ids may be, can come last.
    reach = width if is_spaced else min(max(map(len, regular)), MAX_COLUMNS)
    columns = [[cells[at] if at < len(cells) else "" for cells in regular] for at in range(max(width, reach))]

    def choose(key: str, find: Callable[[], list[int]]) -> int | None:
        if choice := getattr(source.reading, key):
            return names.chosen(key, choice, header, len(columns), number)
        return names.only(key, find(), header, number)

    tag_columns = _tag_columns(columns, header)
    tag = choose("tag_column", lambda: tag_columns) if source.labelled else next(iter(tag_columns), None)
    if tag is None and source.labelled:
        raise LineError(
            number,
            "no column holds tags such as O, B-PER or I-PER, a word a line. "
            f"If the file is labelled, set {option('tag_column')}.",
        )
    others = [at for at in range(len(columns)) if at != tag]
    word = choose("word_column", lambda: _word_columns(columns, header, others, tag_columns))
    if word is None or (word == tag and source.labelled):
        raise LineError(number, f"words and tags need a column each. Check {option('word_column')} and its tag_column.")
    if not source.labelled:
        is_named = source.reading.word_column or word in names.called(names.WORDS, header)
        _check_no_texts([columns[word]] if is_named else columns, number)
    others = [at for at in others if at != word and at not in tag_columns]
    index = next((at for at in others if _is_index(columns[at])), None)
    blanks = sum(not cells and number < line < body[-1][0] for line, cells in sample)
    ends = max(blanks, 0 if index is None else columns[index].count(columns[index][0]) - 1)
    sentence = choose("sentence_column", lambda: _sentence_columns(columns, header, others, ends))
    documents = [at for at in names.called(names.DOCUMENTS, header) if at in others]
    if sentence is not None:
        _check_order(columns[sentence], number)

    start = header_line + 1
    if not header and tag is not None:
        start = after_titles(sample, body, columns[tag], tag, width)
    source.repairs["title lines passed over"] += sum(line < start and line != header_line for line, _ in rows)
    return Layout(
        start=start,
        header=header,
        width=max(width, word + 1, (tag or 0) + 1 if source.labelled else 0),
        word=word,
        tag=tag,
        index=index,
        first_index="" if index is None else min(filter(is_number, columns[index]), key=float),
        sentence=() if sentence is None else (sentence, *documents),
        is_id_said_once=sentence is not None and not any(a and a == b for a, b in pairwise(columns[sentence])),
        known_tags=frozenset(columns[width - 1 if tag is None else tag]),
        has_languages=len(columns[word]) > 1 and _share(LANGUAGE.match, columns[word]) > 0.9,
    )


def _is_outside(cells: list[str]) -> bool:
    return "O" in cells and not any(cell[:2] in ("B-", "I-") for cell in cells)


def _share(test: Callable[[str], object], column: Column) -> float:
    return sum(count for value, count in Counter(column).items() if test(value)) / len(column)


def _tag_columns(columns: list[Column], header: list[str]) -> list[int]:
    if len(columns) == 1:
        return []
    named = [at for at in names.called(names.TAGS, header) if at < len(columns)]
    shares = [_share(is_tag, column) for column in columns]
    # Tags with no prefix show only by their O, which a few words can pass for.
    least = 0.2 if len(columns[0]) >= _ENOUGH_ROWS or max(shares) <= 0.5 else 0.5
    found = [at for at, share in enumerate(shares) if share > least]
    if len(found) == len(columns):
        found = found[1:]
    numbers = [at for at, column in enumerate(columns) if _share(is_number, column) > 0.9 and not _is_index(column)]
    if preferred := [at for at in named if at in found or at in numbers]:
        return preferred
    first_word = next((at for at, column in enumerate(columns) if _share(_has_digit, column) <= 0.9), len(columns))
    numbers = [at for at in numbers if at > first_word and not names.called(names.SENTENCES, header[at : at + 1])]
    return found or named or numbers or [at for at in range(first_word + 1, len(columns)) if "O" in columns[at]][-1:]


def _has_digit(value: str) -> bool:
    return re.search("[0-9]", value) is not None


def _word_columns(columns: list[Column], header: list[str], others: list[int], tags: list[int]) -> list[int]:
    if named := [at for at in names.called(names.WORDS, header) if at in others and not _is_index(columns[at])]:
        return named

    def unlikeliness(at: int) -> tuple[bool, bool, bool]:
        column = columns[at]
        is_id = _share(_has_digit, column) > 0.9 and (len(column) > 2 or column[0] in ("0", "1"))
        return at in tags or set(column) <= {"", "_", "-"}, is_id, len(_runs(column)) <= len(column) / 2

    ranks = {at: unlikeliness(at) for at in others}
    likely = [at for at in others if ranks[at] == min(ranks.values())]
    if not likely or len(columns[0]) < _ENOUGH_ROWS:
        return likely[:1]
    # The words come first, unless that looks more like a part of speech.
    return [likely[0], *(at for at in likely[1:] if len(set(columns[at])) > 3 * len(set(columns[likely[0]])))]


def _is_index(column: Column) -> bool:
    """Whether it counts up, and starts again only from 0 or 1."""
    numbers = [int(float(value)) for value in column if is_number(value)]
    steps = Counter(after == before + 1 or after == numbers[0] <= before for before, after in pairwise(numbers))
    rises = sum(after == before + 1 for before, after in pairwise(numbers))
    is_regular = steps[True] >= 0.98 * steps.total() and 2 * rises > steps.total()
    return len(numbers) > 0.6 * len(column) and numbers[0] in (0, 1) and is_regular


def _runs(column: Column) -> list[str]:
    """An empty cell continues the value above."""
    return [value for value, _ in groupby(filter(None, column))]


def _sentence_columns(columns: list[Column], header: list[str], others: list[int], ends: int) -> list[int]:
    """By name, or else an id that parts the rows more finely than the `ends` that blank lines or an index give."""
    if named := [at for at in names.called(names.SENTENCES, header) if at in others]:
        return named
    documents = names.called(names.DOCUMENTS, header)
    found = [
        at for at in others if ends + 1 < len(runs := _runs(columns[at])) == len(set(runs)) <= len(columns[at]) / 1.5
    ]
    found = [at for at in found if columns[at][0]]
    return [at for at in found if at not in documents] or found


def _is_text(value: str) -> bool:
    return value.count(" ") > 1 or (not value.isascii() and len(split_text(value[:100])) > _MOST_PARTS_OF_A_WORD)


def _check_no_texts(columns: list[Column], number: int) -> None:
    """With no tags to tell, a table of whole texts would pass for one of words."""
    if any(_share(_is_text, column) >= 0.5 for column in columns):
        raise LineError(
            number,
            "its rows hold whole texts, not a word each. Save them as JSON Lines with a field `text`, or as plain "
            "text with one a line.",
        )


def _check_order(ids: Column, number: int) -> None:
    runs = _runs(ids)
    if len(ids) >= _ENOUGH_ROWS and len(runs) > max(len(ids) / 2, 2 * len(set(runs))):
        advice = f"Sort the rows by sentence and position, or check {option('sentence_column')}."
        raise LineError(number, f"the rows of a sentence do not follow one another. {advice}")

"""Tables with a whole sentence in each row, as pandas, the `datasets` library and Label Studio save them."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from hpc_ner.data.readers import names
from hpc_ner.data.readers.base import MOST_TITLES, LineError, Row, Source, shown
from hpc_ner.data.readers.schemes import is_number, is_tag

_WORD_LIST = re.compile(r"""\[['"].*['"]\]""", re.DOTALL)
_SPAN_LIST = re.compile(r"\[\s*[\[({]")
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[0-9]++""")
_NUMPY_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})(?:\s++|(?=\])))*+\]")
_JUDGED_ROWS = 20


class Columns(NamedTuple):
    header: Row
    word: int
    tag: int | None
    has_spans: bool = False


def find_columns(sample: Sequence[Row], source: Source) -> Columns | None:
    """None if the table is of another kind."""
    rows = [row for row in sample if row[1]]
    for at, header in enumerate(rows[:MOST_TITLES]):
        if at and any(map(is_tag, header[1])):
            break
        if found := _columns_under(header, [cells for _, cells in rows[at + 1 : at + _JUDGED_ROWS]], source):
            source.repairs["title lines passed over"] += at
            return found
    return None


def _columns_under(row: Row, body: list[list[str]], source: Source) -> Columns | None:
    (number, header), reading = row, source.reading

    def find(choice: str | None, usual: names.Names) -> list[int]:
        return names.called(names.given(choice) if choice else usual, header)

    def values(found: list[int]) -> list[str]:
        return [cell for cells in body for at in found if at < len(cells) and (cell := cells[at])]

    words = find(reading.word_column, names.WORDS + names.TEXTS)
    tags = find(reading.tag_column, names.TAGS + names.SPANS)
    if not source.labelled and len(words) == 1 and 2 * sum(map(_is_word_list, values(words))) > len(body):
        return Columns(row, words[0], None)
    if len(tags) != 1 or len(header) < 2 or 2 * sum(map(_is_tag_list, values(tags))) <= len(values(tags)):
        return None
    if reading.word_column:
        words = [names.chosen("word_column", reading.word_column, header, len(header), number)]
    others = [at for at, name in enumerate(header) if name and at != tags[0]]
    if (word := names.only("word_column", words or others, header, number)) is None:
        return None
    return Columns(row, word, tags[0], any(map(_SPAN_LIST.match, values(tags))))


def _is_word_list(cell: str) -> bool:
    return _WORD_LIST.fullmatch(cell) is not None


def _is_tag_list(cell: str) -> bool:
    parts = _split_tags(cell)
    return cell[0] == "[" or (len(parts) > 1 and ("O" in parts or all(is_tag(own) or is_number(own) for own in parts)))


def _split_tags(cell: str) -> list[str]:
    """Between commas, a type may hold a space."""
    return [tag.strip() for tag in cell.split(",")] if "," in cell else cell.split()


def row_records(rows: Iterable[Row], columns: Columns, source: Source) -> Iterator[tuple[int, dict[str, Any]]]:
    (start, header), word, tag, _ = columns
    source.layout["format"] += ", a sentence a row"
    source.layout["words"] = names.described(word, header)
    if tag is not None:
        source.layout["tags"] = names.described(tag, header)
    source.reading = replace(source.reading, word_column=None, tag_column=None)  # the records have names of ours
    # Label Studio leaves the spans' cell empty both for a text with no entity and for one with no annotation.
    marks = names.called(names.given("annotation_id"), header)
    for number, cells in rows:
        if number <= start or not cells:
            continue
        if not max(word, tag or 0) < len(cells) <= len(header):
            raise LineError(number, f"it fills {len(cells)} columns, not {len(header)}. Correct or remove the line.")
        if tag is None:
            yield number, {"text": _as_list(number, cells[word])}
            continue
        mark = {"annotation_id": "".join(cells[marks[0] : marks[0] + 1])} if marks else {}
        words: Any = cells[word]
        tags = _as_list(number, cell) if (cell := cells[tag].strip())[:1] == "[" else _split_tags(cell)
        if _is_word_list(words):
            words = _as_list(number, words)
        elif (tags and isinstance(tags[0], str | int | float)) or not (cell or mark):  # spans need the text as it is
            words = words.split()
        yield number, {"text": words, "label": tags, **mark}


def _as_list(number: int, cell: str) -> list[Any]:
    """As JSON, Python or NumPy prints it."""
    with suppress(ValueError, RecursionError):
        if isinstance(items := json.loads(cell), list):
            return items
    # NumPy prints no commas, and Python would join such strings into one.
    literal = f"[{','.join(_ITEM.findall(cell))}]" if _NUMPY_LIST.fullmatch(cell) else cell
    with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        with warnings.catch_warnings(action="ignore"):  # of odd escapes
            items = ast.literal_eval(literal)
        if isinstance(items, list):
            return [list(item) if isinstance(item, tuple) else item for item in items]
    raise LineError(number, f"{shown(cell)} is not a whole list. Save the records as JSON Lines.")

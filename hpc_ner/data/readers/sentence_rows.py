"""Tables with a whole sentence in each row, as pandas saves a list of records."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from hpc_ner.data.readers import names
from hpc_ner.data.readers.base import LineError, Row, Source, shown
from hpc_ner.data.readers.schemes import is_tag

_TAG_SEPARATOR = re.compile("[ ,]+")
_WORD_LIST = re.compile(r"""\[['"].*['"]\]""", re.DOTALL)


def find_columns(sample: Sequence[Row], source: Source) -> tuple[int, int | None] | None:
    """Of the words and of the tags, if the table is of this kind."""
    rows = [cells for _, cells in sample if cells][:20]
    if len(rows) < 2:
        return None

    def find(choice: str | None, usual: names.Names) -> list[int]:
        return names.called((frozenset([names.plain(choice)]),) if choice else usual, rows[0])

    reading = source.reading
    words, tags = find(reading.word_column, names.WORDS + names.TEXTS), find(reading.tag_column, names.TAGS)
    if len(words) == 1 and not source.labelled:
        lists = sum(bool(_WORD_LIST.fullmatch(cells[words[0]])) for cells in rows[1:] if words[0] < len(cells))
        if 2 * lists >= len(rows):
            return words[0], None
    if len(words) != 1 or len(tags) != 1:
        return None
    lists = sum(_is_list(cells[tags[0]]) for cells in rows[1:] if tags[0] < len(cells))
    return (words[0], tags[0]) if 2 * lists >= len(rows) else None


def _is_list(cell: str) -> bool:
    parts = _TAG_SEPARATOR.split(cell)
    return cell.startswith("[") or (len(parts) > 1 and ("O" in parts or all(map(is_tag, parts))))


def row_records(
    rows: Iterable[Row], word: int, tag: int | None, source: Source
) -> Iterator[tuple[int, dict[str, Any]]]:
    filled = (row for row in rows if row[1])
    header = next(filled)[1]
    source.layout["format"] += ", a sentence a row"
    source.layout["words"] = names.described(word, header)
    if tag is not None:
        source.layout["tags"] = names.described(tag, header)
    key = header[word] if source.reading.word_column else "text"
    for number, cells in filled:
        if not max(word, tag or 0) < len(cells) <= len(header):
            raise LineError(number, f"it fills {len(cells)} columns, not {len(header)}. Correct or remove the line.")
        if tag is None:
            yield number, {key: _as_list(number, cells[word])}
            continue
        words: Any = cells[word]
        tags = _as_list(number, cells[tag]) if cells[tag][:1] == "[" else _TAG_SEPARATOR.split(cells[tag])
        if _WORD_LIST.fullmatch(words):
            words = _as_list(number, words)
        elif tags and not isinstance(tags[0], list | dict):  # spans need the text as it is
            words = words.split()
        yield number, {key: words, header[tag]: tags}


def _as_list(number: int, cell: str) -> list[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of odd escapes
            items = ast.literal_eval(cell)
        # NumPy prints no commas, and Python would join such strings into one.
        if isinstance(items, list) and not (len(items) == 1 and re.search(r"""['"]\s+['"]""", cell)):
            return [list(item) if isinstance(item, tuple) else item for item in items]
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        pass
    raise LineError(number, f"{shown(cell)} is not a list with commas. Save the records as JSON Lines.")

"""What stands above a table's first word: titles and a header row."""

import re
from collections.abc import Sequence

from hpc_ner.data.readers import names
from hpc_ner.data.readers.base import MOST_TITLES, LineError, Reading, Row, shown
from hpc_ner.data.readers.schemes import is_number, is_tag, types_of

_COMMENT = re.compile(r"#+(\s|$)|#[\w.-]+\s*[=:]")  # not a hashtag, whose tag may be mistyped


def looks_like_comment(cells: list[str]) -> bool:
    return _COMMENT.match(" ".join(cells)) is not None


def find_header(rows: Sequence[Row], width: int, reading: Reading, is_spaced: bool) -> Row:
    """Line 0 and no names, if there is none."""
    choices = [reading.word_column, reading.tag_column, reading.sentence_column]
    given = names.given(*(choice for choice in choices if choice and not choice.isdecimal()))
    for at, (number, cells) in enumerate(rows[:MOST_TITLES]):
        if any(map(is_tag, cells[1:])) and not names.called(names.WORDS, cells[1:]):
            break
        if len(cells) < width or (is_spaced and len(cells) > width):
            continue
        tags = names.called(names.TAGS, cells)
        roles = sum(map(bool, (tags, names.called(names.WORDS, cells), names.called(names.SENTENCES, cells))))
        # The name of a column does not come back as one of its values.
        is_name = any(tag and all(row[tag : tag + 1] != [cells[tag]] for _, row in rows[at + 1 :]) for tag in tags)
        is_lone = width == 1 and not is_spaced and roles
        if roles > 1 or is_name or is_lone or names.called(given, cells):
            return number, cells
    return 0, []


def after_titles(sample: Sequence[Row], body: Sequence[Row], tags: list[str], tag: int, width: int) -> int:
    """The line after the last title. A line that could be a word with a faulty tag is none."""
    blank = {number for number, cells in sample if not cells}
    prefixed = [value for value in set(tags) if is_tag(value) and value[0] in "BISUbi"]
    kinds = types_of(prefixed or tags[1:]).keys() - {""}
    start = 1
    for number, cells in body[:MOST_TITLES]:
        cell, is_apart = cells[tag] if tag < len(cells) else "", number + 1 in blank
        parts = " ".join(cells).split() or [""]
        if any(map(is_tag, cells[1:] or parts[1:])) or is_tag(cell) or (is_number(cell) and len(cells) == width):
            break
        if len(cells) != width:
            is_bare_word = len(parts) == 1 and parts[0] != "sep=" and not is_apart
            if is_bare_word or parts[-1].casefold() in kinds:
                break
        elif tags.count(cell) > 1:
            break
        elif prefixed:
            if len(cell) <= 2 or cell.isupper() or any(kind in cell.casefold() for kind in kinds if len(kind) > 1):
                break
        elif is_apart:
            raise LineError(number, f"{shown(' '.join(cells))} could be a title. If so, put '# ' before it.")
        else:
            break
        start = number + 1
    return start

"""Lines to cells, parted by tabs, spaces, commas or semicolons."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from hpc_ner.data.readers import names
from hpc_ner.data.readers.base import MOST_TITLES, LineError, Row
from hpc_ner.data.readers.schemes import is_tag

SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", " ": "spaces"}
_JUDGED_LINES = 300
_QUOTED = re.compile(r'"(?:[^"]|"")+"')

Lines = Iterable[tuple[int, str]]


def find_separator(sample: Sequence[tuple[int, str]], is_csv: bool) -> tuple[str, bool]:
    """What parts the cells, and whether quotes enclose them. In most column files a quote is just a word."""
    lines = [text for _, line in sample if (text := line.strip(" \t"))]
    lines = ([line for line in lines if line[0] != "#"] or lines)[:_JUDGED_LINES]

    def evidence(separator: str) -> tuple[int, int]:
        rows = [line.split(separator) for line in lines if separator in line]
        tagged = sum(any(map(_holds_tags, row[1:])) for row in rows)
        return (tagged, len(rows)) if 2 * len(rows) > len(lines) or (tagged and separator in "\t ") else (0, 0)

    # Under a header such as `id,text`, spaces are those of sentences.
    header = next((line for at, line in enumerate(lines[:MOST_TITLES]) if _is_header(line, is_csv and not at)), "")
    separator = max((own for own in SEPARATORS if own != " " or not header), key=evidence)
    if evidence(separator) == (0, 0):
        named = next((own for own in SEPARATORS if own in header), "," if is_csv else " ")
        separator = " " if 2 * evidence(" ")[0] > len(lines) else named
    quoted = sum(any(_QUOTED.fullmatch(cell) for cell in line.split(separator)) for line in lines)
    is_studio = '"annotation_id"' in header  # its texts may run over many lines
    return separator, separator in ",;" or is_studio or (quoted > 1 and quoted > 0.9 * len(lines))


def _is_header(line: str, may_stand_alone: bool) -> bool:
    cells = re.split("[\t,;]", line.rstrip(",;"))
    is_named = names.called(names.WORDS + names.TEXTS + names.TAGS, cells) and not any(map(is_tag, cells))
    return bool(is_named) and " " not in line and (len(cells) > 1 or may_stand_alone)


def _holds_tags(cell: str) -> bool:
    """One, or a whole sentence's."""
    cell = cell.strip(' "')
    return "\t" not in cell and (is_tag(cell) or all(map(is_tag, cell.split(" "))))


def split_cells(lines: Lines, separator: str, is_quoted: bool) -> Iterator[Row]:
    """Cells have no spaces round them, and a row has no empty ones at its end."""
    return csv_rows(lines, separator) if is_quoted else _tab_rows(lines) if separator == "\t" else _space_rows(lines)


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip(" \t") for cell in cells]
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _at_spaces(line: str) -> list[str]:
    # Not str.split(): a no-break space can be a word, or part of one.
    return [cell for cell in line.replace("\t", " ").split(" ") if cell] if line.strip() else []


def _space_rows(lines: Lines) -> Iterator[Row]:
    for number, line in lines:
        cells = line.split(" ")
        yield number, _at_spaces(line) if "" in cells or "\t" in line else cells


def _tab_rows(lines: Lines) -> Iterator[Row]:
    opening = list(islice(lines := iter(lines), _JUDGED_LINES))
    width = 1 + max((line.rstrip().count("\t") for _, line in opening), default=0)
    for number, line in chain(opening, lines):
        cells = line.split("\t")
        if " " in line or not cells[-1]:
            cells = _trimmed(cells)
            if len(cells) == 1 and any(map(is_tag, (spaced := _at_spaces(line))[1:])):
                # A line typed in by hand. If it is too wide, its type may hold a space.
                cells = spaced if len(spaced) <= width or "O" in spaced[1:] else cells
        if '"' in line:
            cells = list(map(_unquoted, cells))
        yield number, cells


def _unquoted(cell: str) -> str:
    """A spreadsheet saves the word `"` as four of them, and a comma between two."""
    is_quoted = ('""' in cell or "," in cell) and _QUOTED.fullmatch(cell)
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def pads_cells(body: Sequence[tuple[int, str]], separator: str) -> bool:
    """Whether the file's habit is a space after the separator, which is then no part of a text."""
    outside_quotes = re.sub(r'"[^"]*"', '""', "\n".join(line for _, line in body[:_JUDGED_LINES]))
    rows = outside_quotes.split("\n")
    return 2 * sum(f"{separator} " in row for row in rows) > sum(map(bool, rows))


def csv_rows(lines: Lines, separator: str, verbatim: bool = False) -> Iterator[Row]:
    """Offsets into a text need it `verbatim`, with all its spaces."""
    texts = ((line if verbatim else line.rstrip(" ")) + "\n" for _, line in lines)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=not verbatim, strict=not verbatim)
    number = 1
    try:
        for cells in reader:
            yield number, cells[: len(_trimmed(cells))] if verbatim else _trimmed(cells)
            number = reader.line_num + 1
    except csv.Error as error:
        raise LineError(number, f'this is not valid CSV ({error}). Write the word " as """".') from None

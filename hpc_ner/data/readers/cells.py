"""Lines to cells, parted by tabs, spaces, commas or semicolons."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence

from hpc_ner.data.readers import names
from hpc_ner.data.readers.base import LineError, Row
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
    header = re.split("[\t,;]", first := "".join(lines[:1]))
    is_headed = (is_csv or len(header) > 1) and " " not in first and names.called(names.WORDS + names.TEXTS, header)
    separator = max((own for own in SEPARATORS if own != " " or not is_headed), key=evidence)
    if evidence(separator) == (0, 0):
        separator = "," if is_csv else " "
    quoted = sum(any(_QUOTED.fullmatch(cell) for cell in line.split(separator)) for line in lines)
    return separator, separator in ",;" or (quoted > 1 and quoted > 0.9 * len(lines))


def _holds_tags(cell: str) -> bool:
    """One, or a whole sentence's."""
    cell = cell.strip(' "')
    return "\t" not in cell and (is_tag(cell) or all(map(is_tag, cell.split(" "))))


def split_cells(lines: Lines, separator: str, is_quoted: bool) -> Iterator[Row]:
    """Cells have no spaces round them, and a row has no empty ones at its end."""
    return _csv_rows(lines, separator) if is_quoted else _tab_rows(lines) if separator == "\t" else _space_rows(lines)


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
    for number, line in lines:
        cells = line.split("\t")
        if " " in line or not cells[-1]:
            cells = _trimmed(cells)
            if len(cells) == 1 and any(map(is_tag, (spaced := _at_spaces(line))[1:])):
                cells = spaced  # a line typed in by hand
        if '"' in line:
            cells = list(map(_unquoted, cells))
        yield number, cells


def _unquoted(cell: str) -> str:
    """A spreadsheet saves the word `"` as four of them, and a comma between two."""
    is_quoted = ('""' in cell or "," in cell) and _QUOTED.fullmatch(cell)
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def _csv_rows(lines: Lines, separator: str) -> Iterator[Row]:
    texts = (line.rstrip(" ") + "\n" for _, line in lines)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield number, _trimmed(cells)
            number = reader.line_num + 1
    except csv.Error as error:
        raise LineError(number, f'this is not valid CSV ({error}). Write the word " as """".') from None

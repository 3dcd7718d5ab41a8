"""The report's CSV files."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from hpc_ner.report.boards import Board
from hpc_ner.report.collect import Scored
from hpc_ner.report.escaping import for_spreadsheet
from hpc_ner.report.scores import EPISODE_COLUMNS, SUMMARY_COLUMNS
from hpc_ner.report.table import Table
from hpc_ner.run import CELL_COLUMNS
from hpc_ner.storage import writing


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Iterable[object]], *, is_inert: bool = False) -> None:
    with writing(path) as aside, aside.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(for_spreadsheet, columns))
        writer.writerows(rows if is_inert else (map(for_spreadsheet, row) for row in rows))


def _by_name(cells: Iterable[Scored]) -> list[Scored]:
    return sorted(cells, key=lambda own: tuple(own.cell.columns.values()))


def write_summary(path: Path, cells: Iterable[Scored]) -> None:
    write_csv(path, SUMMARY_COLUMNS, (map(own.summary.get, SUMMARY_COLUMNS) for own in _by_name(cells)))


def write_episodes(path: Path, cells: Iterable[Scored]) -> None:
    def rows(own: Scored) -> Iterator[tuple[object, ...]]:
        name = tuple(map(for_spreadsheet, own.cell.columns.values()))
        columns = (own.columns[column].tolist() for column in EPISODE_COLUMNS[len(CELL_COLUMNS) :])
        return map(name.__add__, zip(*columns, strict=True))

    recorded = (own for own in _by_name(cells) if own.columns)
    write_csv(path, EPISODE_COLUMNS, chain.from_iterable(map(rows, recorded)), is_inert=True)


def write_table(path: Path, tables: Mapping[Board, Table]) -> None:
    """The boards' tables in their printed shape, one below the other, with a row for each statistic of a line."""
    headings = {
        board: [" ".join(own) for own in zip(*filter(None, (table.above, table.columns)), strict=True)]
        for board, table in tables.items()
    }
    columns = list(dict.fromkeys(chain.from_iterable(headings.values())))
    rows = []
    for board, table in tables.items():
        for line in table.lines:
            numbers = {heading: own.numbers for heading, own in zip(headings[board], line.entries, strict=True)}
            for statistic in dict.fromkeys(key for own in numbers.values() for key in own):
                values = [numbers.get(column, {}).get(statistic) for column in columns]
                if any(value is not None for value in values):
                    rounded = (float(f"{own:.4g}") if isinstance(own, float) else own for own in values)
                    rows.append([board.protocol, board.episode_set or None, *line.keys, statistic, *rounded])
    write_csv(path, ["protocol", "episode_set", *map(str.lower, table.keys), "statistic", *columns], rows)

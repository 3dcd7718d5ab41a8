"""`merge --only`: the part of a grid that a paper's table is to show."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from hpc_ner.errors import InputError, suggest
from hpc_ner.report.collect import Scored
from hpc_ner.run import CELL_COLUMNS

Selection = dict[str, list[str]]
"""For some of a cell's columns, the values to keep."""


def parse_selection(conditions: Sequence[str]) -> Selection:
    selection: Selection = defaultdict(list)
    for condition in conditions:
        key, _, values = condition.partition("=")
        # As the config spells it too, as in grid.methods=[a,b].
        key = key.strip().removeprefix("grid.")
        column = key if key in CELL_COLUMNS else key.removesuffix("s")
        if column not in CELL_COLUMNS:
            raise InputError(f"--only cannot select by '{key}'. {suggest(key, CELL_COLUMNS)}")
        selection[column] += [value.strip() for value in values.strip("[] ").split(",")]
    return selection


def select(cells: list[Scored], selection: Selection) -> list[Scored]:
    for column, values in selection.items():
        present = dict.fromkeys(str(own.cell.columns[column]) for own in cells)
        if unknown := [value for value in values if value not in present]:
            raise InputError(f"--only: no cell has the {column} '{unknown[0]}'. {suggest(unknown[0], present)}")

    def meets(own: Scored, columns: Iterable[str]) -> bool:
        return all(str(own.cell.columns[column]) in selection[column] for column in columns)

    # As in a whole report, an outside system whose protocol no grid has joins those that have its episodes.
    protocols = {own.cell.protocol for own in cells if own.task}
    hosted = {own.summary["episodes_id"] for own in cells if meets(own, selection)}
    kept = []
    for own in cells:
        is_guest = own.cell.protocol not in protocols and own.summary["episodes_id"] in hosted
        if meets(own, selection.keys() - {"protocol"} if is_guest else selection):
            kept.append(own)
    if not kept:
        raise InputError("--only: no cell meets all these conditions at once. Leave one out.")
    return kept

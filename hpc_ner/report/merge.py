"""The reducer: from records to a report. It works at any time and hides no hole."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from itertools import product
from pathlib import Path
from typing import Literal, get_args

from hpc_ner import console
from hpc_ner.errors import InputError, WorkError, first_line
from hpc_ner.locks import lock_at
from hpc_ner.report import spreadsheets, terminal
from hpc_ner.report.collect import collect
from hpc_ner.report.comparisons import COMPARISON_COLUMNS, comparison_rows
from hpc_ner.report.contents import FIGURE_NAMES, MARK, TABLE_NAMES, Contents
from hpc_ner.report.selecting import parse_selection, select
from hpc_ner.run import CELL_COLUMNS, Run

Image = Literal["png", "svg"]

_FILES = [
    *("summary.csv", "episodes.csv", "comparisons.csv", "report.html", "report.md", "report.tex", "methods.tex"),
    *(f"table-{name}.{extension}" for name, extension in product(TABLE_NAMES, ("csv", "tex"))),
    "table-penalised-f1.*",  # as 0.2.0 wrote it; left in place, it would pass for a part of this report
    *(f"figures/*/{name}.{extension}" for name, extension in product(FIGURE_NAMES, ("pdf", *get_args(Image)))),
]
"""All that a report may hold."""
_CSV_MARKS = tuple(",".join([*own, ""]).encode() for own in (CELL_COLUMNS, COMPARISON_COLUMNS[:2]))


def merge(
    runs: Sequence[Run],
    output: Path | None = None,
    *,
    only: Sequence[str] = (),
    publish: bool = False,
    images: Sequence[Image] = (),
    csv_only: bool = False,
    all_tables: bool = False,
) -> None:
    """To `publish` is to leave out the corpus's sentences, the folders of local models and the large `episodes.csv`."""
    selection = parse_selection(only)
    if output is None and (publish or only):
        raise InputError(f"{'--only' if only else '--publish'} would replace the run's full report. Add --output DIR.")
    if output is None and len(runs) > 1:
        raise InputError("Several runs need a folder for their joint report. Add --output DIR.")
    output = output or runs[0].report
    if output.resolve() != runs[0].report:
        _check_replaceable(output)
    # Of two reducers at once the later also reads later, and their files never mix. No reducer publishes.
    with nullcontext() if publish else lock_at(output / ".merge.lock"):
        cells = select(collect(runs, publish=publish), selection)
        _clear(output)
        spreadsheets.write_summary(output / "summary.csv", cells)
        if not publish:
            spreadsheets.write_episodes(output / "episodes.csv", cells)
        contents = Contents(cells, selection)
        _write_tables(contents, output)
        terminal.show(contents, all_tables=all_tables)
        if not csv_only:
            _write_documents(contents, output, images)
    console.say(f"Wrote the CSV files to {output}." if csv_only else f"Wrote the report: {output / 'report.html'}")


def _old_files(output: Path) -> list[Path]:
    return [path for pattern in _FILES for path in output.glob(pattern)]


def _check_replaceable(output: Path) -> None:
    for path in _old_files(output):
        with path.open("rb") as file:
            is_ours = file.readline().startswith(_CSV_MARKS) if path.suffix == ".csv" else MARK.encode() in file.read()
        if not is_ours:
            raise InputError(f"{path} was not written by merge, and would be lost. Choose another --output.")


def _clear(output: Path) -> None:
    """Before anything is written, so that a merge that dies leaves no old file beside new ones."""
    old = _old_files(output)
    for path in old:
        path.unlink(missing_ok=True)
    for folder in {path.parent for path in old} - {output}:
        with suppress(OSError):  # it holds the user's files too
            folder.rmdir()


def _write_tables(contents: Contents, output: Path) -> None:
    for name in TABLE_NAMES:
        tables = {chapter.board: table for chapter, table in contents.tables(name).items()}
        if tables and name != "spread":  # table-f1.csv has its figures
            spreadsheets.write_table(output / f"table-{name}.csv", tables)
    rows = (row for chapter in contents.chapters for row in comparison_rows(chapter.board))
    spreadsheets.write_csv(output / "comparisons.csv", COMPARISON_COLUMNS, rows)


def _write_documents(contents: Contents, output: Path, images: Sequence[Image]) -> None:
    from hpc_ner.report.documents import write_documents

    try:
        write_documents(contents, output, images)
    except (InputError, OSError):
        raise
    except Exception as error:  # whatever Matplotlib raises, the user must learn that the scores are safe
        raise WorkError(
            f"The CSV files in {output} are complete, but drawing the report failed: {first_line(error)}. "
            "Run merge again, or add --csv-only."
        ) from error

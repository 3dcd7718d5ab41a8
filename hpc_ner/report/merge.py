"""The reducer: records to `summary.csv`, `episodes.csv` and a table. It works at any time and hides no hole."""

import csv
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from hpc_ner import console
from hpc_ner.config import Config
from hpc_ner.errors import InputError
from hpc_ner.report.results import read_results
from hpc_ner.report.scores import EPISODE_COLUMNS, SUMMARY_COLUMNS, Row, episode_rows, summary_row
from hpc_ner.run import CELL_COLUMNS, Run
from hpc_ner.storage import writing


def merge(runs: Sequence[Run], output: Path | None = None) -> None:
    if output is None and len(runs) > 1:
        raise InputError("Several runs need a folder for their joint report. Add --output DIR.")
    output = output or runs[0].report
    cells: dict[tuple[object, ...], tuple[Row, list[Row]]] = {}
    for run in runs:
        for result in read_results(run):
            rows = episode_rows(result)
            summary, name = summary_row(result, rows), tuple(result.cell.columns.values())
            if name in cells:
                _check_same_work(cells[name][0], summary, run)
            # Episodes are recorded in order, so the longer of two copies holds the other.
            if name not in cells or len(rows) > len(cells[name][1]):
                cells[name] = summary, rows
    ordered = [cells[name] for name in sorted(cells)]
    summaries = [summary for summary, _ in ordered]
    _write_csv(output / "episodes.csv", EPISODE_COLUMNS, (row for _, rows in ordered for row in rows))
    _write_csv(output / "summary.csv", SUMMARY_COLUMNS, summaries)
    _show(summaries, [run.read_plan().config for run in runs])
    console.say(f"Wrote summary.csv and episodes.csv to {output}.")


def _check_same_work(first: Row, second: Row, run: Run) -> None:
    precisions = {row["precision"] for row in (first, second) if "precision" in row}
    if first["cell_id"] != second["cell_id"] or len(precisions) > 1:
        name = " ".join(str(first[column]) for column in CELL_COLUMNS)
        difference = "precision" if len(precisions) > 1 else "data, weights or settings"
        raise InputError(f"'{name}' has other {difference} in {run.root} than in an earlier run. Merge them apart.")


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    with writing(path) as aside, aside.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)


def _inert(value: object) -> object:
    """A spreadsheet would run such a name as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def _show(summaries: list[Row], configs: list[Config]) -> None:
    shots = sorted({row["shots"] for row in summaries})
    has_seeds = len({row["seed"] for row in summaries}) > 1
    columns = ["dataset", "language", "protocol", "model", "method", *["seed"] * has_seeds]
    lines: dict[tuple[object, ...], dict[int, str]] = {}
    for row in summaries:
        lines.setdefault(tuple(row[column] for column in columns), {})[row["shots"]] = _score_text(row)
    rows = [[*name, *(lines[name].get(count, "") for count in shots)] for name in sorted(lines)]
    console.show_table([*columns, *(f"{count}-shot" for count in shots)], rows)
    console.say("Macro F1, mean over episodes ± half its 95% interval, which holds for these test files and weights.")
    if any(config.protocols[name].kind == "seen" for config in configs for name in config.grid.protocols):
        console.say("Under seen, the encoder was trained on the test's types: not few-shot in the strict sense.")
    tests = Counter(name[:2] for name in {(row["dataset"], row["language"], row["episodes_id"]) for row in summaries})
    if mixed := [" ".join(name) for name, count in sorted(tests.items()) if count > 1]:
        console.say(f"Not all rows of {', '.join(mixed)} are on the same episodes: compare those with one episodes_id.")
    if any(row.get("support_shortfall") or row.get("query_shortfall") for row in summaries):
        console.say("Some episodes have fewer sentences than asked for; see the shortfall columns.")
    if any(row.get("unaligned_entities") for row in summaries):
        console.say("Some generated entities match no words; f1_penalised counts them as false.")
    if holes := sum(row["episodes"] < row["planned_episodes"] for row in summaries):
        console.say(f"Incomplete: {console.count(holes, 'cell')}. See status; grid completes them.")


def _score_text(row: Row) -> str:
    if not row["episodes"]:
        return "missing"
    text = f"{row['f1']:.3f}"
    if "f1_ci_low" in row:
        text += f" ±{(row['f1_ci_high'] - row['f1_ci_low']) / 2:.3f}"
    return (
        text if row["episodes"] == row["planned_episodes"] else f"{text} ({row['episodes']}/{row['planned_episodes']})"
    )

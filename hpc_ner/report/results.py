"""Each planned cell of a run, with its records and the episodes that they were scored on."""

from collections.abc import Iterator
from dataclasses import dataclass

from hpc_ner.data.store import Episode, EpisodeFile
from hpc_ner.report.records import Record, read_records
from hpc_ner.run import Cell, Run, Task


@dataclass(frozen=True, kw_only=True)
class CellResult:
    cell: Cell
    task: Task | None
    """None for another system's predictions."""
    planned: int
    records: list[Record]
    episodes: list[Episode]
    """One for each record."""
    file: EpisodeFile
    """Open only until the next result is taken."""


def read_results(run: Run) -> Iterator[CellResult]:
    plan = run.read_plan()
    planned = plan.config.episodes.test
    for task, evaluation in ((own, evaluation) for own in plan.tasks for evaluation in own.evaluations):
        recorded = read_records(run.records(evaluation), planned)
        with EpisodeFile(run.episodes(evaluation.episodes)) as file:
            episodes = {index: file.episode(index) for index in set().union(*recorded.values())}
            for cell in evaluation.cells:
                records = [record for _, record in sorted(recorded[cell.id].items())]
                own = [episodes[record.episode] for record in records]
                yield CellResult(cell=cell, task=task, planned=planned, records=records, episodes=own, file=file)

"""Each planned cell of a run, with its records and the episodes that they were scored on."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hpc_ner import console
from hpc_ner.data.ragged import Ints
from hpc_ner.data.store import Episode, EpisodeFile
from hpc_ner.report.metrics import with_unaligned
from hpc_ner.report.outside_episodes import list_episode_sets
from hpc_ner.report.outside_store import outside_folder, score_answers, stored_answers
from hpc_ner.report.records import Record, read_records
from hpc_ner.run import Cell, Plan, Run, Task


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

    @cached_property
    def aligned_counts(self) -> Ints:
        """[episodes, types, 3]"""
        return np.array([record.counts for record in self.records], dtype=np.int64).reshape(-1, len(self.file.types), 3)

    @cached_property
    def unaligned(self) -> Ints:
        return np.array([record.unaligned for record in self.records], dtype=np.int64).reshape(-1, len(self.file.types))

    @cached_property
    def counts(self) -> Ints:
        return with_unaligned(self.aligned_counts, self.unaligned)

    @cached_property
    def predicted(self) -> Ints:
        return np.concatenate([record.predicted for record in self.records])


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
    if outside_folder(run).is_dir():
        yield from _outside_results(run, plan)


def _outside_results(run: Run, plan: Plan) -> Iterator[CellResult]:
    planned = plan.config.episodes.test
    current = {(own.dataset, own.language, own.shots, own.identity): own for own in list_episode_sets(run, plan)}
    shown, stale = set(), set()
    for answers in stored_answers(run):
        cell = answers.cell
        if (tested := current.get((cell.dataset, cell.language, cell.shots, answers.identity))) is None:
            stale.add(replace(cell, id=""))
            continue
        shown.add(replace(cell, id=""))
        with EpisodeFile(run.episodes(tested.file)) as file:
            episodes = [file.episode(index) for index in answers.episodes if index < planned]
            records = score_answers(answers, file, episodes)
            yield CellResult(cell=cell, task=None, planned=planned, records=records, episodes=episodes, file=file)
    for name, cells in sorted(Counter(cell.model for cell in stale - shown).items()):
        console.complain(
            f"Left out {console.count(cells, 'cell')} of {name}, scored on episodes that the grid no longer has. "
            "Export and score the present ones."
        )

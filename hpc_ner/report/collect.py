"""One pass over the runs, which keeps of each cell only the little that a report shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from statistics import fmean

import numpy as np

from hpc_ner.config import Config
from hpc_ner.data.ragged import Ints
from hpc_ner.data.store import EpisodeFile
from hpc_ner.data.tags import Sentence, type_key
from hpc_ner.errors import InputError
from hpc_ner.report.gold import Example, Gold
from hpc_ner.report.metrics import ERROR_KINDS, Floats
from hpc_ner.report.results import read_results
from hpc_ner.report.reuse import Reuse
from hpc_ner.report.scores import Columns, Row, episode_columns, summary_row
from hpc_ner.report.settings import (
    Settings,
    differences,
    difficulty_settings,
    episode_settings,
    system_settings,
    without_folders,
)
from hpc_ner.run import Cell, Run, Task


@dataclass(frozen=True, kw_only=True)
class Scored:
    cell: Cell
    task: Task | None
    run: Run
    planned_by: Run
    """Of the runs that have this cell, the one that plans most episodes."""
    config: Config
    summary: Row
    columns: Columns
    influences: dict[str, Floats]
    reuse: Reuse | None
    """None where nothing is recorded."""
    trained_types: frozenset[str]
    """Those that its training episodes label."""
    settings: Settings
    difficulty: Settings
    types: list[str]
    notes: dict[str, int]
    counts: Ints
    """[types, 3], summed over episodes."""
    errors: Ints
    seconds: float
    """The mean for an episode."""
    short_types: list[str]
    examples: list[Example]

    @property
    def is_complete(self) -> bool:
        return bool(self.summary["episodes"] >= self.summary["planned_episodes"])

    @property
    def new_types(self) -> tuple[str, ...]:
        """The test types whose names its training did not have, however spelt."""
        known = set(map(type_key, self.trained_types))
        return tuple(name for name in self.types if type_key(name) not in known)

    @property
    def training_dataset(self) -> str:
        return self.config.protocols[self.cell.protocol].source or self.cell.dataset

    @property
    def is_trained(self) -> bool:
        """An outside system counts as trained if its lines name a protocol that trains."""
        protocol = self.config.protocols.get(self.cell.protocol)
        return protocol is not None and protocol.kind != "none"


def collect(runs: Sequence[Run], *, publish: bool = False) -> list[Scored]:
    """Each cell once, in the order of the runs and their plans. To `publish` is to keep no sentence and no path."""
    cells: dict[Cell, Scored] = {}
    first_seeds: dict[tuple[Cell, str], Scored] = {}
    for run in runs:
        for new in _read(run, publish):
            name = replace(new.cell, id="")
            cells[name] = _fuller(cells[name], new) if name in cells else new
            first = first_seeds.setdefault((replace(name, seed=0), new.summary["episodes_id"]), new)
            if first.run != run and (changed := _between_seeds(first, new)):
                raise _refusal(first, new, changed)
    return list(cells.values())


def _between_seeds(first: Scored, second: Scored) -> list[str]:
    changed = differences(first.settings, second.settings) or _in_precision(first, second)
    return changed or ["its training data"] * (_training_data(first) != _training_data(second))


def _in_precision(first: Scored, second: Scored) -> list[str]:
    precisions = [{"precision": own.summary["precision"]} for own in (first, second) if own.columns]
    return differences(*precisions) if len(precisions) > 1 else []


def _training_data(own: Scored) -> list[str]:
    identities = []
    if own.task and (training := own.task.training):
        for name in (*training.train, *training.val):
            with EpisodeFile(own.run.episodes(name)) as file:
                identities.append(file.identity)
    return identities


def _fuller(first: Scored, second: Scored) -> Scored:
    """Of two copies of a cell, the one with more episodes, held to the larger plan."""
    changed = _in_precision(first, second)
    if changed or first.cell.id != second.cell.id:
        changed += differences(*(own.settings | episode_settings(own.config, own.cell) for own in (first, second)))
        same_episodes = first.summary["episodes_id"] == second.summary["episodes_id"]
        hidden = "its predictions, training data or version of hpc_ner" if same_episodes else "its test sentences"
        raise _refusal(first, second, list(dict.fromkeys(changed)) or [hidden])
    fuller = max(first, second, key=lambda own: own.summary["episodes"])
    larger = max(fuller, first, second, key=lambda own: own.summary["planned_episodes"])
    summary = fuller.summary | {"planned_episodes": larger.summary["planned_episodes"]}
    return replace(fuller, summary=summary, planned_by=larger.planned_by)


def _refusal(first: Scored, second: Scored, changed: list[str]) -> InputError:
    name = " ".join(map(str, second.cell.columns.values()))
    return InputError(
        f"'{name}' has other data, weights or settings in {first.run.root} than in {second.run.root}: "
        f"{'; '.join(changed)}. Merge the runs apart, or give the model, dataset or protocol another name in one."
    )


def _labelled_types(run: Run, episodes: str) -> set[str]:
    with EpisodeFile(run.episodes(episodes)) as file:
        return {file.tag_names[tag][2:] for tag in np.unique(file.tags.values[:]).tolist() if tag}


def _read(run: Run, publish: bool) -> Iterator[Scored]:
    config = run.read_plan().config
    difficulty = difficulty_settings(config)
    gold: Gold | None = None
    sentences: dict[tuple[str, int, int], Sentence] = {}
    settings: dict[tuple[str, str], Settings] = {}
    types_in = cache(partial(_labelled_types, run))
    for result in read_results(run):
        cell, task, records, file = result.cell, result.task, result.records, result.file
        dataset = config.datasets[cell.dataset]
        if publish and task and without_folders(cell.model) != cell.model:
            cell = replace(cell, model=f"{without_folders(cell.model)}-{task.model.id[:6]}")
            result = replace(result, cell=cell)
        if gold is None or gold.file is not file:
            augmented = config.augment.enabled and dataset.episodes is None
            gold = Gold(file, sentences, augmented=augmented)
        if task and (task.id, cell.method) not in settings:
            settings[task.id, cell.method] = system_settings(config, cell, task)
        columns = episode_columns(result)
        influences, reuse = (gold.influences(result), gold.reuse(result, dataset)) if records else ({}, None)
        training_files = task.training.train if task and task.training else []
        yield Scored(
            cell=cell,
            task=task,
            run=run,
            planned_by=run,
            config=config,
            summary=summary_row(result, columns, influences, reuse),
            columns=columns,
            influences=influences,
            reuse=reuse,
            trained_types=frozenset().union(*map(types_in, training_files)),
            settings=settings[task.id, cell.method] if task else {},
            difficulty=difficulty,
            types=file.types,
            notes=file.notes,
            counts=result.counts.sum(axis=0),
            errors=gold.errors(result) if records else np.zeros(len(ERROR_KINDS), dtype=np.int64),
            seconds=fmean(record.seconds for record in records) if records else 0.0,
            short_types=gold.short_types(result),
            examples=gold.examples(result) if records and not publish else [],
        )

"""One pass over the runs, which keeps of each cell only the little that a report shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from hpc_ner.config import Config
from hpc_ner.data.ragged import Ints, lengths_of, ranges, starts_of
from hpc_ner.data.store import EpisodeFile
from hpc_ner.data.tags import Sentence
from hpc_ner.errors import InputError
from hpc_ner.report.metrics import ERROR_KINDS, count_errors
from hpc_ner.report.results import CellResult, read_results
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

EXAMPLES = 2
EXAMPLE_WORDS = 50


@dataclass(frozen=True, kw_only=True)
class Example:
    sentence: Sentence
    predicted: list[str]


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


def _read(run: Run, publish: bool) -> Iterator[Scored]:
    config = run.read_plan().config
    difficulty = difficulty_settings(config)
    gold: _Gold | None = None
    sentences: dict[tuple[str, int, int], Sentence] = {}
    settings: dict[tuple[str, str], Settings] = {}
    for result in read_results(run):
        cell, task, records, file = result.cell, result.task, result.records, result.file
        if publish and task and without_folders(cell.model) != cell.model:
            cell = replace(cell, model=f"{without_folders(cell.model)}-{task.model.id[:6]}")
            result = replace(result, cell=cell)
        if gold is None or gold.file is not file:
            gold = _Gold(file, sentences)
        if task and (task.id, cell.method) not in settings:
            settings[task.id, cell.method] = system_settings(config, cell, task)
        columns = episode_columns(result)
        yield Scored(
            cell=cell,
            task=task,
            run=run,
            planned_by=run,
            config=config,
            summary=summary_row(result, columns),
            columns=columns,
            settings=settings[task.id, cell.method] if task else {},
            difficulty=difficulty,
            types=file.types,
            notes=file.notes,
            counts=sum((record.counts for record in records), np.zeros((len(file.types), 3), dtype=np.int64)),
            errors=gold.errors(result) if records else np.zeros(len(ERROR_KINDS), dtype=np.int64),
            seconds=fmean(record.seconds for record in records) if records else 0.0,
            short_types=gold.short_types(result, 2 if config.augment.enabled else 1),
            examples=gold.examples(result) if records and not publish else [],
        )


class _Gold:
    """An episode file's tags, read once for all its cells."""

    def __init__(self, file: EpisodeFile, sentences: dict[tuple[str, int, int], Sentence]) -> None:
        self.file, self._tags, self._lengths = file, file.tags.values[:], file.tags.lengths
        self._last: tuple[Ints, Ints] = self._lengths[:0], self._tags[:0]
        self._sentences = sentences
        """Kept across files, as reading one sentence means decoding a whole vocabulary."""

    def _tags_of(self, sentences: Ints) -> Ints:
        return np.asarray(self._tags[ranges(self.file.tags.offsets[sentences], self._lengths[sentences])])

    def errors(self, result: CellResult) -> Ints:
        query = np.concatenate([episode.query for episode in result.episodes])
        predicted = np.concatenate([record.predicted for record in result.records])
        if not np.array_equal(query, self._last[0]):
            self._last = query, self._tags_of(query)
        return count_errors(self._last[1], predicted, self._lengths[query])

    def short_types(self, result: CellResult, copies: int) -> list[str]:
        """Those with fewer than K mentions in some support, where augmentation makes `copies` of each."""
        shots, types = result.cell.shots, self.file.types
        short = [episode for episode in result.episodes if episode.support_shortfall[shots - 1]]
        if not short:
            return []
        supports = [episode.support_at(shots) for episode in short]
        sentences = np.concatenate(supports)
        rows = np.repeat(np.repeat(np.arange(len(short)), lengths_of(supports)), self._lengths[sentences])
        tallies = np.zeros((len(short), 2 * len(types) + 1), dtype=np.int64)
        np.add.at(tallies, (rows, self._tags_of(sentences)), 1)
        rare = (own.types[row[2 * own.types + 1] < copies * shots] for own, row in zip(short, tallies, strict=True))
        return [types[kind] for kind in np.unique(np.concatenate(list(rare)))]

    def examples(self, result: CellResult) -> list[Example]:
        """The first episode's first sentences that are short enough to read: chosen blind to the predictions."""
        query, predicted = result.episodes[0].query, result.records[0].predicted
        lengths = self._lengths[query]
        found = []
        for at in np.flatnonzero(lengths <= EXAMPLE_WORDS)[:EXAMPLES].tolist():
            tags = [self.file.tag_names[tag] for tag in predicted[starts_of(lengths)[at] :][: lengths[at]]]
            if (key := (self.file.identity, result.records[0].episode, at)) not in self._sentences:
                self._sentences[key] = self.file.sentence(int(query[at]))
            found.append(Example(sentence=self._sentences[key], predicted=tags))
        return found

"""Per-episode records: one HDF5 file for each block of episodes, never changed once it has its name."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpc_ner.data.ragged import Ints, Ragged, create_hdf5, lengths_of, open_hdf5, write_ragged
from hpc_ner.run import Evaluation, Run, Task
from hpc_ner.storage import digest


@dataclass(frozen=True, kw_only=True)
class Record:
    cell: str
    episode: int
    counts: Ints
    """[types of the corpus, 3]: correct, predicted and gold entities."""
    unaligned: Ints
    """[types of the corpus]: generated entities that match no words."""
    predicted: Ints
    """A tag number for each query word."""
    correct_words: int
    exact_sentences: int
    precision: str
    seconds: float = 0.0
    """What the episode would have cost this cell alone: its sentences' encoding, and the method's own work."""


_NUMBERS = ("episode", "correct_words", "exact_sentences", "seconds")
_TABLES = ("counts", "unaligned")


def write_records(folder: Path, records: Sequence[Record], provenance: Mapping[str, object]) -> None:
    name = f"{records[0].episode:06}-{digest([(record.cell, record.episode) for record in records])}.h5"
    predicted = [record.predicted for record in records]
    with create_hdf5(folder / name) as file:
        file.attrs.update(precision=records[0].precision, provenance=json.dumps(provenance))
        file["cell"] = np.array([record.cell for record in records], dtype="S")
        for column in _NUMBERS:
            file[column] = [getattr(record, column) for record in records]
        for column in _TABLES:
            file[column] = np.array([getattr(record, column) for record in records], dtype=np.int32)
        write_ragged(file, "predicted", np.concatenate(predicted).astype(np.int16), lengths_of(predicted))


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9]*.h5"))


def read_records(folder: Path, episodes: int) -> dict[str, dict[int, Record]]:
    """By cell and episode, for the first `episodes` episodes. One that was recorded twice counts once."""
    records: dict[str, dict[int, Record]] = defaultdict(dict)
    for path in _files(folder):
        with open_hdf5(path) as file:
            stored = Ragged(file, "predicted")
            predicted = np.split(stored.values[:], stored.offsets[1:-1])
            columns = {column: file[column][:].tolist() for column in _NUMBERS}
            columns |= {column: file[column][:].astype(np.int64) for column in _TABLES}
            precision = file.attrs["precision"]
            for row, cell in enumerate(file["cell"][:].astype(str).tolist()):
                own = {column: values[row] for column, values in columns.items()}
                record = Record(cell=cell, predicted=predicted[row], precision=precision, **own)
                if record.episode < episodes:
                    records[cell].setdefault(record.episode, record)
    return records


def read_provenance(folder: Path) -> list[dict[str, str]]:
    """Each distinct hardware and set of library versions that recorded something here."""
    found = set()
    for path in _files(folder):
        with open_hdf5(path) as file:
            found.add(file.attrs["provenance"])
    return list(map(json.loads, sorted(found)))


def missing_episodes(run: Run, evaluation: Evaluation, episodes: int) -> dict[str, set[int]]:
    """For each cell's id, the episodes that have no record yet."""
    missing = {cell.id: set(range(episodes)) for cell in evaluation.cells}
    for path in _files(run.records(evaluation)):
        with open_hdf5(path) as file:
            for cell, episode in zip(file["cell"][:].astype(str).tolist(), file["episode"][:].tolist(), strict=True):
                missing.get(cell, set()).discard(episode)
    return missing


def count_recorded(run: Run, task: Task, episodes: int) -> tuple[int, int]:
    """A task's recorded and planned episodes, summed over its cells."""
    missing = [own for evaluation in task.evaluations for own in missing_episodes(run, evaluation, episodes).values()]
    return len(missing) * episodes - sum(map(len, missing)), len(missing) * episodes

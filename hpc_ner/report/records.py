"""Per-episode records: an HDF5 file for each block of episodes, joined once there are no more to come."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from hpc_ner.data.ragged import Ints, Ragged, create_hdf5, lengths_of, open_hdf5, write_ragged
from hpc_ner.errors import InputError
from hpc_ner.run import Evaluation, Run, Task
from hpc_ner.storage import digest


@dataclass(frozen=True, kw_only=True)
class Record:
    cell: str
    episode: int
    counts: Ints
    """[types of the corpus, 3]: correct, predicted and gold entities. `with_unaligned` completes them."""
    unaligned: Ints
    """[types of the corpus]: generated entities that match no words."""
    predicted: Ints
    """A tag number for each query word."""
    correct_words: int
    exact_sentences: int
    precision: str
    seconds: float = 0.0
    """What the episode would have cost this cell alone: its sentences' encoding, and the method's own work."""


LARGEST_JOINED_BYTES = 64 << 20
_NUMBERS = ("episode", "correct_words", "exact_sentences", "seconds")
_TABLES = ("counts", "unaligned")


def write_records(folder: Path, records: Sequence[Record], provenance: Mapping[str, object]) -> Path:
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
    return folder / name


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9]*.h5"))


def _open_files(folder: Path) -> Iterator[h5py.File]:
    """A file may vanish meanwhile, but only once a new one holds its records."""
    seen: set[Path] = set()
    while unseen := [path for path in _files(folder) if path not in seen]:
        seen.update(unseen)
        for path in unseen:
            try:
                file = open_hdf5(path)
            except InputError:
                if path.exists():
                    raise
            else:
                with file:
                    yield file


def _records_in(file: h5py.File) -> Iterator[Record]:
    stored = Ragged(file, "predicted")
    predicted = np.split(stored.values[:], stored.offsets[1:-1])
    columns = {column: file[column][:].tolist() for column in _NUMBERS}
    columns |= {column: file[column][:].astype(np.int64) for column in _TABLES}
    precision = file.attrs["precision"]
    for row, cell in enumerate(file["cell"][:].astype(str).tolist()):
        own = {column: values[row] for column, values in columns.items()}
        yield Record(cell=cell, predicted=predicted[row], precision=precision, **own)


def read_records(folder: Path, episodes: int) -> dict[str, dict[int, Record]]:
    """By cell and episode, for the first `episodes` episodes. One that was recorded twice counts once."""
    records: dict[str, dict[int, Record]] = defaultdict(dict)
    for file in _open_files(folder):
        for record in _records_in(file):
            if record.episode < episodes:
                records[record.cell].setdefault(record.episode, record)
    return records


def join_records(folder: Path) -> None:
    """Few files spare a quota, and let `status` answer at once."""
    paths = _files(folder)
    if len(paths) < 2 or sum(path.stat().st_size for path in paths) > LARGEST_JOINED_BYTES:
        return
    by_origin: dict[tuple[str, str], dict[tuple[int, str], Record]] = defaultdict(dict)
    for path in paths:
        with open_hdf5(path) as file:
            own = by_origin[file.attrs["provenance"], file.attrs["precision"]]
            own.update({(record.episode, record.cell): record for record in _records_in(file)})
    joined = [
        write_records(folder, [own[key] for key in sorted(own)], json.loads(provenance))
        for (provenance, _), own in by_origin.items()
    ]
    for path in set(paths).difference(joined):
        path.unlink()


def read_provenance(folder: Path) -> list[dict[str, str]]:
    """Each distinct hardware and set of library versions that recorded something here."""
    return list(map(json.loads, sorted({file.attrs["provenance"] for file in _open_files(folder)})))


def missing_episodes(run: Run, evaluation: Evaluation, episodes: int) -> dict[str, set[int]]:
    """For each cell's id, the episodes that have no record yet."""
    missing = {cell.id: set(range(episodes)) for cell in evaluation.cells}
    for file in _open_files(run.records(evaluation)):
        for cell, episode in zip(file["cell"][:].astype(str).tolist(), file["episode"][:].tolist(), strict=True):
            if cell in missing:
                missing[cell].discard(episode)
    return missing


def count_recorded(run: Run, task: Task, episodes: int) -> tuple[int, int]:
    """A task's recorded and planned episodes, summed over its cells."""
    missing = [own for evaluation in task.evaluations for own in missing_episodes(run, evaluation, episodes).values()]
    return len(missing) * episodes - sum(map(len, missing)), len(missing) * episodes

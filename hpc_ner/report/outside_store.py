"""Another system's predictions in the run folder: one HDF5 file a cell, scored whenever it is read."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hpc_ner.data.ragged import Ints, Ragged, create_hdf5, flatten, open_hdf5, write_ragged
from hpc_ner.data.store import Episode, EpisodeFile
from hpc_ner.data.tags import TypeSpeller, bio_names
from hpc_ner.report.counting import make_records
from hpc_ner.report.records import Record
from hpc_ner.run import Cell, Run
from hpc_ner.storage import digest


@dataclass(frozen=True)
class Answer:
    """To one episode."""

    tags: list[str]
    """Strict BIO for the query's words, end to end."""
    unaligned: list[str]
    """The type of each named entity that matches no words."""


@dataclass(frozen=True)
class Answers:
    cell: Cell
    identity: str
    """Of the episodes that were answered."""
    episodes: dict[int, Answer]

    @property
    def types(self) -> set[str]:
        tags = {tag for answer in self.episodes.values() for tag in set(answer.tags)} - {"O"}
        return {tag[2:] for tag in tags}.union(*(answer.unaligned for answer in self.episodes.values()))


def path_safe(name: str) -> str:
    """A user's name as part of a file name. No two names give the same."""
    return re.sub(r"[^\w-]", lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), name)


def outside_folder(run: Run) -> Path:
    return run.root / "outside"


def answers_path(run: Run, cell: Cell, identity: str) -> Path:
    return outside_folder(run) / path_safe(cell.model) / f"{digest(cell.columns, identity)}.h5"


def write_answers(run: Run, answers: Answers) -> None:
    types, episodes = sorted(answers.types), dict(sorted(answers.episodes.items()))
    numbers = {tag: number for number, tag in enumerate(bio_names(types))}
    cell = replace(answers.cell, id=digest(answers.cell.columns, answers.identity, episodes))
    with create_hdf5(answers_path(run, cell, answers.identity)) as file:
        file.attrs.update(cell=json.dumps(vars(cell)), episodes_id=answers.identity, types=json.dumps(types))
        file["episode"] = list(episodes)
        write_ragged(file, "predicted", *flatten([[numbers[tag] for tag in own.tags] for own in episodes.values()]))
        write_ragged(file, "unaligned", *flatten([list(map(types.index, own.unaligned)) for own in episodes.values()]))


def read_answers(path: Path) -> Answers:
    with open_hdf5(path) as file:
        types = json.loads(file.attrs["types"])
        tags, unaligned = _named(Ragged(file, "predicted"), bio_names(types)), _named(Ragged(file, "unaligned"), types)
        episodes = dict(zip(file["episode"][:].tolist(), map(Answer, tags, unaligned), strict=True))
        return Answers(Cell(**json.loads(file.attrs["cell"])), file.attrs["episodes_id"], episodes)


def _named(rows: Ragged, names: list[str]) -> list[list[str]]:
    return [row.tolist() for row in np.split(np.array(names, dtype=object)[rows.values[:]], rows.offsets[1:-1])]


def stored_answers(run: Run) -> Iterator[Answers]:
    return map(read_answers, sorted(outside_folder(run).glob("*/[0-9a-f]*.h5")))


def score_answers(answers: Answers, file: EpisodeFile, episodes: list[Episode]) -> list[Record]:
    """Types that the corpus lacks are added to `file.types`: to seqeval each is one more type, with an F1 of 0."""
    if not episodes:
        return []
    spell = TypeSpeller(file.types)  # 0.2.0 stored types as they were given
    spellings = {name: spell(name) for name in sorted(answers.types)}
    file.types += sorted(set(spellings.values()).difference(file.types))
    numbers = {tag: number for number, tag in enumerate(file.tag_names)}
    numbers |= {f"{prefix}-{name}": numbers[f"{prefix}-{spellings[name]}"] for name in spellings for prefix in "BI"}
    gold: list[Ints] = np.split(file.tags.values[:].astype(np.int64), file.tags.offsets[1:-1])
    own = [answers.episodes[episode.index] for episode in episodes]
    predictions = [np.array([numbers[tag] for tag in answer.tags]) for answer in own]
    invented = (Counter(spellings[name] for name in answer.unaligned) for answer in own)
    unaligned = np.array([[counts[name] for name in file.types] for counts in invented])
    queries = [gold[number] for episode in episodes for number in episode.query.tolist()]
    return make_records(episodes, queries, predictions, unaligned, answers.cell.id, "")

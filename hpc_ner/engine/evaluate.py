"""Test episodes to records, a block at a time. The block is the unit of memory, recording and resume."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hpc_ner.data.ragged import lengths_of
from hpc_ner.data.store import Episode, EpisodeFile, TokenizedFile
from hpc_ner.data.tags import bio_names
from hpc_ner.engine.features import Features
from hpc_ner.methods.base import Method, Problem
from hpc_ner.models.encoder import Encoder
from hpc_ner.models.memory import fit, within_memory
from hpc_ner.report.counting import make_records
from hpc_ner.report.metrics import macro_f1, seqeval_f1
from hpc_ner.report.records import Record
from hpc_ner.run import Cell

BLOCK_EPISODES = {"subword": 20, "character": 20, "seq2seq": 5}
BLOCK_WORDS = 30_000
LOOKAHEAD_BLOCKS = 10


def split_blocks(file: EpisodeFile, encoder: Encoder) -> list[range]:
    """Boundaries follow from the file and the model's family alone, so a resumed task does the same arithmetic."""
    first = file.episode(0)
    words = int(file.tags.lengths[np.concatenate([first.query, first.support])].sum())
    size = min(BLOCK_EPISODES[encoder.model.family], max(1, BLOCK_WORDS // words))
    return [range(start, min(start + size, len(file))) for start in range(0, len(file), size)]


def evaluate(
    encoder: Encoder,
    methods: Mapping[str, Method],
    file: TokenizedFile,
    own_blocks: Sequence[range],
    missing: Mapping[Cell, set[int]],
    precision: str,
) -> Iterator[list[Record]]:
    """The records of each block, for the episodes that each cell is `missing`."""
    features = Features(encoder, file, {methods[cell.method].view for cell in missing})
    wanted = set().union(*missing.values())
    blocks = [indices for block in own_blocks if (indices := sorted(wanted.intersection(block)))]

    def sentences(indices: Sequence[int]) -> Iterator[int]:
        for episode in map(file.episode, indices):
            shots = max(cell.shots for cell, own in missing.items() if episode.index in own)
            yield from np.concatenate([episode.query, episode.support_at(shots)]).tolist()

    encoding_s, encoded = 0.0, 0
    for at, block in enumerate(blocks):
        elapsed = _stopwatch()
        encoded += within_memory(partial(features.encode, list(sentences(block))))
        encoding_s += elapsed()
        episodes = [file.episode(index) for index in block]
        records = []
        for name in dict.fromkeys(cell.method for cell in missing):
            own = {cell: lacking for cell, lacking in missing.items() if cell.method == name}
            work = partial(_solve_cells, methods[name], features, episodes, own, precision, encoding_s / encoded)
            records += within_memory(work)
        _audit(records[0], features)
        yield records
        features.keep_only(sentences([index for later in blocks[at + 1 :][:LOOKAHEAD_BLOCKS] for index in later]))


def _stopwatch() -> Callable[[], float]:
    """Leaves out time in which the process was kept from running. One that waits for a GPU spins, so that counts."""
    wall, processor = time.perf_counter(), time.process_time()
    return lambda: min(time.perf_counter() - wall, time.process_time() - processor)


def _solve_cells(
    method: Method,
    features: Features,
    episodes: Sequence[Episode],
    missing: Mapping[Cell, set[int]],
    precision: str,
    seconds_a_piece: float,
) -> list[Record]:
    records, view = [], method.view
    queries = {episode.index: features.words(episode.query, view) for episode in episodes}
    for cell, lacking in missing.items():
        if own := [episode for episode in episodes if episode.index in lacking]:
            elapsed = _stopwatch()
            problems = [features.problem(e, cell.shots, cell.seed, view, queries[e.index]) for e in own]
            solved = solve(method, features, own, problems, cell.id, precision)
            seconds = elapsed() / len(own)
            for record, problem in zip(solved, problems, strict=True):
                pieces = int(problem.support.word_lengths.sum() + problem.query.word_lengths.sum()) if view else 0
                records.append(replace(record, seconds=seconds + pieces * seconds_a_piece))
    return records


def solve(
    method: Method,
    features: Features,
    episodes: Sequence[Episode],
    problems: Sequence[Problem],
    cell: str = "",
    precision: str = "",
) -> list[Record]:
    size = fit(len(problems))
    parts = [method.predict(problems[at : at + size]) for at in range(0, len(problems), size)]
    tags = np.concatenate([part.tags.cpu().numpy() for part in parts])
    own_tags = np.split(tags, np.cumsum([problem.query.sentence_lengths.sum() for problem in problems])[:-1])
    predictions = [episode.tag_numbers[tags] for episode, tags in zip(episodes, own_tags, strict=True)]
    unaligned = np.zeros((len(episodes), len(features.file.types)), dtype=np.int64)
    if lost := [part.unaligned for part in parts if part.unaligned is not None]:
        np.put_along_axis(unaligned, np.stack([episode.types for episode in episodes]), np.concatenate(lost), axis=1)
    gold = [tags for episode in episodes for tags in features.tags(episode.query)]
    return make_records(episodes, gold, predictions, unaligned, cell, precision)


def _audit(record: Record, features: Features) -> None:
    """One record of each block is scored again by seqeval before any is kept."""
    gold = features.tags(features.file.episode(record.episode).query)
    # Numbered types, since seqeval takes a type named "_" for no type.
    names = bio_names(map(str, range(len(features.file.types))))
    expected = seqeval_f1(np.concatenate(gold), record.predicted, lengths_of(gold), names)
    assert abs(macro_f1(record.counts) - expected) < 1e-9, f"seqeval scores episode {record.episode} differently"

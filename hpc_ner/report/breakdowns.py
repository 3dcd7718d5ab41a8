"""What lies behind a board's ranking: languages, types, kinds of error, sentences, trainings and time."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from statistics import fmean

import numpy as np

from hpc_ner.data.ragged import Ints
from hpc_ner.data.tags import Sentence, spans_of, to_bio
from hpc_ner.report.boards import Board, System, Trial, split_by
from hpc_ner.report.metrics import GOLD, Floats, ratio, type_f1
from hpc_ner.report.score_tables import bold_note, contest_entry, scope, shared_note
from hpc_ner.report.table import NOT_PLANNED, Entry, Line, Table

MAX_HEAT_ROWS = 32
MAX_HEAT_COLUMNS = 20
MAX_TYPES = 70
MAX_EXAMPLE_TRIALS = 5


def overview_table(board: Board) -> Table | None:
    """The ranking as models by methods, where there are several of each."""
    ranking, systems = board.ranking, dict.fromkeys([*board.ranking.systems, *board.systems])
    models, methods = (list(dict.fromkeys(axis)) for axis in zip(*systems, strict=True))
    if not ranking.systems or min(len(models), len(methods)) < 2 or len(methods) > MAX_HEAT_COLUMNS:
        return None
    entries: dict[tuple[str, str], Entry] = {system: contest_entry(board, system, ranking.trials) for system in systems}
    return Table(
        title=f"F1 by model and method, {board.title}",
        caption=f"F1 on {scope(board, ranking.trials)}."
        + bold_note(board, "of all")
        + shared_note(board, "This table uses"),
        keys=("Model",),
        columns=methods,
        lines=[Line((model,), [entries.get((model, own), NOT_PLANNED) for own in methods]) for model in models],
    ).first(MAX_HEAT_ROWS)


def heat_table(board: Board) -> Table:
    tests = split_by(board.trials, "dataset", "language")
    shown = dict(islice(tests.items(), MAX_HEAT_COLUMNS))
    systems = dict.fromkeys([*board.ranking.systems, *board.systems])
    caption = "F1 averaged over shots, best system first." + bold_note(board, "of a column")
    caption += shared_note(board, "This table uses")
    if len(shown) < len(tests):
        caption += f" Only the first {len(shown)} of {len(tests)} columns are shown."
    return Table(
        title=f"F1 by language, {board.title}",
        caption=caption,
        keys=("Model · method",),
        above=[str(dataset) for dataset, _ in shown],
        columns=[str(language) for _, language in shown],
        lines=[Line((str(own),), [contest_entry(board, own, trials) for trials in shown.values()]) for own in systems],
    ).first(MAX_HEAT_ROWS)


def types_table(board: Board) -> Table:
    counts: dict[tuple[str, str], Ints] = defaultdict(lambda: np.zeros((len(board.featured), 3), dtype=np.int64))
    for at, system in enumerate(board.featured):
        for own in board.cells_of(system, board.ranking.trials):
            for name, row in zip(own.types, own.counts, strict=True):
                counts[own.cell.dataset, name][at] += row
    lines = []
    for key in sorted(counts, key=lambda key: (board.datasets.index(key[0]), -counts[key][0, GOLD])):
        scores = zip(type_f1(counts[key]).tolist(), counts[key][:, GOLD], strict=True)
        lines.append(
            Line(key, [Entry(f"{f1:.3f}", numbers={"mean": f1}) if gold else NOT_PLANNED for f1, gold in scores])
        )
    return Table(
        title=f"F1 by type, {board.title}",
        caption="From the counts of all the ranking's episodes, languages and shots. The most frequent type is first.",
        keys=("Dataset", "Type"),
        above=[system.model for system in board.featured],
        columns=[system.method for system in board.featured],
        lines=lines,
    )


def error_rates(board: Board, system: System) -> Floats:
    """Of each kind, for 100 gold entities."""
    cells = board.cells_of(system, board.ranking.trials)
    gold = np.sum([own.counts[:, GOLD].sum() for own in cells])
    return 100 * ratio(np.sum([own.errors for own in cells], axis=0), gold)


def seconds(board: Board, system: System) -> float:
    return fmean(own.seconds for own in board.cells_of(system, board.ranking.trials))


@dataclass(frozen=True)
class Stretch:
    text: str
    type: str = ""
    is_wrong: bool = False
    """With no type, it is a gold entity that was missed."""


Showing = list[tuple[str, list[Stretch]]]
"""A sentence as gold and as the first two systems tagged it."""


def showings(board: Board) -> dict[Trial, list[Showing]]:
    """At the most shots, taking datasets in turn."""
    largest = tuple(own[-1] for own in split_by(board.ranking.trials, "dataset", "language").values())
    turns = {trial: turn for own in split_by(largest, "dataset").values() for turn, trial in enumerate(own)}
    chosen = sorted(largest, key=turns.__getitem__)[:MAX_EXAMPLE_TRIALS]
    found = defaultdict(list)
    for trial in sorted(chosen, key=largest.index):
        names = list(map(str, systems := board.ranking.systems[:2]))
        for examples in zip(*(board.scores[own][trial].cells[0].examples for own in systems), strict=True):
            gold = examples[0].sentence
            tagged = zip(["gold", *names], [gold.tags, *(to_bio(own.predicted)[0] for own in examples)], strict=True)
            found[trial].append([(name, _stretches(gold, tags)) for name, tags in tagged])
    return dict(found)


def _stretches(gold: Sentence, tags: tuple[str, ...]) -> list[Stretch]:
    right, spans = ({start: (end, kind) for start, end, kind in spans_of(own)} for own in (gold.tags, tags))
    at, found = 0, []
    while at < len(tags):
        end, kind = spans.get(at, (at + 1, ""))
        is_wrong = spans[at] != right.get(at) if kind else gold.tags[at] != "O"
        found.append(Stretch(" ".join(gold.words[at:end]), kind, is_wrong))
        at = end
    return found

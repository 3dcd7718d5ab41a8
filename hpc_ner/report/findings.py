"""A report's sentences: what wins, by how much and how surely; what is missing; and how to read the rest."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hpc_ner.console import count
from hpc_ner.report.boards import Board, Contest, Trial
from hpc_ner.report.collect import Scored
from hpc_ner.report.estimates import ASSUMED_SEED_STD, MAX_ADVISED_SEEDS, MAX_ALL_PAIRS, Pair, seeds_to_settle
from hpc_ner.report.provenance import model_notes
from hpc_ner.report.score_tables import POOLED_ABOVE_WAYS, scope
from hpc_ner.report.selecting import Selection
from hpc_ner.report.settings import Settings, differences
from hpc_ner.report.shortfalls import describe_shortfalls
from hpc_ner.report.table import Line, Table
from hpc_ner.report.wording import listed, p_text, span
from hpc_ner.run import CELL_COLUMNS

_MEANINGS = {
    "none": "No training before the test: the support set is all the labelled data.",
    "seen": "Trained on the same dataset beforehand, so not few-shot in the strict sense for the types seen there.",
    "unseen": "Trained on other types of the same corpus.",
    "transfer": "Trained on another corpus, whose types may overlap in meaning.",
}


@dataclass(frozen=True)
class Answer:
    headline: str
    detail: str
    meaning: str
    """Of the protocol."""
    advice: str = ""
    """The end of `detail`, where more seeds are needed."""


def answer(board: Board) -> Answer:
    kinds = (own.config.protocols[board.protocol].kind for own in board.cells if board.protocol in own.config.protocols)
    meaning, ranking = " ".join(map(_MEANINGS.__getitem__, dict.fromkeys(kinds))), board.ranking
    if not ranking.systems:
        return Answer("Nothing is complete yet", "A system is ranked once it has all the episodes of a cell.", meaning)
    best, f1 = ranking.systems[0], ranking.estimates[0]
    interval = "" if f1.margin is None else f" (95% interval {f1.low:.3f} to {f1.high:.3f})"
    shots = sorted({trial.shots for trial in ranking.trials})
    where = f"{scope(board, ranking.trials)}, at {listed(shots)} shot{'s' * (shots != [1])}"
    sentences = [f"{best} has F1 {f1.mean:.3f}{interval} on {where}."]
    advice = ""
    if not ranking.pairs:
        headline = f"{best} scores {f1.mean:.3f}"
        sentences += ["One episode allows no test of differences."] * (len(ranking.systems) > 1)
    elif untested := next((pair for pair in ranking.against_best if pair.p is None), None):
        rival = ranking.systems[untested.second]
        lacking = [
            system for system, found in ((best, f1), (rival, ranking.estimates[untested.second])) if found.lacks_seeds
        ]
        headline = f"{best} is {untested.difference:.3f} F1 ahead of {rival}, untested with one training seed"
        sentences.append(f"{listed(lacking)} had one training seed, and another may change the order.")
        is_outside = not any(scored.task for system in lacking for scored in board.cells_of(system, ranking.trials))
        advice = _advise_seeds(ranking, untested, is_outside=is_outside)
    else:
        _, _, gap, margin, _, p = ranking.pairs[0]
        assert margin is not None and p is not None
        tied = [system for system in ranking.systems[1:] if system in ranking.leaders]
        headline = f"No clear winner: {listed([best, *tied], 3)}" if tied else f"{best} wins, by {gap:.3f} F1"
        sentences.append(
            f"It leads {ranking.systems[1]} by {gap:.3f} ({gap - margin:.3f} to {gap + margin:.3f}; "
            f"Holm's p {'= ' * (p >= 0.001)}{p_text(p)})"
            + (f", and is not significantly better than {listed(tied, 4)}." if tied else ".")
        )
        if len(ranking.trials) > 1:
            leading = sum(best in board.contest((trial,)).leaders for trial in ranking.trials)
            sentences.append(
                f"It is the best, or not significantly worse, in {leading} of {len(ranking.trials)} combinations of "
                "dataset, language and shots."
            )
    if unranked := [system for system in board.systems if system not in ranking.systems]:
        sentences.append(f"Not ranked, for lack of complete cells: {listed(unranked, 4)}.")
    if not all(own.is_complete for own in board.cells):
        headline += " (so far)"
    elif unranked:
        headline += f" ({count(len(unranked), 'system')} not ranked)"
    return Answer(headline, " ".join(filter(None, [*sentences, advice])), meaning, advice)


def _advise_seeds(ranking: Contest, pair: Pair, *, is_outside: bool) -> str:
    needed = seeds_to_settle(ranking.estimates, pair.second)
    seeds = max(needed or 3, *(estimate.seeds for estimate in ranking.estimates))
    how = "give score a `seed` in each line" if is_outside else f"grid.seeds=[{','.join(map(str, range(seeds)))}]"
    assumption = f"If seeds differ by a standard deviation of {ASSUMED_SEED_STD} F1,"
    if needed is None:
        return (
            f"{assumption} even {MAX_ADVISED_SEEDS} seeds would not settle a lead this small. {seeds} seeds would "
            f"measure how much they do differ: {how}."
        )
    return f"{assumption} {seeds} seeds would settle it: {how}."


def holes_table(cells: Sequence[Scored]) -> Table | None:
    holes = [own for own in cells if not own.is_complete]
    done = "{episodes} of {planned_episodes}"
    lines = [Line([*map(str, own.cell.columns.values()), done.format_map(own.summary)]) for own in holes]
    missing = sum(not own.columns for own in holes)
    table = Table(
        title=f"Incomplete: {count(len(holes), 'cell')} of {len(cells):,}",
        caption=f"{missing:,} missing and {len(holes) - missing:,} partial. None is averaged, ranked or tested.",
        keys=[*map(str.capitalize, CELL_COLUMNS), "Episodes"],
        lines=lines,
    )
    return table if holes else None


def completing_commands(cells: Sequence[Scored], *, with_paths: bool) -> list[tuple[str, str]]:
    """A run folder's name and a command, which without paths is to be given in that folder."""
    commands: dict[tuple[Path, str], None] = {}
    for own in (own for own in cells if not own.is_complete):
        root = own.planned_by.root if with_paths else Path()
        words = ["grid", root / "resolved.yaml", f"output={root}"] if own.task else ["score", root, "FILE"]
        words += [] if own.task else ["--name", own.cell.model]
        commands[own.planned_by.root, shlex.join(["hpc-ner", *map(str, words)])] = None
    return [(root.name, command) for root, command in commands]


def caveats(cells: Sequence[Scored], boards: Sequence[Board], selection: Selection) -> list[str]:
    summaries = [own.summary for own in cells if own.columns]
    found = []
    if selection:
        kept = "; ".join(f"{column} {listed(values)}" for column, values in selection.items())
        found.append(f"Only a part of the grid is shown, averaged and tested: {kept}.")
    if with_interval := [summary for summary in summaries if summary["episodes"] > 1]:
        distinct = span(summary["distinct_query_sentences"] for summary in with_interval)
        found.append(f"Intervals allow for other test sentences ({distinct} distinct queries a cell) and supports.")
    if one_support := [scored.cell.dataset for scored in cells if scored.reuse and scored.reuse.support_overlap >= 1]:
        found.append(f"All episodes of a cell of {listed(one_support)} have one support, and hold for that one alone.")
    if any(estimate.lacks_seeds for board in boards for estimate in board.ranking.estimates):
        found.append(
            "The interval of a system trained with one seed holds for those weights, not for another training."
        )
    found += _seen_types(cells)
    sets = Counter(trial for trial, _ in {(Trial.of(own.cell), own.summary["episodes_id"]) for own in cells})
    if mixed := sorted(f"{trial.dataset} {trial.language}" for trial, number in sets.items() if number > 1):
        found.append(
            f"Not all rows of {listed(mixed)} are on the same episodes. Each set has tables of its own, and only rows "
            "with one episodes_id can be compared."
        )
    rules = [board.cells[0].difficulty for board in boards if board.episode_set]
    if changed := [key for other in rules[1:] for key in differences(rules[0], other)]:
        found.append(f"The episode sets differ in {listed(changed)}, so no average or line joins them.")
    found += _changed_systems(cells) + model_notes(cells)
    if outside := [own.cell.model for own in cells if not own.task]:
        found.append(
            f"The predictions of {listed(outside)} were made elsewhere, after training that is unknown here. "
            "Tests compare these very predictions, unless their lines give several seeds."
        )
    if any(own["ways"] > POOLED_ABOVE_WAYS for own in summaries):
        found.append(f"Above {POOLED_ABOVE_WAYS} ways a type has few mentions an episode: see pooled F1 too.")
    found += filter(None, [describe_shortfalls(cells)])
    if any(own["query_shortfall"] for own in summaries):
        found.append("Some queries have fewer sentences than asked for, as some types are rare.")
    if any(own["unaligned_entities"] for own in summaries):
        found.append("Some generated entities match no words. F1 counts them as false; aligned F1 leaves them out.")
    if any(len(board.systems) > MAX_ALL_PAIRS for board in boards):
        found.append(
            f"Among over {MAX_ALL_PAIRS} systems only the best is tested against the rest; Holm counts all pairs."
        )
    return found


def _seen_types(cells: Sequence[Scored]) -> list[str]:
    seen = [scored for scored in cells if scored.task and scored.config.protocols[scored.cell.protocol].kind == "seen"]
    found = []
    if protocols := [scored.cell.protocol for scored in seen if len(scored.new_types) < len(scored.types)]:
        found.append(f"Under {listed(protocols)}, test types occurred in training: not few-shot in the strict sense.")
    if new := sorted({name for scored in seen for name in scored.new_types}):
        found.append(f"Not every training labelled {listed(new)}; the methods paragraph says which did not.")
    return found


def _changed_systems(cells: Sequence[Scored]) -> list[str]:
    """Runs may give one name to different things in different cells, which then share a row."""
    variants: dict[str, dict[int, Settings]] = defaultdict(dict)
    for own in cells:
        if own.task:
            variants[f"{own.cell.model} · {own.cell.method} under {own.cell.protocol}"][id(own.settings)] = own.settings
    found = []
    for name, (first, *others) in ((name, own.values()) for name, own in variants.items()):
        if changed := [key for other in others for key in differences(first, other)]:
            found.append(f"{name} is not the same in all its cells. They differ in {listed(changed)}.")
    return found

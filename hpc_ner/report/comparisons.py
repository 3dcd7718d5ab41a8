"""The paired tests, written out: between the leading systems as a table, and all of them as rows."""

from collections.abc import Iterator
from dataclasses import replace

from hpc_ner.report.boards import Board, Trials, split_by
from hpc_ner.report.score_tables import untested_note
from hpc_ner.report.table import NOT_PLANNED, Line, Table, gap_entry

COMPARISON_COLUMNS = (
    *("protocol", "episode_set", "dataset", "language", "shots", "model", "method", "other_model", "other_method"),
    *("episodes", "difference", "ci_low", "ci_high", "p", "p_holm"),
)


def head_to_head(board: Board) -> Table | None:
    pairs, systems, shown = board.ranking.pairs, board.ranking.systems, board.featured
    if not pairs:
        return None
    entries = {}
    for pair in pairs:
        gap = gap_entry(pair, "+")
        tested = replace(gap, is_leader=pair.is_significant, numbers={**gap.numbers, "p_holm": pair.p_holm})
        entries[systems[pair.first], systems[pair.second]] = tested
    caption = "The row's lead in F1 over the column on their shared episodes, averaged as in the ranking"
    if board.ranking.is_tested:
        caption += ", ± half the 95% interval. Bold: significant (Holm over all pairs of systems, 5%)"
    lines = [Line(own, [entries.get((own, other), NOT_PLANNED) for other in shown[1:]]) for own in shown[:-1]]
    return Table(
        title=f"Head to head, {board.title}",
        caption=f"{caption}.{untested_note(board)}",
        keys=("Model", "Method"),
        above=[own.model for own in shown[1:]],
        columns=[own.method for own in shown[1:]],
        lines=[line for line in lines if any(own is not NOT_PLANNED for own in line.entries)],
    )


def comparison_rows(board: Board) -> Iterator[list[object]]:
    """The pairs that hold the best system, or that differ only in the model or only in the method."""
    scopes: dict[Trials, tuple[object, ...]] = {(trial,): trial for trial in board.trials}
    for (dataset, shots), trials in split_by(board.trials, "dataset", "shots").items():
        scopes.setdefault(trials, (dataset, "average", shots))
    scopes.setdefault(board.ranking.trials, ("average",) * 3)
    for trials, scope in scopes.items():
        contest = board.contest(trials)
        for pair in contest.pairs:
            one, other = contest.systems[pair.first], contest.systems[pair.second]
            if pair.first == 0 or one.model == other.model or one.method == other.method:
                numbers = [value and round(value, 4) for value in (pair.difference, *pair.interval)]
                numbers += [p and float(f"{p:.3g}") for p in (pair.p, pair.p_holm)]
                episodes = contest.estimates[pair.first].episodes
                yield [board.protocol, board.episode_set or None, *scope, *one, *other, episodes, *numbers]

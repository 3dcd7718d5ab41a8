"""The paired tests, written out: between the leading systems as a table, and all of them as rows."""

from collections.abc import Iterator

from hpc_ner.report.boards import Board, Trials, split_by
from hpc_ner.report.estimates import ALPHA
from hpc_ner.report.table import NOT_PLANNED, Entry, Line, Table

COMPARISON_COLUMNS = (
    *("protocol", "episode_set", "dataset", "language", "shots", "model", "method", "other_model", "other_method"),
    *("episodes", "difference", "ci_low", "ci_high", "p", "p_holm"),
)


def head_to_head(board: Board) -> Table | None:
    pairs, systems, shown = board.ranking.pairs, board.ranking.systems, board.featured
    if pairs is None:
        return None
    entries = {}
    for first, second, gap, margin, _, p in pairs:
        numbers = {"mean": gap, "ci_low": gap - margin, "ci_high": gap + margin, "p_holm": p}
        entries[systems[first], systems[second]] = Entry(f"+{gap:.3f}", f"±{margin:.3f}", p < ALPHA, numbers=numbers)
    lines = [Line(own, [entries.get((own, other), NOT_PLANNED) for other in shown[1:]]) for own in shown[:-1]]
    return Table(
        title=f"Head to head, {board.title}",
        caption="The row's lead in F1 over the column on their shared episodes, averaged as in the ranking, ± half "
        "the 95% interval. Bold: significant (Holm over all pairs of systems, 5%).",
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
        for first, second, gap, margin, p, p_holm in contest.pairs or ():
            one, other = contest.systems[first], contest.systems[second]
            if first == 0 or one.model == other.model or one.method == other.method:
                numbers = [round(own, 4) for own in (gap, gap - margin, gap + margin)]
                numbers += [float(f"{own:.3g}") for own in (p, p_holm)]
                episodes = contest.estimates[first].episodes
                yield [board.protocol, board.episode_set or None, *scope, *one, *other, episodes, *numbers]

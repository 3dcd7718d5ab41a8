"""A board's tables of scores: the ranking, and those with a column for each language."""

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import replace
from functools import partial

from hpc_ner.console import count
from hpc_ner.report.boards import Board, Contest, System, Trials, split_by
from hpc_ner.report.shortfalls import DAGGER, MARKED_BELOW, describe_shortfalls, is_marked
from hpc_ner.report.table import NOT_PLANNED, Entry, Line, Table, entry_of, gap_entry
from hpc_ner.report.wording import p_text, span

POOLED_ABOVE_WAYS = 10
_Measures = dict[tuple[str, ...], Callable[[System, Trials], Entry]]
"""What a table shows of each system, by the keys that it adds to a line."""


def score_tables(board: Board) -> dict[str, Table]:
    """By the name of their files."""
    tables = {"ranking": ranking_table(board), "f1": f1_table(board), "accuracy": accuracy_table(board)}
    tables["spread"] = spread_table(board)
    if many := {own.cell.dataset for own in board.cells if own.summary.get("ways", 0) > POOLED_ABOVE_WAYS}:
        caption = (
            f"Macro F1 of the counts summed over episodes. Above {POOLED_ABOVE_WAYS} ways a type has few mentions an "
            f"episode, so this is the steadier figure.{_dagger_note(board)}"
        )
        tables["pooled-f1"] = _one_metric(board, "Pooled F1", caption, "pooled_f1", many)
    if any(own.summary.get("unaligned_entities") for own in board.cells):
        caption = f"F1 if generated entities that match no words are left out. {_mean_and_interval(board)}"
        tables["aligned-f1"] = _one_metric(board, "Aligned F1", caption, "f1_aligned", board.datasets)
    return tables


def entry(board: Board, system: System, trials: Trials, column: str = "f1") -> Entry:
    if estimate := board.mean(system, trials, column):
        is_leader = column == "f1" and system in board.contest(trials).leaders
        return _marked(entry_of(estimate, is_leader=is_leader), board, system, trials)
    scores = [board.scores[system].get(trial) for trial in trials]
    if not (holes := [score for score in scores if score and not score.is_complete]):
        return NOT_PLANNED
    if len(trials) > 1 or not holes[0].recorded:
        text = "incomplete" if any(score and score.recorded for score in scores) else "missing"
        return Entry(text, is_hole=True, numbers={"status": text})
    done = f"{holes[0].recorded}/{holes[0].planned}"
    return Entry(
        f"{holes[0].mean_so_far(column):.3f}", f"({done})", is_hole=True, numbers={"status": f"partial {done}"}
    )


def contest_entry(board: Board, system: System, trials: Trials) -> Entry:
    """F1 on the episodes that the rivals share, on which order and bold rest."""
    contest = board.contest(trials)
    if system not in contest.systems:
        return entry(board, system, trials)
    shared = entry_of(contest.estimates[contest.systems.index(system)], is_leader=system in contest.leaders)
    return _marked(shared, board, system, trials)


def _marked(own: Entry, board: Board, system: System, trials: Trials) -> Entry:
    return replace(own, mark=DAGGER) if is_marked(board.cells_of(system, trials)) else own


def shared_note(board: Board, subject: str) -> str:
    """Empty unless some system has episodes that a rival lacks."""
    counts = [
        {own[trial].episodes for own in board.scores.values() if trial in own and own[trial].is_complete}
        for trial in board.trials
    ]
    shared = [min(own) for own in counts if len(own) > 1]
    return (
        f" {subject} only the first {span(shared)} episodes where the systems have unequal numbers." if shared else ""
    )


def untested_note(board: Board) -> str:
    if len(board.systems) > 1 and any(estimate.lacks_seeds for estimate in board.ranking.estimates):
        return " A system trained with one seed is not tested against others, as another seed may change the order."
    return ""


def bold_note(board: Board, among: str) -> str:
    bold = f" Bold: the best {among}, and all not significantly worse (paired, Holm, 5%)."
    return bold * any(board.contest((trial,)).leaders for trial in board.trials) + untested_note(board)


def _mean_and_interval(board: Board) -> str:
    scores = [score for own in board.scores.values() for score in own.values()]
    episodes = span(score.episodes if score.is_complete else score.planned // len(score.cells) for score in scores)
    seeds = f" under each of {span(len(score.cells) for score in scores)} seeds" if board.has_seeds else ""
    holes = "" if all(score.is_complete for score in scores) else " (a/b): only a of b episodes so far, in no average."
    return f"Mean ± half the 95% interval, n = {episodes} episodes a cell{seeds}.{holes}{_dagger_note(board)}"


def _dagger_note(board: Board) -> str:
    return f" {DAGGER} {describe_shortfalls(board.cells, MARKED_BELOW)}" if is_marked(board.cells) else ""


def ranking_table(board: Board) -> Table:
    ranking = board.ranking
    trials = ranking.trials or board.trials
    by_shots = {f"{shots}-shot": own for (shots,), own in sorted(split_by(trials, "shots").items())}
    columns = by_shots | ({"Average": trials} if len(by_shots) > 1 else {})
    lines = []
    for system in [*ranking.systems, *(own for own in board.systems if own not in ranking.systems)]:
        entries = [contest_entry(board, system, own) for own in columns.values()]
        lines.append(Line(system, entries + _against_best(ranking, system)))
    weights = "; each test file and number of shots weighs the same" * (len(trials) > 1)
    caption = f"Macro F1 on {scope(board, trials)}{weights}. {_mean_and_interval(board)}"
    caption += shared_note(board, "This table uses")
    tests = ["Behind best"] * bool(ranking.pairs) + ["p (Holm)"] * ranking.is_tested
    return Table(
        title=f"Ranking, {board.title}",
        caption=caption + bold_note(board, "of a column"),
        keys=("Model", "Method"),
        columns=[*columns, *tests],
        lines=lines,
    )


def _against_best(ranking: Contest, system: System) -> list[Entry]:
    columns = bool(ranking.pairs) + ranking.is_tested
    if not columns or system not in ranking.systems[1:]:
        return [NOT_PLANNED] * columns
    pair = ranking.pairs[ranking.systems.index(system) - 1]
    p_value = NOT_PLANNED if pair.p_holm is None else Entry(p_text(pair.p_holm), numbers={"p_holm": pair.p_holm})
    return [gap_entry(pair), p_value][:columns]


def scope(board: Board, trials: Trials) -> str:
    datasets, languages = (list(dict.fromkeys(axis)) for axis in list(zip(*trials, strict=True))[:2])
    text = datasets[0] if len(datasets) == 1 else count(len(datasets), "dataset")
    text += f" ({languages[0]})" if len(languages) == 1 else f" in {len(languages)} languages"
    if len(trials) < len(board.trials):
        text += f", in only {len(trials)} of {len(board.trials)} combinations of dataset, language and shots"
    return text


def _language_columns(board: Board) -> list[str]:
    return [*board.languages, *["Average"] * (len(board.languages) > 1)]


def _across(board: Board, trials: Trials, make: Callable[[Trials], Entry]) -> list[Entry]:
    """For one dataset and number of shots."""
    own = {trial.language: trial for trial in trials}
    entries = [make((own[language],)) if language in own else NOT_PLANNED for language in board.languages]
    return [*entries, make(trials)] if len(entries) > 1 else entries


def _lines(board: Board, dataset: str, measures: _Measures) -> Iterator[Line]:
    by_shots = sorted(split_by(tuple(own for own in board.trials if own.dataset == dataset), "shots").items())
    for system in board.systems:
        for measure, make in measures.items():
            for (shots,), trials in by_shots:
                if any(trial in board.scores[system] for trial in trials):
                    keys = (dataset, *system, *measure, f"{shots}-shot")
                    yield Line(keys, _across(board, trials, partial(make, system)))


def _measure(board: Board, column: str) -> Callable[[System, Trials], Entry]:
    return lambda system, trials: entry(board, system, trials, column)


def _by_language(board: Board, title: str, caption: str, lines: Iterable[Line], *more_keys: str) -> Table:
    keys = ("Dataset", "Model", "Method", *more_keys, "Shots")
    columns = _language_columns(board)
    return Table(title=f"{title}, {board.title}", caption=caption, keys=keys, columns=columns, lines=list(lines))


def _one_metric(board: Board, title: str, caption: str, column: str, datasets: Container[str]) -> Table:
    measures: _Measures = {(): _measure(board, column)}
    lines = (line for name in board.datasets if name in datasets for line in _lines(board, name, measures))
    return _by_language(board, title, caption, lines)


def f1_table(board: Board) -> Table:
    caption = f"Exact-match entity F1, macro over types. {_mean_and_interval(board)}"
    caption += bold_note(board, "for a dataset, language and number of shots") + shared_note(board, "The test uses")
    return _one_metric(board, "F1", caption, "f1", board.datasets)


def accuracy_table(board: Board) -> Table:
    summaries = [own.summary for own in board.cells if own.columns]
    are_equal = all(abs(own["meta_accuracy"] - own["episode_accuracy"]) < 1e-12 for own in summaries)
    columns = {"episode = meta": "accuracy"} if are_equal else {"episode": "accuracy", "meta": "meta_accuracy"}
    columns["sentence"] = "sentence_accuracy"
    measures: _Measures = {(name,): _measure(board, column) for name, column in columns.items()}
    lines: list[Line] = []
    for (dataset,), trials in split_by(board.trials, "dataset").items():
        lines += _lines(board, str(dataset), measures)
        for (shots,), own in sorted(split_by(trials, "shots").items()):
            keys = (str(dataset), "all O", "", "episode", f"{shots}-shot")
            lines.append(Line(keys, _across(board, own, partial(_all_o, board))))
    meta = "the two are equal here, as when every episode has all types" if are_equal else "both are shown"
    caption = (
        "Episode accuracy is the share of query words tagged right; meta-accuracy averages it over the distinct sets "
        f"of types; {meta}. Sentence: every tag right. All O: tagging nothing. {_mean_and_interval(board)}"
    )
    return _by_language(board, "Accuracy", caption, lines, "Accuracy")


def _all_o(board: Board, trials: Trials) -> Entry:
    estimates = (board.mean(system, trials, "all_o_accuracy") for system in board.systems)
    return next(map(entry_of, filter(None, estimates)), NOT_PLANNED)


def spread_table(board: Board) -> Table:
    def spread(of_seeds: bool, system: System, trials: Trials) -> Entry:
        if not (estimate := board.mean(system, trials)):
            hole = entry(board, system, trials)
            return replace(hole, text="partial") if hole.margin else hole
        std, n = (estimate.seed_std, estimate.seeds) if of_seeds else (estimate.episode_std, estimate.episodes)
        return NOT_PLANNED if std is None else Entry(f"{std:.3f}", f"n={n}")

    sources = ["episodes", "seeds"] if board.has_seeds else ["episodes"]
    measures: _Measures = {(source,): partial(spread, source == "seeds") for source in sources}
    caption = "Standard deviation of F1 between episodes"
    caption += ", each averaged over seeds, and between seeds, each averaged over episodes." if sources[1:] else "."
    lines = (line for dataset in board.datasets for line in _lines(board, dataset, measures))
    return _by_language(board, "Spread of F1", caption, lines, "Between")

"""Files of another system's predictions, checked against a run's episodes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from hpc_ner.data.json_lines import take_lines
from hpc_ner.data.readers.base import MAX_TYPES
from hpc_ner.data.store import EpisodeFile
from hpc_ner.data.tags import TypeSpeller
from hpc_ner.errors import InputError, suggest
from hpc_ner.report.outside_episodes import EpisodeSet, list_episode_sets
from hpc_ner.report.outside_lines import Line, place_mentions, read_tags
from hpc_ner.report.outside_store import Answer, Answers
from hpc_ner.run import Cell, Plan, Run

METHOD, PROTOCOL = "predictions", "outside"
_CHANGED = "Were the episodes exported from another run, or before the grid changed? Export them again."

Words = tuple[str, ...]


@dataclass(frozen=True)
class _Source:
    """The lines that make one cell."""

    tested: EpisodeSet
    protocol: str
    seed: int
    method: str


@dataclass
class _Sheet:
    """One episode's answers so far."""

    place: str
    query: list[Words]
    answers: list[Answer | None]

    def find(self, tokens: Sequence[str] | None) -> int:
        """The sentence with these tokens, or with none given the next one."""
        fitting = [at for at, words in enumerate(self.query) if tokens is None or words == tuple(tokens)]
        if not fitting:
            raise InputError(f"{' '.join(tokens or ())[:60]!r} is not a query sentence of this episode. {_CHANGED}")
        if (free := next((at for at in fitting if self.answers[at] is None), None)) is None:
            raise InputError(f"this episode, begun at {self.place}, has that prediction already. Keep one.")
        return free


def read_predictions(run: Run, plan: Plan, paths: Sequence[Path], name: str) -> tuple[list[Answers], Counter[str]]:
    """The cells that the files fill, and a count of each fault that was scored rather than refused."""
    with ExitStack() as stack:
        reader = _Reader(run, plan, stack)
        for path in paths:
            reader.read(path)
        return reader.finish(name), reader.faults


class _Reader:
    def __init__(self, run: Run, plan: Plan, stack: ExitStack) -> None:
        self.faults = Counter[str]()
        self._sets, self._planned = list_episode_sets(run, plan), plan.config.episodes.test
        self._open = cache(lambda name: stack.enter_context(EpisodeFile(run.episodes(name))))
        self._choose, self._episode = cache(self._choose_set), cache(self._read_episode)
        self._speller = cache(lambda name: TypeSpeller(self._open(name).types))
        self._sheets: dict[_Source, dict[int, _Sheet]] = defaultdict(dict)

    def read(self, path: Path) -> None:
        answered: list[bool] = []
        take_lines(path, Line, lambda line, at: answered.append(self._take(line, f"{path}, line {at}", len(answered))))
        if not any(answered):
            raise InputError(f"{path} holds no predictions. {Line.__doc__}")

    def _take(self, line: Line, place: str, position: int) -> bool:
        holders = filter(None, (line, line.query))
        guesses = [guess for holder in holders for guess in (holder.predicted, holder.entities) if guess is not None]
        if not guesses:
            if line.query is None:
                raise InputError(f"there is no prediction. {Line.__doc__}")
            return False
        guess: list[Any] = guesses[0]
        is_whole = line.query is not None or (bool(guess) and isinstance(guess[0], list))
        if line.episode is None and not (line.query and line.query.word):
            raise InputError("`episode` is missing. Copy it from the exported line.")
        index = position if line.episode is None else line.episode
        if not 0 <= index < self._planned:
            raise InputError(f"the run's episodes are 0 to {self._planned - 1}, not {index}. {_CHANGED}")
        tested = self._choose(line.dataset, line.language, line.shots, line.protocol, line.episodes_id)
        support, query = self._episode(tested, index)
        if line.support and line.support.word:
            if sorted(map(tuple, line.support.word)) != sorted(support):
                raise InputError(f"the support is not that of episode {index} of {tested.label}. {_CHANGED}")
        elif line.episodes_id not in (None, tested.identity):
            raise InputError(f"`episodes_id` is not that of {tested.label}. {_CHANGED}")

        protocol = line.protocol or " ".join([PROTOCOL, *tested.held_out_by])
        # From the line alone, so that models stay apart and holes are filled however the files are shared among calls.
        source = _Source(tested, protocol, line.seed, " ".join(filter(None, (METHOD, line.model, line.method))))
        sheet = self._sheets[source].setdefault(index, _Sheet(place, query, [None] * len(query)))
        tokens: Sequence[Sequence[str] | None] = [line.tokens]
        if is_whole:
            tokens = (line.query and line.query.word) or [None] * len(query)
            if len(guess) != len(tokens) or not all(isinstance(own, list) for own in guess):
                raise InputError(f"the query has {len(tokens)} sentences. Give a list of predictions for each.")
        has_tags = any(guess is holder.predicted for holder in (line, line.query) if holder)
        spell = partial(self._spell, tested.file)
        for words, own in zip(tokens, guess if is_whole else [guess], strict=True):
            at = sheet.find(words)
            sheet.answers[at] = (read_tags if has_tags else place_mentions)(own, query[at], spell, self.faults)
        return True

    def _spell(self, file: str, name: str) -> str:
        if (spelling := self._speller(file)(name)) != name:
            self.faults[f"'{name}' read as '{spelling}'"] += 1
        return spelling

    def _choose_set(
        self, dataset: str | None, language: str | None, shots: int | None, protocol: str | None, identity: str | None
    ) -> EpisodeSet:
        sets = self._sets
        for key, wanted in (("dataset", dataset), ("language", language), ("shots", shots), ("protocol", protocol)):
            offered = {own: own.protocols if key == "protocol" else [getattr(own, key)] for own in sets}
            sets = [own for own in sets if wanted is None or wanted in offered[own]]
            if not sets:
                valid = [value for values in offered.values() for value in values]
                raise InputError(f"the run has no episodes with {key} '{wanted}'. {suggest(wanted, valid)}")
        sets = [own for own in sets if own.identity == identity] or sets
        if len(sets) > 1:
            keys = [key for key in ("dataset", "language", "shots") if len({getattr(own, key) for own in sets}) > 1]
            raise InputError(
                f"the run has several sets of episodes. Add {' and '.join(keys or ['protocol'])} to each line."
            )
        return sets[0]

    def _read_episode(self, tested: EpisodeSet, index: int) -> tuple[list[Words], list[Words]]:
        file = self._open(tested.file)
        episode = file.episode(index)
        support, query = (
            [file.sentence(number).words for number in part.tolist()]
            for part in (episode.support_at(tested.shots), episode.query)
        )
        return support, query

    def finish(self, name: str) -> list[Answers]:
        cells = []
        for source, sheets in self._sheets.items():
            tested = source.tested
            cell = Cell(
                model=name,
                dataset=tested.dataset,
                language=tested.language,
                shots=tested.shots,
                method=source.method,
                protocol=source.protocol,
                seed=source.seed,
            )
            cells.append(Answers(cell, tested.identity, {at: _joined(sheet) for at, sheet in sheets.items()}))
            self._count_unknown(cells[-1], self._open(tested.file).types)
        return cells

    def _count_unknown(self, answers: Answers, types: list[str]) -> None:
        unknown = sorted(answers.types.difference(types))
        if len(unknown) > MAX_TYPES:
            raise InputError(
                f"The predictions hold over {MAX_TYPES:,} unknown types, such as '{unknown[0]}'. Are they tags?"
            )
        for answer in answers.episodes.values() if unknown else ():
            names = [*(tag[2:] for tag in answer.tags if tag[0] == "B"), *answer.unaligned]
            self.faults.update(f"entities of the unknown type '{name}'" for name in names if name not in types)


def _joined(sheet: _Sheet) -> Answer:
    answers = [answer for answer in sheet.answers if answer]
    if len(answers) < len(sheet.query):
        raise InputError(
            f"{sheet.place}: this episode has predictions for {len(answers)} of its {len(sheet.query)} sentences. "
            "Give the others too, all O where the system failed, or leave the whole episode out."
        )
    return Answer([tag for own in answers for tag in own.tags], [name for own in answers for name in own.unaligned])

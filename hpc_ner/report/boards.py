"""Cells arranged for comparison: a board holds one protocol's systems, each tested on the same episodes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from hpc_ner.report.collect import Scored
from hpc_ner.report.estimates import Estimate, Pair, average, compare, estimate
from hpc_ner.report.settings import Settings
from hpc_ner.run import Cell

MAX_FEATURED = 8


class System(NamedTuple):
    model: str
    method: str

    def __str__(self) -> str:
        return f"{self.model} · {self.method}"


class Trial(NamedTuple):
    """What a system is tested on."""

    dataset: str
    language: str
    shots: int

    @classmethod
    def of(cls, cell: Cell) -> "Trial":
        return cls(cell.dataset, cell.language, cell.shots)


Trials = tuple[Trial, ...]


class Score:
    """One system on one trial, under each of its seeds."""

    def __init__(self, cells: Sequence[Scored]) -> None:
        self.cells = sorted(cells, key=lambda own: own.cell.seed)
        self.recorded: int = sum(own.summary["episodes"] for own in cells)
        self.planned: int = sum(own.summary["planned_episodes"] for own in cells)
        self.is_complete = all(own.is_complete for own in cells)
        # Runs may plan different numbers of episodes, and seeds can be averaged only over the same ones.
        self.episodes: int = min(own.summary["episodes"] for own in cells)
        self._f1 = cache(partial(self._estimate, "f1"))

    def estimate(self, column: str, episodes: int) -> Estimate:
        """Only F1 is asked for often enough to be worth its memory."""
        return self._f1(episodes) if column == "f1" else self._estimate(column, episodes)

    def _estimate(self, column: str, episodes: int) -> Estimate:
        if column not in self.cells[0].columns:
            return estimate({scored.cell.seed: np.array([scored.summary[column]]) for scored in self.cells})
        reuses = (scored.reuse for scored in self.cells if scored.reuse)
        reuse = max(reuses, key=lambda reuse: reuse.support_overlap).first(episodes)
        return estimate(
            {scored.cell.seed: scored.columns[column][:episodes] for scored in self.cells},
            [scored.influences[column][: len(reuse.query)] for scored in self.cells],
            reuse,
            is_trained=self.cells[0].is_trained,
        )

    def mean_so_far(self, column: str) -> float:
        started = [own for own in self.cells if own.columns]
        means = [own.columns[column].mean() if column in own.columns else own.summary[column] for own in started]
        return float(np.average(means, weights=[own.summary["episodes"] for own in started]))


@dataclass(frozen=True, kw_only=True)
class Contest:
    """The systems that are complete on some trials, best first by their mean F1 over those."""

    trials: Trials
    systems: list[System]
    estimates: list[Estimate]
    pairs: list[Pair]
    """Those of the best come first. Empty where there is no rival, or just one episode."""

    @property
    def against_best(self) -> list[Pair]:
        return self.pairs[: len(self.systems) - 1]

    @cached_property
    def is_tested(self) -> bool:
        return any(pair.p is not None for pair in self.pairs)

    @cached_property
    def leaders(self) -> set[System]:
        """The best and those not significantly worse; nobody unless the best was tested against every rival."""
        if not self.pairs or any(pair.p is None for pair in self.against_best):
            return set()
        return {self.systems[0], *(self.systems[pair.second] for pair in self.against_best if not pair.is_significant)}


class Board:
    def __init__(self, protocol: str, episode_set: int, cells: Sequence[Scored]) -> None:
        """`episode_set` counts from 1 where a protocol has several, and is 0 otherwise."""
        self.protocol, self.episode_set, self.cells = protocol, episode_set, cells
        self.title = f"protocol {protocol}" + (f", episode set {episode_set}" if episode_set else "")
        grouped: dict[System, dict[Trial, list[Scored]]] = defaultdict(lambda: defaultdict(list))
        for own in cells:
            cell = own.cell
            method = cell.method if cell.protocol == protocol else f"{cell.method} ({cell.protocol})"
            grouped[System(cell.model, method)][Trial.of(cell)].append(own)
        models, methods, self.datasets, self.languages = (
            _in_grid_order(cells, axis) for axis in ("model", "method", "dataset", "language")
        )
        self.systems = sorted(
            grouped, key=lambda own: (models.index(own.model), [*methods, own.method].index(own.method))
        )
        self.scores = {own: {trial: Score(seeds) for trial, seeds in grouped[own].items()} for own in self.systems}
        self.trials: Trials = tuple(sorted({trial for own in grouped.values() for trial in own}, key=self._place))
        self.contest = cache(self._contest)

    @property
    def has_seeds(self) -> bool:
        return any(len(score.cells) > 1 for by_trial in self.scores.values() for score in by_trial.values())

    def _place(self, trial: Trial) -> tuple[int, int, int]:
        return self.datasets.index(trial.dataset), self.languages.index(trial.language), trial.shots

    def is_complete(self, system: System, trials: Trials) -> bool:
        own = self.scores[system]
        return all(trial in own and own[trial].is_complete for trial in trials)

    def mean(self, system: System, trials: Trials, column: str = "f1") -> Estimate | None:
        """None unless every trial is complete: a hole is never averaged over."""
        if not self.is_complete(system, trials):
            return None
        parts = [score.estimate(column, score.episodes) for score in map(self.scores[system].__getitem__, trials)]
        return average(parts) if len(parts) > 1 else parts[0]

    def cells_of(self, system: System, trials: Trials) -> list[Scored]:
        return [own for trial in trials for own in self.scores[system][trial].cells]

    def _contest(self, trials: Trials) -> Contest:
        rivals = {own: self.scores[own] for own in self.systems if trials and self.is_complete(own, trials)}
        shared = {trial: min((own[trial].episodes for own in rivals.values()), default=0) for trial in trials}
        means = {
            system: average([own[trial].estimate("f1", shared[trial]) for trial in trials])
            for system, own in rivals.items()
        }
        systems = sorted(means, key=lambda system: -means[system].mean)
        estimates = [means[system] for system in systems]
        pairs = compare(estimates) if len(systems) > 1 and min(shared.values()) > 1 else []
        return Contest(trials=trials, systems=systems, estimates=estimates, pairs=pairs)

    @cached_property
    def ranking(self) -> Contest:
        """Over all the trials of the system that has completed the most."""
        done = (tuple(trial for trial in self.trials if self.is_complete(own, (trial,))) for own in self.systems)
        return self.contest(max(done, key=len))

    @cached_property
    def featured(self) -> list[System]:
        """As many as a figure can tell apart: the best of each model and of each method in turn, then the rest."""
        ranked = self.ranking.systems
        in_turn = chain.from_iterable(zip_longest(_best_of_each(ranked, "model"), _best_of_each(ranked, "method")))
        chosen = list(dict.fromkeys([*filter(None, in_turn), *ranked]))[:MAX_FEATURED]
        return [system for system in ranked if system in chosen]


def _best_of_each(ranked: Sequence[System], part: str) -> Iterable[System]:
    best: dict[str, System] = {}
    for system in ranked:
        best.setdefault(getattr(system, part), system)
    return best.values()


def split_by(trials: Trials, *axes: str) -> Mapping[tuple[object, ...], Trials]:
    groups = defaultdict(list)
    for trial in trials:
        groups[tuple(getattr(trial, axis) for axis in axes)].append(trial)
    return {key: tuple(own) for key, own in groups.items()}


def _in_grid_order(cells: Iterable[Scored], axis: str) -> list[str]:
    """As the configs list them; what no config names comes last."""
    present = dict.fromkeys(getattr(own.cell, axis) for own in cells)
    configs = {id(own.config): own.config for own in cells}.values()
    listed = (name for own in configs for name in getattr(own if axis == "dataset" else own.grid, f"{axis}s"))
    return [name for name in dict.fromkeys([*listed, *present]) if name in present]


class _EpisodeSet(NamedTuple):
    difficulty: Settings
    identities: dict[Trial, str]


def _join(sets: list[_EpisodeSet], own: Scored) -> int:
    """Returns the number of the set that has the cell's episodes, or else of one that can take them."""
    trial, identity = Trial.of(own.cell), own.summary["episodes_id"]
    fitting = [at for at, known in enumerate(sets) if known.identities.get(trial) == identity] or [
        at for at, known in enumerate(sets) if known.difficulty == own.difficulty and trial not in known.identities
    ]
    if not fitting:
        fitting = [len(sets)]
        sets.append(_EpisodeSet(own.difficulty, {}))
    sets[fitting[0]].identities[trial] = identity
    return fitting[0] + 1


def make_boards(cells: Sequence[Scored]) -> list[Board]:
    """Where runs met one trial with different episodes, or drew theirs by other rules, each set gets a board.

    An outside system whose protocol no grid has joins every board with its episodes.
    """
    sets: dict[str, list[_EpisodeSet]] = defaultdict(list)
    hosts: dict[tuple[Trial, str], set[tuple[str, int]]] = defaultdict(set)
    members: dict[tuple[str, int], list[Scored]] = defaultdict(list)
    protocols = {own.cell.protocol for own in cells if own.task}
    for own in sorted(cells, key=lambda own: own.cell.protocol not in protocols):
        cell, places = own.cell, hosts[Trial.of(own.cell), own.summary["episodes_id"]]
        if cell.protocol in protocols or not places:
            places.add(place := (cell.protocol, _join(sets[cell.protocol], own)))
            places = {place}
        for place in places:
            members[place].append(own)
    order = _in_grid_order(cells, "protocol")
    return [
        Board(protocol, number if (protocol, 2) in members else 0, members[protocol, number])
        for protocol, number in sorted(members, key=lambda place: (order.index(place[0]), place[1]))
    ]

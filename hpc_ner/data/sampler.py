"""Word-level episodes. Episode i depends on the pool, the settings and i, and its supports are nested by shots."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hpc_ner.config import Episodes
from hpc_ner.data.ragged import Ints
from hpc_ner.data.tags import Sentence
from hpc_ner.errors import InputError
from hpc_ner.storage import keyed_seed

MAX_REDRAWS = 200
MAX_REJECTIONS = 200
"""Sentences that may be passed over in the search for one that keeps an episode's bounds."""


@dataclass(frozen=True, kw_only=True)
class Draw:
    types: list[int]
    query: list[Sentence]
    shots: list[list[Sentence]]
    """What each further shot adds to the support."""
    support_shortfall: list[int]
    """For K = 1, 2, ...: the sentences (or mentions) that rare types lack."""
    query_shortfall: int


def below(rng: random.Random, limit: int) -> int:
    """Python promises the same stream across versions for `random()` alone."""
    return int(rng.random() * limit)


def shuffled(items: Sequence[int] | Ints, rng: random.Random) -> Iterator[int]:
    """A Fisher-Yates shuffle that costs only as much as is taken from it."""
    moved: dict[int, int] = {}
    for position in range(len(items)):
        chosen = position + below(rng, len(items) - position)
        yield int(items[moved.get(chosen, chosen)])
        moved[chosen] = moved.get(position, position)


def query_size(settings: Episodes, ways: int) -> int:
    return max(32, 3 * ways) if settings.query == "auto" else settings.query


class Sampler:
    def __init__(self, sentences: list[Sentence], settings: Episodes, label: str, *, exact_ways: bool = True) -> None:
        self.sentences, self.settings, self.label = sentences, settings, label
        mentions = [sentence.mentions for sentence in sentences]
        self.types = sorted({name for names in mentions for name in names})
        if not self.types:
            raise InputError(f"{label} has no entities, so no episode can be drawn.")
        self.ways = len(self.types) if settings.ways == "all" else settings.ways
        if self.ways > len(self.types) and exact_ways:
            raise InputError(f"episodes.ways is {self.ways}, but {label} has {len(self.types)} types. Lower it.")
        self.ways = min(self.ways, len(self.types))
        self.query_size = query_size(settings, self.ways)
        number = {name: at for at, name in enumerate(self.types)}
        self._mentions = [[number[name] for name in names] for names in mentions]
        self._holds = np.zeros((len(self.types), len(sentences)), dtype=bool)
        for at, types in enumerate(self._mentions):
            self._holds[types, at] = True
        self._type_counts = self._holds.sum(axis=0)
        self._holders = [np.flatnonzero(row) for row in self._holds]
        self._entity_free = np.flatnonzero(self._type_counts == 0)

    def draw(self, index: int, shots: int) -> Draw:
        rng = random.Random(keyed_seed(self.settings.seed, "episode", index))
        holders, query = self._draw_query(rng)
        support = _Support(holders, self._mentions, set(query), rng)
        add_shot = support.add_sentences if self.settings.support_sampler == "sentences" else support.add_mentions
        added, shortfall = zip(*(add_shot(shot) for shot in range(1, shots + 1)), strict=True)
        return Draw(
            types=sorted(holders),
            query=[self.sentences[at] for at in query],
            shots=[[self.sentences[at] for at in shot] for shot in added],
            support_shortfall=list(shortfall),
            query_shortfall=self.query_size - len(query),
        )

    def _draw_query(self, rng: random.Random) -> tuple[dict[int, Ints], list[int]]:
        """The episode's types, rarest first, each with its sentences; and the query."""
        for _ in range(MAX_REDRAWS):
            holders = self._draw_types(rng)
            if self.ways < len(self.types) and min(map(len, holders.values())) < 2:
                continue
            stratified = self.settings.query_sampler == "stratified"
            query = (self._stratified_query if stratified else self._random_query)(holders, rng)
            if any(self._mentions[at] for at in query):
                return holders, query
        raise InputError(
            f"{self.label} has too few sentences ({len(self.sentences):,}) for a {self.ways}-way episode: each type "
            "needs one for the support and one for the query, free of other types. Add sentences"
            + (", or raise episodes.ways." if self.ways < len(self.types) else ".")
        )

    def _draw_types(self, rng: random.Random) -> dict[int, Ints]:
        if self.ways == len(self.types):
            holders = dict(enumerate(self._holders))
        else:
            order = shuffled(range(len(self.types)), rng)
            chosen = [next(order) for _ in range(self.ways)]
            allowed = self._holds[chosen].sum(axis=0, dtype=np.int16) == self._type_counts
            holders = {kind: self._holders[kind][allowed[self._holders[kind]]] for kind in chosen}
        return dict(sorted(holders.items(), key=lambda item: (len(item[1]), item[0])))

    def _stratified_query(self, holders: dict[int, Ints], rng: random.Random) -> list[int]:
        room = {kind: len(sentences) // 2 for kind, sentences in holders.items()}
        streams = {kind: shuffled(sentences, rng) for kind, sentences in holders.items()}
        query: dict[int, None] = {}

        def fits(at: int) -> bool:
            return at not in query and all(room[kind] for kind in self._mentions[at])

        while streams:
            for kind, stream in list(streams.items()):
                found = next(filter(fits, stream), None) if room[kind] else None
                if found is None:
                    del streams[kind]
                    continue
                query[found] = None
                if len(query) == self.query_size:
                    return list(query)
                for held in set(self._mentions[found]):
                    room[held] -= 1
        return list(query)

    def _random_query(self, holders: dict[int, Ints], rng: random.Random) -> list[int]:
        allowed = np.zeros(len(self.sentences), dtype=bool)
        for sentences in (self._entity_free, *holders.values()):
            allowed[sentences] = True
        pool = np.flatnonzero(allowed)
        order = shuffled(pool, rng)
        return [next(order) for _ in range(min(self.query_size, len(pool) // 2))]


class _Support:
    """A support set that grows by one shot at a time."""

    def __init__(self, holders: dict[int, Ints], mentions: list[list[int]], taken: set[int], rng: random.Random):
        self._mentions, self._taken = mentions, taken
        self._streams = {
            kind: (at for at in shuffled(sentences, rng) if at not in taken) for kind, sentences in holders.items()
        }
        self._passed_over: dict[int, list[int]] = {kind: [] for kind in holders}
        self._counts = Counter[int]()

    def add_sentences(self, shot: int) -> tuple[list[int], int]:
        """One more sentence for each type."""
        added = []
        for kind, stream in self._streams.items():
            if (found := next(stream, None)) is not None:
                self._taken.add(found)
                self._counts[kind] += 1
                added.append(found)
        return added, self._shortfall(shot)

    def add_mentions(self, shot: int) -> tuple[list[int], int]:
        """Few-NERD's greedy rule: until each type has `shot` mentions, and never more than twice that."""
        added = []
        for kind in self._streams:
            if self._counts[kind] < shot and (found := self._next_within(kind, 2 * shot)) is not None:
                self._taken.add(found)
                self._counts.update(self._mentions[found])
                added.append(found)
        return added, self._shortfall(shot)

    def _next_within(self, kind: int, bound: int) -> int | None:
        def fits(at: int) -> bool:
            grown = Counter(self._mentions[at]).items()
            return at not in self._taken and all(self._counts[held] + more <= bound for held, more in grown)

        # The bound has risen since these were passed over.
        if (found := next(filter(fits, self._passed_over[kind]), None)) is not None:
            return found
        for _, at in zip(range(MAX_REJECTIONS), self._streams[kind], strict=False):
            if fits(at):
                return at
            self._passed_over[kind].append(at)
        return None

    def _shortfall(self, shot: int) -> int:
        return sum(max(0, shot - self._counts[kind]) for kind in self._streams)

"""A table as plain values, which the terminal, the page, Markdown, LaTeX and CSV each set in their own way."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from hpc_ner.report.estimates import Estimate, Pair


@dataclass(frozen=True)
class Entry:
    text: str
    bare_margin: str = ""
    is_leader: bool = False
    is_hole: bool = False
    numbers: Mapping[str, float | str | None] = field(default_factory=dict)
    """What the CSV gives of it, by the statistic's name."""
    mark: str = ""
    """Points to a note in the caption."""

    @property
    def margin(self) -> str:
        return self.bare_margin + self.mark

    @property
    def mean(self) -> float | None:
        return mean if isinstance(mean := self.numbers.get("mean"), float) else None


NOT_PLANNED = Entry("\N{EN DASH}")


def entry_of(estimate: Estimate, *, is_leader: bool = False) -> Entry:
    numbers = {"mean": estimate.mean, "std": estimate.episode_std, "seed_std": estimate.seed_std}
    numbers |= {"ci_low": estimate.low, "ci_high": estimate.high}
    if estimate.margin is not None:
        numbers |= {"episodes": estimate.episodes, "seeds": estimate.seeds if estimate.seeds > 1 else None}
    margin = "" if estimate.margin is None else f"±{estimate.margin:.3f}"
    return Entry(f"{estimate.mean:.3f}", margin, is_leader, numbers=numbers | {"bold": 1 if is_leader else None})


def gap_entry(pair: Pair, sign: str = "") -> Entry:
    numbers = {"mean": pair.difference} | dict(zip(("ci_low", "ci_high"), pair.interval, strict=True))
    return Entry(f"{sign}{pair.difference:.3f}", "" if pair.margin is None else f"±{pair.margin:.3f}", numbers=numbers)


@dataclass(frozen=True)
class Line:
    keys: Sequence[str]
    entries: Sequence[Entry] = ()


@dataclass(frozen=True, kw_only=True)
class Table:
    title: str
    caption: str = ""
    keys: Sequence[str]
    """The headings of the columns that name a line."""
    columns: Sequence[str] = ()
    above: Sequence[str] = ()
    """If given, an upper heading for each column."""
    lines: Sequence[Line]

    def first(self, count: int) -> "Table":
        if len(self.lines) <= count:
            return self
        caption = f"{self.caption} Only the first {count} of {len(self.lines):,} rows are shown here.".strip()
        return replace(self, lines=self.lines[:count], caption=caption)

    def parts(self, rows: int, columns: int) -> Iterator["Table"]:
        """Pieces that fit a printed page."""
        for left in range(0, len(self.columns), columns):
            across = slice(left, left + columns)
            for top in range(0, len(self.lines), rows):
                lines = [Line(line.keys, line.entries[across]) for line in self.lines[top : top + rows]]
                yield replace(self, columns=self.columns[across], above=self.above[across], lines=lines)

    @property
    def spans(self) -> list[tuple[str, int]]:
        return [(heading, len(list(run))) for heading, run in groupby(self.above)]

    @property
    def is_grouped(self) -> bool:
        """Whether a key is written once for the lines that share it."""
        return self.keys[0] == "Dataset"

    def outline(self) -> Iterator[tuple[int, Line]]:
        """Each line, and how many of its first keys it shares with the line before."""
        before: Sequence[str] = ()
        for line in self.lines:
            changed = (at for at, (one, other) in enumerate(zip(before, line.keys, strict=False)) if one != other)
            yield next(changed, 0), line
            before = line.keys

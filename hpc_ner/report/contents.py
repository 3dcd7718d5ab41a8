"""All that a report says, before it is set in any format."""

import re
from collections.abc import Sequence
from functools import cached_property

from hpc_ner.report import findings
from hpc_ner.report.boards import Board, make_boards
from hpc_ner.report.breakdowns import heat_table, overview_table, showings, types_table
from hpc_ner.report.collect import Scored
from hpc_ner.report.comparisons import head_to_head
from hpc_ner.report.methods_text import methods_paragraphs
from hpc_ner.report.provenance import Software, provenance_tables, read_software
from hpc_ner.report.score_tables import score_tables
from hpc_ner.report.selecting import Selection
from hpc_ner.report.table import Table
from hpc_ner.report.wording import listed

TABLE_NAMES = ("ranking", "head-to-head", "f1", "pooled-f1", "aligned-f1", "accuracy", "spread", "types")
FIGURE_NAMES = ("shots", "languages", "types", "errors", "learning", "cost")
MARK = "Written by hpc-ner merge, which replaces it."
"""In every document and figure, to tell it from a user's file of the same name."""


class Chapter:
    """The part about one board."""

    def __init__(self, board: Board, slug: str) -> None:
        self.board, self.slug, self.answer = board, slug, findings.answer(board)
        tables: dict[str, Table | None] = {**score_tables(board), "head-to-head": head_to_head(board)}
        tables["types"] = types_table(board) if board.featured else None
        self.tables = {name: table for name in TABLE_NAMES if (table := tables.get(name))}
        self.overview, self.heat, self.showings = overview_table(board), heat_table(board), showings(board)
        self.figures: dict[str, tuple[str, str]] = {}
        """By name, the title and the page's SVG of those that were drawn."""


class Contents:
    def __init__(self, cells: Sequence[Scored], selection: Selection | None = None) -> None:
        self.cells, boards = cells, make_boards(cells)
        self.title = listed(own.run.root.name for own in cells)
        self.chapters = list(map(Chapter, boards, _slugs(boards)))
        self.holes, self.caveats = findings.holes_table(cells), findings.caveats(cells, boards, selection or {})
        self.commands = findings.completing_commands(cells, with_paths=False)
        self.episodes = sum(own.summary["episodes"] for own in cells)

    @cached_property
    def _software(self) -> Software:
        return read_software(self.cells)

    @cached_property
    def methods(self) -> list[str]:
        return methods_paragraphs(self.cells, [chapter.board for chapter in self.chapters], self._software)

    @cached_property
    def provenance(self) -> list[Table]:
        return provenance_tables(self.cells, self._software)

    def tables(self, name: str) -> dict[Chapter, Table]:
        return {chapter: chapter.tables[name] for chapter in self.chapters if name in chapter.tables}


def _slugs(boards: Sequence[Board]) -> list[str]:
    """Names that suit a folder, a link and a LaTeX label."""
    slugs: dict[str, None] = {}
    for board in boards:
        slug = re.sub("[^a-z0-9]+", "-", board.protocol.lower())[:40].strip("-") or "protocol"
        slug += f"-set-{board.episode_set}" * bool(board.episode_set)
        while slug in slugs:
            slug += f"-{len(slugs) + 1}"
        slugs[slug] = None
    return list(slugs)

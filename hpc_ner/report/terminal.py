"""The report in the terminal. The answer comes last, where it stays in view."""

from hpc_ner import console
from hpc_ner.report.contents import Contents
from hpc_ner.report.escaping import printable
from hpc_ner.report.findings import completing_commands
from hpc_ner.report.table import Entry, Table

MAX_ROWS = 60
MAX_CHAPTERS = 8
_GAP = 3


def show(contents: Contents, *, all_tables: bool) -> None:
    chapters = contents.chapters[:MAX_CHAPTERS]
    for name in ("accuracy", "pooled-f1", "f1", "ranking") if all_tables else ("pooled-f1", "f1"):
        captions = []
        for chapter in chapters:
            if name in chapter.tables and (name != "ranking" or len(chapter.board.ranking.systems) > 1):
                captions.append((chapter.board.title, _show_table(chapter.tables[name].first(MAX_ROWS))))
        are_alike = len({caption for _, caption in captions}) == 1
        for title, caption in captions[:1] if are_alike else captions:
            console.say(printable(caption if are_alike else f"Under {title}: {caption}"))
    console.say("")
    for caveat in contents.caveats:
        console.say(printable(caveat))
    for chapter in chapters:
        console.say(
            printable(f"Under {chapter.board.title}: {chapter.answer.headline}. {chapter.answer.advice}".strip())
        )
    if hidden := len(contents.chapters) - len(chapters):
        console.say(f"The files have {hidden:,} more protocols or episode sets.")
    if contents.holes:
        console.say(f"{contents.holes.title}. {contents.holes.caption} To complete them:")
        for _, command in completing_commands(contents.cells, with_paths=True):
            console.say(f"  {command}")


def _show_table(table: Table) -> str:
    """Returns the caption, which tables may share."""
    # A column that says the same in every row moves to the title, to leave room for the scores.
    varying = [at for at in range(len(table.keys)) if len({line.keys[at] for line in table.lines}) > 1]
    varying = varying or [len(table.keys) - 1]
    constant = [key for at, key in enumerate(table.lines[0].keys) if at not in varying]
    console.say("\n" + printable(", ".join([table.title, *constant])))
    headings = [*(table.keys[at] for at in varying), *map(printable, table.columns)]
    for margins in (True, False):
        rows = [
            [*(printable(line.keys[at]) for at in varying), *(_text(own, margins) for own in line.entries)]
            for line in table.lines
        ]
        width = sum(_GAP + max(map(len, column)) for column in zip(headings, *rows, strict=True)) - _GAP
        if width <= console.out.width or not console.out.is_terminal:
            break
    console.show_table(headings, rows)
    narrow = "" if margins else " This window is too narrow for the intervals."
    return table.caption.replace("Bold:", "*:") + narrow


def _text(entry: Entry, margins: bool) -> str:
    return f"{entry.text}{'*' * entry.is_leader} {entry.margin * (margins or entry.is_hole)}".strip()

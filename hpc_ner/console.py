"""Output for people. Names come from users, so nothing is ever read as markup."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Table
from rich.text import Text

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)
_GAP = "   "


def say(message: str) -> None:
    out.print(message, soft_wrap=True)


def complain(message: str) -> None:
    err.print(message, soft_wrap=True)


@contextmanager
def working(message: str) -> Iterator[None]:
    """A spinner on a terminal, a plain line in a log."""
    if out.is_terminal:
        with out.status(Text(message)):
            yield
    else:
        say(message)
        yield


def show_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(map(str, row)) for row in (columns, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    whole = sum(widths) + len(_GAP) * (len(widths) - 1)
    if out.is_terminal and whole > out.width:
        # Only to fold what does not fit: Rich takes a millisecond a row.
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for column in columns:
            table.add_column(Text(column), overflow="fold")
        for line in lines[1:]:
            table.add_row(*map(Text, line))
        out.print(table)
        return
    head, *body = (_GAP.join(map(set_cell_size, line, widths)).rstrip() for line in lines)
    say("\n".join([head, "─" * whole, *body]))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(number_of_bytes: float) -> str:
    return f"{number_of_bytes / 1e9:,.1f} GB" if number_of_bytes >= 1e9 else f"{number_of_bytes / 1e6:,.1f} MB"

"""Output for people. Names come from users, so nothing is ever read as markup."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)
_LOG_WIDTH = 1000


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
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(Text(column), overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(value)) for value in row))
    (out if out.is_terminal else Console(width=_LOG_WIDTH)).print(table)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(number_of_bytes: float) -> str:
    return f"{number_of_bytes / 1e9:,.1f} GB" if number_of_bytes >= 1e9 else f"{number_of_bytes / 1e6:,.1f} MB"

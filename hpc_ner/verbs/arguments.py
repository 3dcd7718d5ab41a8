"""Arguments that several verbs take."""

from pathlib import Path
from typing import Annotated

import typer

Settings = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[CONFIG ...] [key=value ...]", help="Files or built-in names; later ones win. Default: demo."
    ),
]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]


def split_labels(labels: str | None) -> tuple[str, ...] | None:
    """`--labels`, typed plainly or pasted as a list from Python or YAML."""
    return tuple(name.strip(" '\"") for name in labels.strip("[] ").split(",")) if labels else None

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

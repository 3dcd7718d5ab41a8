"""The command line: all verbs, and how a failure becomes a message and an exit status."""

import atexit
import errno
import gc
import io
import os
import sys
from typing import Annotated

import typer

from hpc_ner import __version__, console
from hpc_ner.errors import InputError, WorkError, explain
from hpc_ner.verbs import exchanging, inspecting, reporting, running, tagging, watching

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for verbs in (running, watching, reporting, exchanging, inspecting, tagging):
    app.add_typer(verbs.app)

_BAD_PATH = (errno.ENOENT, errno.EACCES, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EROFS, errno.ENAMETOOLONG)


def _show_version(wanted: bool) -> None:
    if wanted:
        console.say(f"hpc_ner {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Benchmark few-shot multilingual named entity recognition, on Slurm or on this machine."""


def _skip_final_collection() -> None:
    """It takes 0.2 s to free what the exit frees anyway. Triton needs it, or reports its objects as leaked."""
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an ASCII locale has no ± for the tables
    atexit.register(_skip_final_collection)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # or the Hub client calls home even to read its cache
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not console.out.is_terminal:
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        app(prog_name="hpc-ner")
    except (InputError, WorkError, OSError) as error:
        console.complain(explain(error))
        is_bad_path = isinstance(error, OSError) and error.errno in _BAD_PATH
        sys.exit(2 if isinstance(error, InputError) or is_bad_path else 1)

"""The verb that tags new text."""

import os
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from hpc_ner.errors import InputError
from hpc_ner.verbs.arguments import split_labels

app = typer.Typer()


@app.command()
def tag(
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="Raw text or a token file; - is standard input.")
    ] = Path("-"),
    *,
    support: Annotated[Path, typer.Option(metavar="FILE", help="A few labelled sentences, in any corpus format.")],
    model: Annotated[str | None, typer.Option(metavar="M", help="An alias, Hub id or folder. Default: xlm-r.")] = None,
    method: Annotated[str, typer.Option(metavar="NAME", help="As in grid.methods.")] = "ridge",
    run: Annotated[
        Path | None, typer.Option("--run", metavar="RUN", help="Use this run's weights and settings.")
    ] = None,
    task: Annotated[int | None, typer.Option(metavar="INDEX", help="Which of the run's trainings.")] = None,
    kind: Annotated[
        Literal["lines", "paragraphs", "documents", "tokens"] | None,
        typer.Option("--input", help="What INPUT holds. Default: by its name and opening."),
    ] = None,
    form: Annotated[
        Literal["conll", "jsonl"] | None, typer.Option("--format", help="Default: jsonl for text, conll for tokens.")
    ] = None,
    labels: Annotated[str | None, typer.Option(metavar="O,B-PER,...", help="The support's numbered tags.")] = None,
    word_column: Annotated[str | None, typer.Option(metavar="COLUMN", help="Of the support and a token file.")] = None,
    input_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A token file's words, if elsewhere.")
    ] = None,
    tag_column: Annotated[str | None, typer.Option(metavar="COLUMN", help="Of the support.")] = None,
    sentence_column: Annotated[str | None, typer.Option(metavar="COLUMN", help="Of both, too.")] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="Of both files. Output is UTF-8.")] = "utf-8",
    support_encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Of the support alone.")] = None,
    input_encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Of INPUT alone.")] = None,
    device: Literal["auto", "cuda", "cpu"] = "auto",
    precision: Literal["fp32", "bf16"] = "fp32",
) -> None:
    """Find entities like those in a few labelled sentences, and write them to standard output.

    Example: hpc-ner tag --support examples.conll news.txt
    """
    from hpc_ner.data.readers import Reading
    from hpc_ner.tagger.api import Tagger
    from hpc_ner.tagger.streaming import tag_input

    reading = Reading(word_column=word_column, sentence_column=sentence_column, encoding=input_encoding or encoding)
    labelled = replace(
        reading, labels=split_labels(labels), tag_column=tag_column, encoding=support_encoding or encoding
    )
    load = partial(
        Tagger, support, model, method=method, run=run, task=task, reading=labelled, device=device, precision=precision
    )
    try:
        tag_input(load, source, kind, form, replace(reading, word_column=input_column or word_column))
    except InputError as error:
        # --encoding would mend one file and garble the other.
        own = "--support-encoding" if str(error).startswith((f"{support}:", f"{support},")) else "--input-encoding"
        raise InputError(str(error).replace("--encoding", own)) from error
    except BrokenPipeError:
        # The reader has all that it wants. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

"""The verb that shows how a corpus file is read."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hpc_ner import console
from hpc_ner.errors import InputError, suggest
from hpc_ner.verbs.arguments import split_labels

if TYPE_CHECKING:
    from hpc_ner.data.inspection import Inspection
    from hpc_ner.data.readers import Corpus

app = typer.Typer()
_SHOWN_WORDS = 30

Column = Annotated[str | None, typer.Option(metavar="COLUMN", help="A number from 1, or a header or field name.")]


@app.command()
def inspect(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A labelled corpus file.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    labels: Annotated[
        str | None, typer.Option(metavar="O,B-PER,...", help="The names of integer tags, in order.")
    ] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Take the labels of wikineural or multinerd.")
    ] = None,
    word_column: Column = None,
    tag_column: Column = None,
    sentence_column: Column = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="Python's name for it, as in latin-1.")] = "utf-8",
) -> None:
    """Show how a corpus file is read: columns, scheme, types, repairs, and the episodes that it can fill.

    Example: hpc-ner inspect clinic/de/test.conll --tag-column 3
    """
    from hpc_ner.data.inspection import inspect_corpus
    from hpc_ner.data.presets import PRESETS
    from hpc_ner.data.readers import Reading, read_corpus

    if preset is not None and preset not in PRESETS:
        raise InputError(f"There is no preset '{preset}'. {suggest(preset, PRESETS)}")
    names = split_labels(labels) or (PRESETS[preset].labels if preset else None)
    reading = Reading(
        labels=tuple(names) if names else None,
        word_column=word_column,
        tag_column=tag_column,
        sentence_column=sentence_column,
        encoding=encoding,
    )
    corpus = read_corpus(file, reading)
    found = inspect_corpus(corpus)
    if as_json:
        console.say(json.dumps(asdict(found), indent=1))
    else:
        _show_reading(found, corpus)
        _show_contents(found)


def _show_reading(found: "Inspection", corpus: "Corpus") -> None:
    words, tags = next((sentence for sentence in corpus.sentences if sentence.mentions), corpus.sentences[0])
    example = " ".join(
        word if tag == "O" else f"{word}/{tag}" for word, tag in zip(words[:_SHOWN_WORDS], tags, strict=False)
    )
    facts = found.layout | {
        "scheme": found.scheme,
        "size": f"{console.count(found.sentences, 'sentence')} ({console.count(found.repeats, 'repeat')}), "
        f"{console.count(found.tokens, 'token')}, at most {found.longest_sentence:,} in a sentence",
        "entities": f"{found.entities:,} of {console.count(len(found.types), 'type')}",
        "repairs": ", ".join(f"{count:,} {what}" for what, count in found.repairs.items()) or "none",
        "example": "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in example)
        + (" ..." if len(words) > _SHOWN_WORDS else ""),
    }
    for name, fact in facts.items():
        console.say(f"{name.capitalize():<11}{fact}")


def _show_contents(found: "Inspection") -> None:
    from hpc_ner.data.inspection import TRIAL_EPISODES, TRIAL_SHOTS

    if not found.episodes:
        console.say("\nWith no entities, no episode can be drawn.")
        return
    console.say("")
    rows = ((name, f"{count:,}", f"{found.sentences_by_type[name]:,}") for name, count in found.types.items())
    console.show_table(["Type", "Entities", "Distinct sentences"], rows)
    console.say(f"\nWhat each of {TRIAL_EPISODES} trial episodes could fill. With more shots, rare types fall short.")
    capacities = (
        (each.ways, f"{each.shots}{'+' * (each.shots == TRIAL_SHOTS)}", f"{each.query} of {each.full_query}")
        for each in found.episodes
    )
    console.show_table(["Ways", "Shots", "Query sentences"], capacities)

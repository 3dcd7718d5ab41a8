"""The `tag` verb's work: input to standard output, as CoNLL or JSON Lines."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, tee
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from hpc_ner.data.readers import Reading, read_words
from hpc_ner.data.tags import spans_of
from hpc_ner.errors import InputError
from hpc_ner.tagger.api import Tagger
from hpc_ner.tagger.inputs import Kind, Passage, find_kind, opened, read_passages
from hpc_ner.tagger.texts import TaggedText, words_at

Format = Literal["conll", "jsonl"]


def tag_input(load: Callable[[], Tagger], path: Path, kind: Kind | None, form: Format | None, reading: Reading) -> None:
    """`load` is called only once the input has opened."""
    name = "standard input" if str(path) == "-" else str(path)
    with opened(path) as rest:
        opening = next(rest, b"")
        kind, chunks = kind or find_kind(path, opening, reading.encoding), chain([opening], rest)
        if kind != "tokens":
            _tag_passages(load, read_passages(chunks, name, kind, reading.encoding), form or "jsonl")
        elif str(path) != "-" and path.is_file():
            _tag_tokens(load, read_words(path, reading), form or "conll")
        else:
            _tag_tokens(load, _piped_words(chunks, name, reading), form or "conll")


def _piped_words(chunks: Iterable[bytes], name: str, reading: Reading) -> Iterator[tuple[str, ...]]:
    """The readers take a file, and the pipe's opening has already been read."""
    with TemporaryDirectory() as folder:
        with (copy := Path(folder, "input")).open("wb") as file:
            file.writelines(chunks)
        try:
            yield from read_words(copy, reading)
        except InputError as error:
            raise InputError(str(error).replace(str(copy), name)) from None


def _tag_passages(load: Callable[[], Tagger], batches: Iterator[list[Passage]], form: Format) -> None:
    first = next(batches)
    tagger = load()
    for passages in chain([first], batches):
        for passage, tagged in zip(passages, tagger.tag_texts(own.text for own in passages), strict=True):
            _write(_text_output(passage, tagged, form))
        sys.stdout.buffer.flush()


def _text_output(passage: Passage, tagged: TaggedText, form: Format) -> str:
    if form == "conll":
        return "".join(map(_conll, (words_at(tagged.text, own) for own in tagged.sentences), tagged.tags))
    return _json(passage.fields | {"text": tagged.text, "entities": [own._asdict() for own in tagged.entities]})


def _tag_tokens(load: Callable[[], Tagger], sentences: Iterator[tuple[str, ...]], form: Format) -> None:
    first = next(sentences, ())
    tagger = load()
    written, asked = tee(filter(None, chain([first], sentences)))
    for tags, words in zip(tagger.tag_words(asked), written, strict=True):
        if form == "conll":
            _write(_conll(words, tags))
        else:
            entities = [
                {"text": " ".join(words[start:end]), "type": kind, "token_start": start, "token_end": end}
                for start, end, kind in spans_of(tags)
            ]
            _write(_json({"tokens": words, "tags": tags, "entities": entities}))
        sys.stdout.buffer.flush()


def _conll(words: Sequence[str], tags: Sequence[str]) -> str:
    plain = (re.sub(r"[\t\r\n]", " ", word) for word in words)
    return "".join(f"{word}\t{tag}\n" for word, tag in zip(plain, tags, strict=True)) + "\n"


def _json(record: dict[str, object]) -> str:
    """Some readers take these three for line ends."""
    text = json.dumps(record, ensure_ascii=False)
    return re.sub("[\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"


def _write(text: str) -> None:
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))

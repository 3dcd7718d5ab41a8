"""`from hpc_ner import Tagger`."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Literal

from hpc_ner.config import BUILT_IN_METHODS, Methods
from hpc_ner.data.readers import Reading
from hpc_ner.errors import InputError, suggest
from hpc_ner.methods.custom_source import read_custom
from hpc_ner.run import Run
from hpc_ner.tagger.choosing import DEFAULT_MODEL, choose_model, choose_task
from hpc_ner.tagger.support import Support, read_support
from hpc_ner.tagger.texts import Entity, TaggedText, split_sentences, words_at

BATCH_CHARACTERS = 50_000
"""Characters bound both the words and the pieces of a batch, and so its memory."""


class Tagger:
    """Finds entities like those in a few labelled sentences.

    `support` is a labelled file, or pairs of (words, tags) or of (text, [(start, end, type), ...]). With `run`, the
    weights and the methods' settings are that run's; `model` or `task` then chooses among its trainings.
    """

    def __init__(
        self,
        support: Support,
        model: str | os.PathLike[str] | None = None,
        *,
        method: str = "ridge",
        run: str | os.PathLike[str] | None = None,
        task: int | None = None,
        settings: Methods | None = None,
        reading: Reading | None = None,
        device: Literal["auto", "cuda", "cpu"] = "auto",
        precision: Literal["fp32", "bf16"] = "fp32",
    ) -> None:
        sentences, name = read_support(support, reading or Reading()), None if model is None else os.fspath(model)
        trained = None
        if run is not None:
            plan = (folder := Run.open(Path(run))).read_plan()
            trained, settings = (folder, choose_task(folder, plan, task, name)), settings or plan.config.methods
        elif task is not None:
            raise InputError("--task chooses among a run's weights. Add --run RUN.")
        settings = settings or Methods()
        for key, value, valid in (
            ("method", method, (*BUILT_IN_METHODS, *settings.custom)),
            ("device", device, ("auto", "cuda", "cpu")),
            ("precision", precision, ("fp32", "bf16")),
        ):
            if value not in valid:
                raise InputError(f"There is no {key} '{value}'. {suggest(value, valid)}")
        if (custom := settings.custom.get(method)) and not custom.text:  # a run holds only the code that its grid used
            custom = read_custom(f"methods.custom.{method}", custom, Path.cwd(), runs_here=True)
            settings = replace(settings, custom={method: custom})
        weights = trained or choose_model(name or DEFAULT_MODEL)

        from hpc_ner.tagger.solver import Solver  # takes seconds, so bad input is told first

        self._solver = Solver(sentences, weights, method, settings, device, precision)
        self.types = self._solver.types

    def __call__(self, text: str) -> list[Entity]:
        """The entities of one text, of any length."""
        if not isinstance(text, str):
            raise InputError("A tagger is called with one text. Use tag_texts for many, or tag_words for tokens.")
        return next(self.tag_texts([text])).entities

    def tag_texts(self, texts: Iterable[str]) -> Iterator[TaggedText]:
        """Streams; much faster than a call for each text."""
        for batch in _batches([texts] if isinstance(texts, str) else texts, len):
            split = [list(split_sentences(text)) for text in batch]
            tags = self.tag_words(words_at(text, own) for text, part in zip(batch, split, strict=True) for own in part)
            for text, sentences in zip(batch, split, strict=True):
                yield TaggedText(text, sentences, list(islice(tags, len(sentences))))

    def tag_words(self, sentences: Iterable[Sequence[str]]) -> Iterator[list[str]]:
        """Streams the BIO tags of sentences that are already split into words."""
        for batch in _batches(map(_checked, sentences), lambda words: sum(map(len, words)) + len(words)):
            distinct = [words for words in dict.fromkeys(batch) if words]
            tags = dict(zip(distinct, self._solver.tag(distinct), strict=True)) if distinct else {}
            yield from (list(tags.get(words, ())) for words in batch)


def _checked(words: Sequence[str]) -> tuple[str, ...]:
    if isinstance(words, str):
        raise InputError("tag_words takes a list of sentences, each a list of words. Use tag_texts for raw text.")
    return tuple(words)


def _batches[T](items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        if (size := size + size_of(item) + 1) >= BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch

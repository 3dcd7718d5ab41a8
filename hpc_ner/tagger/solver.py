"""A loaded model and method, which tag sentences as the query of one episode."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

import torch

from hpc_ner.config import Methods
from hpc_ner.data.staging import Staged
from hpc_ner.data.tags import Sentence, bio_names
from hpc_ner.data.tokenizing import Speller
from hpc_ner.engine.hardware import Hardware
from hpc_ner.engine.loading import load_tested, quieten_libraries
from hpc_ner.errors import InputError
from hpc_ner.methods.base import Problem, Words
from hpc_ner.methods.registry import build_method
from hpc_ner.models.registry import load_encoder
from hpc_ner.run import Run, Task
from hpc_ner.storage import keyed_seed


class Solver:
    def __init__(
        self,
        support: list[Sentence],
        weights: tuple[Path, Staged] | tuple[Run, Task],
        method: str,
        settings: Methods,
        device: str,
        precision: str,
    ) -> None:
        quieten_libraries()
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError(f"torch {torch.__version__} finds no usable GPU. Use the device cpu.")
        hardware = Hardware(torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"), precision)
        match weights:
            case Run() as run, Task() as task:
                self._speller = Speller(run.model(task.model.id), task.model.source)
                self._encoder, taught = load_tested(run, task, hardware)
            case Path() as folder, Staged() as staged:
                self._speller, taught = Speller(folder, staged.source), None
                self._encoder = load_encoder(folder, self._speller.describe(staged))
                self._encoder.place(hardware.device, hardware.dtype, learning=False)
        self._encoder.fills_batches = False  # a short input would pay for it
        self._method = build_method(method, settings, self._encoder, taught)

        self.types = sorted({name for sentence in support for name in sentence.mentions})
        self._tag_names = bio_names(self.types)
        numbers = {name: number for number, name in enumerate(self._tag_names)}
        self._tags = torch.tensor([numbers[tag] for own in support for tag in own.tags], device=hardware.device)
        self._support = self._encode([sentence.words for sentence in support])

    @torch.no_grad()
    def tag(self, sentences: Sequence[tuple[str, ...]]) -> list[list[str]]:
        """None of `sentences` is empty. The method is fitted anew, so many at once are cheaper."""
        query = self._encode(sentences)
        seed = keyed_seed(0, "tagger")
        problem = Problem(types=self.types, support=self._support, support_tags=self._tags, query=query, seed=seed)
        tags = self._method.predict([problem]).tags.split(query.sentence_lengths.tolist())
        return [[self._tag_names[tag] for tag in own.tolist()] for own in tags]

    @torch.no_grad()
    def _encode(self, sentences: Sequence[tuple[str, ...]]) -> Words:
        sentences = [
            tuple(unicodedata.normalize("NFC", word) for word in words) for words in sentences
        ]  # as corpora are
        spelt = self._speller.spell_sentences(sentences)
        view = self._method.view
        return Words(spelt, list(sentences), self._encoder(spelt, [view])[view] if view else torch.empty(0))

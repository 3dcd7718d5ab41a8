"""Words to pieces, each distinct word once."""

import multiprocessing
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from hpc_ner.data.architectures import family_of, position_limit
from hpc_ner.data.ragged import flatten
from hpc_ner.data.staging import Staged
from hpc_ner.data.store import EpisodeFile, Spelt, write_pieces
from hpc_ner.errors import InputError, first_line
from hpc_ner.identity import TOKENIZING_VERSION
from hpc_ner.run import Model, Run
from hpc_ner.storage import digest, read_json, write_json

MAX_INPUT_PIECES = {"subword": 512, "seq2seq": 512, "character": 1024}
KEPT_SPELLINGS = 200_000
_ORDINARY_SENTENCE = "In 1843 , the mathematician Ada King went to Zürich with a friend and saw the old town ."


def tokenizing_process() -> ProcessPoolExecutor:
    """transformers imports torch wherever it finds it, which is more than a login node may be asked for."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=_hide_torch)


def _hide_torch() -> None:
    sys.modules["torch"] = None  # type: ignore[assignment]
    os.environ["TRANSFORMERS_VERBOSITY"] = "error"


def find_tokenized(run: Run, staged: Staged, episode_files: Sequence[str]) -> Model | None:
    """The model's description, if nothing is left to tokenize."""
    if not (path := _description_path(run, staged)).exists():
        return None
    model = read_json(path, Model)
    return model if all(run.pieces(name, model.tokenizer).exists() for name in episode_files) else None


def tokenize(run: Run, staged: Staged, episode_files: Sequence[str]) -> Model:
    speller = Speller(run.model(staged.id), staged.source)
    model = speller.describe(staged)
    for name in episode_files:
        if not (path := run.pieces(name, model.tokenizer)).exists():
            with EpisodeFile(run.episodes(name)) as episodes:
                words = episodes.vocabulary
                write_pieces(path, episodes, speller.spell(words), speller.spell(words, sentence_initial=True))
    write_json(_description_path(run, staged), model)
    return model


def _description_path(run: Run, staged: Staged) -> Path:
    return run.model(staged.id) / f"hpc_ner-description-{TOKENIZING_VERSION}.json"


class Speller:
    """Gives each word the pieces that it has in running text: at least one, and never a special token."""

    def __init__(self, folder: Path, source: str) -> None:
        from transformers import AutoConfig, AutoTokenizer

        try:
            self.config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            self.family = family_of(self.config, source)
            self.tokenizer = AutoTokenizer.from_pretrained(
                folder, add_prefix_space=True, split_special_tokens=True, trust_remote_code=False
            )
            self._encode([_ORDINARY_SENTENCE])
        except InputError:
            raise
        except Exception as error:  # each tokenizer class fails in its own way
            raise InputError(f"grid.models: transformers cannot load {source}: {first_line(error)}") from error
        special = set(self.tokenizer.all_special_ids)
        # Special tokens may lie beyond the embedding, as T5's sentinels can: no word ever becomes one.
        last_ordinary = next((piece for piece in reversed(range(len(self.tokenizer))) if piece not in special), 0)
        if self.family == "character":
            self._unknown: int = ord("\N{REPLACEMENT CHARACTER}")
        elif len(self.tokenizer) <= len(special) + 1 or last_ordinary >= self.config.vocab_size:
            raise InputError(f"grid.models: {source} lacks its own tokenizer. Save the tokenizer beside the weights.")
        else:
            self._unknown = self.tokenizer.unk_token_id or 0
        self._reserved = special - {self._unknown}
        self._spellings: dict[str, list[int]] = {}
        self._word_prefix, self._separator = self._find_spacing(source)

    def _find_spacing(self, source: str) -> tuple[str, list[int]]:
        """The text to put before each later word, and the pieces to put between words, for a sentence's own pieces.

        Some tokenizers, such as those of ModernBERT, Llama 3 and Gemma, ignore `add_prefix_space`.
        """
        first, *later = _ORDINARY_SENTENCE.split()
        for prefix in ("", " "):
            expected, opening, twice, letter, second = self._encode(
                [_ORDINARY_SENTENCE, first, "a a", "a", prefix + "a"]
            )
            separator = twice[len(letter) : -len(second)]
            words = self._encode([prefix + word for word in later])
            if opening + [piece for word in words for piece in separator + word] == expected:
                return prefix, separator
        raise InputError(
            f"grid.models: the tokenizer of {source} gives a sentence other tokens than it gives its words one by one, "
            "so tokens cannot be assigned to words. Use a model whose tokens do not span spaces."
        )

    def spell(self, words: Sequence[str], *, sentence_initial: bool = False) -> list[list[int]]:
        if len(self._spellings) > KEPT_SPELLINGS:
            self._spellings.clear()
        texts = words if sentence_initial else [self._word_prefix + word for word in words]
        new = [text for text in dict.fromkeys(texts) if text not in self._spellings]
        for text, pieces in zip(new, self._encode(new), strict=True):
            if not self._reserved.isdisjoint(pieces):
                pieces = [plain for piece in pieces for plain in self._as_text(piece)]
            self._spellings[text] = pieces or [self._unknown]
        return [self._spellings[text] for text in texts]

    def spell_sentences(self, sentences: Sequence[Sequence[str]]) -> list[Spelt]:
        firsts = self.spell([words[0] for words in sentences], sentence_initial=True)
        later = iter(self.spell([word for words in sentences for word in words[1:]]))
        return [
            Spelt(*flatten([first, *islice(later, len(words) - 1)], np.int64))
            for first, words in zip(firsts, sentences, strict=True)
        ]

    def _encode(self, texts: list[str]) -> list[list[int]]:
        if not texts or self.family == "character":
            return [list(map(ord, text)) for text in texts]
        return list(self.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"])

    def _as_text(self, piece: int) -> list[int]:
        """SentencePiece vocabularies hold `</s>` as an ordinary piece, whatever the tokenizer is told."""
        if piece not in self._reserved:
            return [piece]
        if self.family == "character":
            return [self._unknown]
        letters = self.tokenizer.convert_tokens_to_ids(list(self.tokenizer.convert_ids_to_tokens(piece)))
        return [self._unknown if letter is None or letter in self._reserved else letter for letter in letters]

    def describe(self, staged: Staged) -> Model:
        probe = self.tokenizer("a")["input_ids"]
        (word,) = self._encode(["a"])
        start = next(at for at in range(len(probe)) if probe[at : at + len(word)] == word)
        # RoBERTa's positions start at 2, and CANINE needs room for its padding.
        spare = 32 if self.family == "character" else 2
        positions = position_limit(self.config) - spare
        longest = min(MAX_INPUT_PIECES[self.family], self.tokenizer.model_max_length, positions)
        backend: Any = getattr(self.tokenizer, "backend_tokenizer", None)
        spacing = [self._word_prefix] if self._word_prefix else []
        return Model(
            id=staged.id,
            source=staged.source,
            revision=staged.revision,
            family=self.family,
            model_type=self.config.model_type,
            tokenizer=digest(TOKENIZING_VERSION, backend.to_str() if backend else staged.id, *spacing),
            prefix=probe[:start],
            suffix=probe[start + len(word) :],
            separator=self._separator,
            window=longest - (len(probe) - len(word)),
        )

"""Words to pieces, each distinct word once."""

import multiprocessing
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, Literal

from hpc_ner.data.staging import Staged
from hpc_ner.data.store import EpisodeFile, write_pieces
from hpc_ner.errors import InputError, first_line
from hpc_ner.identity import TOKENIZING_VERSION
from hpc_ner.run import Model, Run
from hpc_ner.storage import digest, read_json, write_json

MAX_INPUT_PIECES = {"subword": 512, "seq2seq": 512, "character": 1024}
KEPT_SPELLINGS = 200_000
T5_FAMILY = ("t5", "mt5", "umt5")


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
                write_pieces(path, episodes, speller.spell(episodes.vocabulary))
    write_json(_description_path(run, staged), model)
    return model


def _description_path(run: Run, staged: Staged) -> Path:
    return run.model(staged.id) / f"hpc_ner-{TOKENIZING_VERSION}.json"


def position_limit(config: Any) -> int:
    """Models with relative positions state no limit, or -1."""
    limit: int = getattr(config, "max_position_embeddings", -1)
    return limit if limit > 0 else sys.maxsize


def _family(config: Any, source: str) -> Literal["subword", "character", "seq2seq"]:
    if config.model_type == "canine":
        return "character"
    if config.model_type in T5_FAMILY:
        return "seq2seq"
    if config.is_encoder_decoder or not hasattr(config, "vocab_size"):
        raise InputError(f"grid.models: {source} is a {config.model_type} model. Use a text encoder, or a T5.")
    return "subword"


class Speller:
    """A tokenizer under which every word has at least one piece, and no word becomes a special token."""

    def __init__(self, folder: Path, source: str) -> None:
        from transformers import AutoConfig, AutoTokenizer

        try:
            self.config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            self.tokenizer = AutoTokenizer.from_pretrained(
                folder, add_prefix_space=True, split_special_tokens=True, trust_remote_code=False
            )
        except Exception as error:  # each tokenizer class fails in its own way
            raise InputError(f"grid.models: transformers cannot load {source}: {first_line(error)}") from error
        self.family = _family(self.config, source)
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

    def spell(self, words: Sequence[str]) -> list[list[int]]:
        if len(self._spellings) > KEPT_SPELLINGS:
            self._spellings.clear()
        new = [word for word in dict.fromkeys(words) if word not in self._spellings]
        for word, pieces in zip(new, self._encode(new), strict=True):
            if not self._reserved.isdisjoint(pieces):
                pieces = [plain for piece in pieces for plain in self._as_text(piece)]
            self._spellings[word] = pieces or [self._unknown]
        return [self._spellings[word] for word in words]

    def _encode(self, words: list[str]) -> list[list[int]]:
        if not words or self.family == "character":
            return [list(map(ord, word)) for word in words]
        batch = [[word] for word in words]
        encoded = self.tokenizer(batch, is_split_into_words=True, add_special_tokens=False, verbose=False)
        return list(encoded["input_ids"])

    def _as_text(self, piece: int) -> list[int]:
        """SentencePiece vocabularies hold `</s>` as an ordinary piece, whatever the tokenizer is told."""
        if piece not in self._reserved:
            return [piece]
        if self.family == "character":
            return [self._unknown]
        letters = self.tokenizer.convert_tokens_to_ids(list(self.tokenizer.convert_ids_to_tokens(piece)))
        return [self._unknown if letter is None or letter in self._reserved else letter for letter in letters]

    def describe(self, staged: Staged) -> Model:
        probe = self.tokenizer(["a"], is_split_into_words=True)["input_ids"]
        (word,) = self._encode(["a"])
        start = next(at for at in range(len(probe)) if probe[at : at + len(word)] == word)
        twice = self.tokenizer("a a", add_special_tokens=False)["input_ids"]
        # RoBERTa's positions start at 2, and CANINE needs room for its padding.
        spare = 32 if self.family == "character" else 2
        positions = position_limit(self.config) - spare
        longest = min(MAX_INPUT_PIECES[self.family], self.tokenizer.model_max_length, positions)
        backend: Any = getattr(self.tokenizer, "backend_tokenizer", None)
        return Model(
            id=staged.id,
            source=staged.source,
            revision=staged.revision,
            family=self.family,
            tokenizer=digest(TOKENIZING_VERSION, backend.to_str() if backend else staged.id),
            prefix=probe[:start],
            suffix=probe[start + len(word) :],
            separator=twice[len(word) : -len(word)],
            window=longest - (len(probe) - len(word)),
        )

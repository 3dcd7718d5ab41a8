"""Put a model's files in the run folder, so that tasks need neither the Hub nor its cache."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from hpc_ner.config import MODEL_ALIASES
from hpc_ner.errors import InputError, NotDownloadedError, first_line, suggest
from hpc_ner.run import Run
from hpc_ner.storage import digest, file_digest, writing

_DESCRIPTION_FILES = ["*config.json", "tokenizer.json", "*tokens*.json", "vocab*", "merges.txt", "*.model", "*.codes"]
_WEIGHT_FILES = (["model*.safetensors", "model.safetensors.index.json"], ["pytorch_model*.bin*"])


@dataclass(frozen=True)
class Staged:
    id: str
    """Hashes the files, so a folder's path or a commit to a model card changes nothing."""
    source: str
    revision: str | None


def stage_model(run: Run, source: str) -> Staged:
    folder, revision = find_model(source, download=True)
    files = _model_files(folder, source)
    model_id = digest({file.name: file_digest(file) for file in files})
    for file in files:
        if not (target := run.model(model_id) / file.name).exists():
            with writing(target) as aside:
                # The Hub's cache never edits a file in place, but save_pretrained does.
                (_link_or_copy if revision else shutil.copyfile)(file.resolve(), aside)
    return Staged(model_id, source, revision)


def files_at_hand(source: str) -> Iterator[Path]:
    """A model's files, without asking the Hub."""
    yield from _model_files(find_model(source, download=False)[0], source)


def find_model(source: str, *, download: bool) -> tuple[Path, str | None]:
    """The folder that holds a model, and its revision if it is the Hub's. A folder's `source` is an absolute path."""
    is_local = Path(source).is_absolute()
    folder = Path(source) if is_local else _from_hub(source, download=download)
    if not (is_local or download or any(_matching(folder, patterns) for patterns in _WEIGHT_FILES)):
        raise NotDownloadedError(source)
    _model_files(folder, source)
    return folder, None if is_local else folder.name


def _model_files(folder: Path, source: str) -> list[Path]:
    weights = next(filter(None, (_matching(folder, patterns) for patterns in _WEIGHT_FILES)), None)
    if not weights or not (folder / "config.json").is_file():
        raise InputError(f"grid.models: {source} holds no config.json and weights. Give a save_pretrained folder.")
    return [*_matching(folder, _DESCRIPTION_FILES), *weights]


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.is_file() and any(fnmatch(path.name, p) for p in patterns))


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)


def _from_hub(hub_id: str, *, download: bool) -> Path:
    from huggingface_hub import snapshot_download

    try:
        for weights in _WEIGHT_FILES:
            patterns = _DESCRIPTION_FILES + weights
            found = snapshot_download(
                hub_id, allow_patterns=patterns, ignore_patterns="*/*", local_files_only=not download
            )
            folder = Path(found)
            if _matching(folder, weights):
                break
    except Exception as error:  # the Hub client's errors share no base class
        raise NotDownloadedError(
            f"grid.models: '{hub_id}' is not a folder, and the Hub does not give it ({first_line(error)}). "
            f"{suggest(hub_id, MODEL_ALIASES)} Or give a Hub id or a folder."
        ) from error
    return folder

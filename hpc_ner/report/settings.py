"""The settings behind a cell, as plain keys and values with no path of this machine."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import PurePath

from hpc_ner.config import Config
from hpc_ner.method_identity import method_identity
from hpc_ner.run import Cell, Task
from hpc_ner.storage import digest

Settings = dict[str, str]
_NO_EFFECT = dict.fromkeys(("name", "version", "checkpoint_every_s", "keep_weights"))


def without_folders(text: str) -> str:
    return PurePath(text).name if PurePath(text).is_absolute() else text


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, str):
        return f"#{digest(value)}" if "\n" in value else without_folders(value)
    return f"{value:g}" if isinstance(value, float) and float(f"{value:g}") == value else str(value)


def flat(values: Mapping[str, object], prefix: str = "") -> Settings:
    found: Settings = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            found |= flat(value, f"{prefix}{key}.")
        elif value is not None:
            found[f"{prefix}{key}"] = _text(value)
    return found


def system_settings(config: Config, cell: Cell, task: Task) -> Settings:
    """All that makes one model and method what they are, whatever they are tested on."""
    found = {"the model's files": task.model.id, "precision": config.precision}
    found |= flat(method_identity(config, cell.method, task.model) | _NO_EFFECT, f"methods.{cell.method}.")
    return found | (flat(asdict(task.training.settings) | _NO_EFFECT, "train.") if task.training else {})


def difficulty_settings(config: Config) -> Settings:
    """Scores under two of these measure different things, even on different test files."""
    found = flat(asdict(config.episodes) | dict.fromkeys(("test", "val", "seed")), "episodes.")
    augment = asdict(config.augment) | {"thesaurus": None}
    return found | flat(augment if config.augment.enabled else {"enabled": False}, "augment.")


def episode_settings(config: Config, cell: Cell) -> Settings:
    found = difficulty_settings(config) | flat({"episodes.seed": config.episodes.seed})
    found |= flat(config.augment.thesaurus, "augment.thesaurus.") if config.augment.enabled else {}
    if protocol := config.protocols.get(cell.protocol):
        found |= flat(vars(protocol) | {"train": None}, f"protocols.{cell.protocol}.")
    return found


def differences(first: Settings, second: Settings) -> list[str]:
    pairs = {key: (first.get(key, "unset"), second.get(key, "unset")) for key in first | second}
    return [f"{key} ({one} against {other})" for key, (one, other) in pairs.items() if one != other]

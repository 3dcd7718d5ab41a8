"""Content hashes, and writes that are safe against a kill at any instant."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json, to_jsonable_python

from hpc_ner.errors import InputError, first_line

FORMAT_VERSION = 1
"""Stamped on the run folder and on every file in it that outlives a process."""


_adapter: Any = cache(TypeAdapter)


def digest(*parts: object) -> str:
    """A short name for plain values and dataclasses that is the same on every machine."""
    text = json.dumps(parts, sort_keys=True, default=to_jsonable_python)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def keyed_seed(*key: object) -> int:
    """A random seed that depends on the key alone, never on what was drawn before."""
    return int(digest(*key), 16) >> 1


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def flush_to_disk(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


@contextmanager
def writing(path: Path, *, first_wins: bool = False) -> Iterator[Path]:
    """Yield a path to write aside; it becomes `path` only once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        yield aside
        flush_to_disk(aside)
        if not first_wins:
            aside.replace(path)
        else:
            with suppress(FileExistsError):
                path.hardlink_to(aside)
    finally:
        aside.unlink(missing_ok=True)


def drop_unfinished(folder: Path) -> None:
    """What a kill left half written. Only for the folder's one writer."""
    for path in folder.glob(".*.tmp"):
        path.unlink(missing_ok=True)


def check_format(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this hpc_ner reads up to {FORMAT_VERSION}. Upgrade hpc_ner."
        )


def write_json(path: Path, value: object, *, first_wins: bool = False) -> None:
    """Store a dataclass or a mapping, stamped with the format version."""
    with writing(path, first_wins=first_wins) as aside:
        aside.write_bytes(to_json({"format": FORMAT_VERSION, **to_jsonable_python(value)}, indent=1))


def read_json[T](path: Path, kind: type[T]) -> T:
    try:
        stored: dict[str, Any] = json.loads(path.read_bytes())
        check_format(path, stored.pop("format"))
        value: T = _adapter(kind).validate_python(stored)
        return value
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, ValidationError) as error:
        raise InputError(f"{path} is damaged or was not written by hpc_ner ({first_line(error)}).") from error

"""One type must have one spelling in all files of a dataset, or it would count as two."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from hpc_ner.config import Config, Role
from hpc_ner.data.presets import CorpusFile, find_file
from hpc_ner.data.readers import Corpus
from hpc_ner.data.tags import type_key
from hpc_ner.errors import InputError

_known_types: dict[tuple[CorpusFile, int, int], set[str]] = {}
"""By file, size and time: every split asks about the same files."""


def related_files(config: Config, name: str, role: Role) -> tuple[CorpusFile, ...]:
    """The user's own files of a dataset that the types of a split will meet."""
    dataset = config.datasets[name]
    if not any(vars(dataset.files).values()):
        return ()
    roles: list[Role] = ["test"] if role == "test" else ["train", "val", "test"]
    taught = [] if role == "test" else [protocol.train.languages or [] for protocol in config.protocols.values()]
    found = []
    for language in sorted(set(config.languages_of(name)).union(*taught)):
        for other in roles:
            with suppress(InputError):  # a file that the grid needs is missed elsewhere
                found.append(find_file(name, dataset, language, other, download=False))
    return tuple(filter(None, found))


def check_spellings(
    dataset: str, file: CorpusFile, related: Iterable[CorpusFile], read: Callable[[CorpusFile], Corpus]
) -> None:
    for other in related:
        own = {type_key(name): name for name in _types_in(file, read)}
        for name in sorted(_types_in(other, read)):
            if (spelling := own.get(type_key(name), name)) != name:
                raise InputError(
                    f"datasets.{dataset}: {file.path} has the type '{spelling}', and {other.path} has '{name}'. "
                    f"Spell them alike, or put the spelling that you want in datasets.{dataset}.labels."
                )


def _types_in(file: CorpusFile, read: Callable[[CorpusFile], Corpus]) -> set[str]:
    status = file.path.stat()
    if (key := (file, status.st_size, status.st_mtime_ns)) not in _known_types:
        _known_types[key] = set()
        with suppress(InputError):  # as above
            _known_types[key] = {name for sentence in read(file).sentences for name in sentence.mentions}
    return _known_types[key]

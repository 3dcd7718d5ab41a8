"""Synonyms from a MyThes file (LibreOffice's format) or a plain list."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from hpc_ner.errors import InputError, first_line

SYSTEM_FOLDERS = ("~/.local/share/mythes", "/usr/share/mythes")
_HOME_REGIONS = {"en": "US"}


def find_thesaurus(language: str, given: dict[str, str]) -> Path:
    if language in given:
        if not Path(given[language]).is_file():
            raise InputError(f"augment.thesaurus.{language}: there is no file {given[language]}. Correct the path.")
        return Path(given[language])
    region = _HOME_REGIONS.get(language, language.upper())
    for folder in SYSTEM_FOLDERS:
        if (path := Path(folder, f"th_{language}_{region}_v2.dat").expanduser()).is_file():
            return path
    package = "mythes-en-us" if language == "en" else f"mythes-{language}"
    raise InputError(
        f"augment.enabled is true, but there is no thesaurus for '{language}'. To get one without root, run "
        f"`apt-get download {package} && dpkg -x {package}_*.deb x && mkdir -p ~/.local/share && "
        "cp -rL x/usr/share/mythes ~/.local/share`, or take a th_*.dat file from LibreOffice's dictionaries. "
        f"augment.thesaurus.{language} names such a file or your own word list. Or set augment.enabled=false."
    )


class Thesaurus:
    def __init__(self, path: Path) -> None:
        self._meanings: dict[str, list[str]] = defaultdict(list)
        try:
            for word, synonyms in (_read_mythes if path.suffix == ".dat" else _read_list)(path):
                self._meanings[word.strip().lower()].append(synonyms)
        except (OSError, ValueError, LookupError) as error:
            raise InputError(f"Cannot read the thesaurus {path}: {first_line(error)}") from error
        if not self._meanings:
            raise InputError(f"{path} has no synonyms. Each line needs a word and its synonyms, parted by commas.")
        self.synonyms = cache(self._synonyms)

    def _synonyms(self, word: str) -> list[str]:
        """Single words in the case of `word`. Entries with a remark, such as "(antonym)", are not synonyms."""
        found = (entry.strip() for meaning in self._meanings.get(word.lower(), ()) for entry in meaning.split("|"))
        recase = str.lower if word.islower() else str.upper if word.isupper() else str.capitalize
        plain = {recase(entry) for entry in found if entry and not re.search(r"[\s()]", entry)}
        return sorted(plain - {recase(word)})


def _read_mythes(path: Path) -> Iterator[tuple[str, str]]:
    """The first line names the encoding. Then `word|n`, and n lines of `part of speech|synonym|...`."""
    encoding, _, body = path.read_bytes().partition(b"\n")
    word = ""
    for line in body.decode(encoding.decode("utf-8-sig").strip()).splitlines():
        head, _, rest = line.partition("|")
        if rest.strip().isdecimal() and not head.startswith(("(", "-")):
            word = head
        elif rest:
            yield word, rest


def _read_list(path: Path) -> Iterator[tuple[str, str]]:
    for line in path.read_text(encoding="utf-8-sig").splitlines():
        word, *synonyms = (entry.strip(' "') for entry in re.split(r"[\t,;]", line))
        if any(synonyms):
            yield word, "|".join(synonyms)

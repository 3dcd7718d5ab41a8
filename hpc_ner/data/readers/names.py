"""What people call the columns of a table and the fields of a record."""

import unicodedata
from collections.abc import Sequence

from hpc_ner.data.readers.base import LineError, option, shown

Names = tuple[frozenset[str], ...]
"""The more telling names first."""


def _names(*tiers: str) -> Names:
    return tuple(frozenset(tier.split()) for tier in tiers)


WORDS = _names("token tokens word words form wort mot palabra parola palavra", "text tokentext char")
TAGS = _names(
    "ner ne nertag nertags netag netags nerlabel nerlabels entity entitytag entitytype namedentity bio",
    "tag tags label labels iob biotag biotags iobtag iobtags etikett étiquette etiqueta etichetta",
)
SENTENCES = _names(
    "sentenceid sentid sentenceidx sentenceindex sentenceno sentencenum sentencenumber sid",
    "sentence sent satz phrase frase",
)
DOCUMENTS = _names("doc docid document documentid file filename")
TEXTS = _names("text", "data content sentence")
SPANS = _names("spans entities ents", "label labels annotations annotation ner")


def plain(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def given(*choices: str) -> Names:
    return (frozenset(map(plain, choices)),)


def called(names: Names, header: Sequence[str]) -> list[int]:
    """The positions that have the most telling of the names."""
    cells = list(map(plain, header))
    return next(filter(None, ([at for at, cell in enumerate(cells) if cell in tier] for tier in names)), [])


def chosen(key: str, choice: str, header: Sequence[str], width: int, number: int) -> int:
    """The position that the user gave by name or by number."""
    if choice in header:
        return header.index(choice)
    if choice.isdecimal() and len(choice) < 9:
        if 1 <= int(choice) <= width:
            return int(choice) - 1
    elif found := called(given(choice), header):
        return found[0]
    names = f", or one of {listed(header)}" if header else ""
    raise LineError(
        number, f"there is no column {shown(choice)}. Set {option(key)} to a number from 1 to {width}{names}."
    )


def only(key: str, found: Sequence[int], header: Sequence[str], number: int) -> int | None:
    """The one position found, if any. Two are the user's to choose between."""
    if len(found) > 1:
        columns = " and ".join(described(at, header) for at in found[:8])
        held = key.replace("sentence_", "sentence id_").replace("_column", "s")
        raise LineError(number, f"{columns} could each hold the {held}. Set {option(key)} to the one you want.")
    return found[0] if found else None


def described(at: int, header: Sequence[str]) -> str:
    return f"column {at + 1}" + (f" ({shown(header[at])})" if at < len(header) and header[at] else "")


def listed(header: Sequence[str]) -> str:
    return ", ".join(map(shown, header[:20]))

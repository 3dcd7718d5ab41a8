"""CoNLL-U and CoNLL-U Plus, reduced to a table of words and tags."""

import re
from collections.abc import Iterable, Iterator, Sequence

from hpc_ner.data.readers import names
from hpc_ner.data.readers.base import LineError, Row, Source, option, shown
from hpc_ner.data.readers.layout import Layout
from hpc_ner.data.readers.schemes import is_tag

NO_WORD = re.compile(r"[0-9]+(-[0-9]+|\.[1-9][0-9]*)")
"""The id of a multiword token, whose words follow it, or of an empty node."""
_STANDARD = ["ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC"]
_NOTHING = ("_", "*")


def find_header(opening: Sequence[tuple[int, str]], sample: Sequence[Row]) -> list[str] | None:
    """The names of the columns, if this is CoNLL-U."""
    for _, line in opening[:20]:
        if declared := re.match(r"\s*#\s*global\.columns\s*=(.+)", line):
            return declared[1].split()
    rows = [cells for _, cells in sample if len(cells) > 1 and cells[0][:1] != "#"]
    is_standard = [len(cells) >= len(_STANDARD) and re.fullmatch("[0-9]+|_", cells[6]) for cells in rows]
    if rows and re.search("[0-9]", rows[0][0]) and rows[0][0] != "0" and sum(map(bool, is_standard)) > 0.9 * len(rows):
        return _STANDARD + [""] * (len(rows[0]) - len(_STANDARD))
    return None


def as_table(header: list[str], sample: list[Row], rows: Iterable[Row], source: Source) -> tuple[Layout, Iterator[Row]]:
    body = [(number, cells) for number, cells in sample if len(cells) == len(header) and cells[0][:2] != "# "]
    first = body[0][0] if body else 1
    titles = [number for number, cells in sample if number < first and len(cells) == 1 and cells[0][:1] != "#"]
    source.repairs["title lines passed over"] += len(titles)
    word = names.chosen("word_column", source.reading.word_column or "FORM", header, len(header), first)
    tag, key = _find_tags(header, [cells for _, cells in body], word, source, first) if source.labelled else (word, "")
    source.layout |= {
        "format": "CoNLL-U",
        "words": names.described(word, header),
        "tags": (f"{shown(key)} in " if key else "") + names.described(tag, header),
        "sentences": "end at a blank line",
    }
    layout = Layout(width=3, word=1, tag=2, index=0, first_index="1")
    return layout, _words_and_tags((row for row in rows if row[0] not in titles), header, word, tag, key)


def _attributes(cell: str) -> dict[str, str]:
    return dict(part.split("=", 1) for part in cell.split("|") if "=" in part)


def _find_tags(header: list[str], rows: list[list[str]], word: int, source: Source, number: int) -> tuple[int, str]:
    """A column, and the key in it if that is MISC."""
    values = {(at, ""): [cells[at] for cells in rows if cells[at] not in _NOTHING] for at in range(len(header))}
    if "MISC" in header:
        misc = header.index("MISC")
        for cells in rows:
            for key, value in _attributes(cells[misc]).items():
                values.setdefault((misc, key), []).append(value)
    places, called = list(values), [key or header[at] for at, key in values]
    if choice := source.reading.tag_column:
        at, key = places[names.chosen("tag_column", choice, called, len(header), number)]
        if key or header[at] != "MISC":
            return at, key
        values = {place: own for place, own in values.items() if place[0] == at}
    found = [place for place, own in values.items() if place[0] != word and 2 * sum(map(is_tag, own)) > len(own)]
    found = [(at, key) for at, key in found if key or header[at] != "LEMMA"]
    # CorefUD's Entity holds coreference.
    named = [places[at] for at in names.called(names.TAGS, called) if called[at] != "Entity"]
    found = [place for place in named if place in found] or found or [place for place in named if values.get(place)]
    if len(found) != 1:
        options = names.listed([key or header[at] or str(at + 1) for at, key in found])
        cause = f"{options} could each hold the tags." if found else "no column or MISC key holds tags such as B-PER."
        raise LineError(number, f"{cause} If the file is labelled, set {option('tag_column')}.")
    return found[0]


def _words_and_tags(rows: Iterable[Row], header: list[str], word: int, tag: int, key: str) -> Iterator[Row]:
    ids = header.index("ID") if "ID" in header else None
    tagged_range = 0
    for number, cells in rows:
        if not cells:
            yield number, cells
            continue
        if cells[0][:1] == "#" and (word > 0 or len(cells) != len(header) or " " in cells[0]):
            continue
        if len(cells) != len(header):
            raise LineError(number, f"it fills {len(cells)} columns, not {len(header)}. Write _ in an empty one.")
        value = _attributes(cells[tag]).get(key, "_") if key else cells[tag]
        index = "" if ids is None else cells[ids]
        if NO_WORD.fullmatch(index):
            tagged_range = number if tag != word and "-" in index and value not in (*_NOTHING, "O") else 0
            continue
        if tagged_range and value in _NOTHING:
            raise LineError(tagged_range, "a multiword token has a tag that its words lack. Tag the words.")
        tagged_range = 0
        yield number, [index, cells[word], "O" if value in _NOTHING else value]

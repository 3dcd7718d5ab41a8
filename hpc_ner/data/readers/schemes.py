"""Tags as a file spells them, to `O` or a prefix and a type. A file's tags are judged together."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from hpc_ner.data.readers.base import MAX_TYPES, LineError, option, shown
from hpc_ner.data.tags import PREFIXED_TAG, type_key

_SUFFIXED = re.compile(r"(.+)[-_]([BIMESLU])")
_NUMBER = re.compile(r"(-?[0-9]{1,9})(\.0+)?")
_STACKED = re.compile(r"[|,;+ ][BI]-| #")
_MISSING = {"na", "n/a", "nan", "none", "null"}
_UNTYPED = "ENTITY"
_FIX = "Correct or remove it."


def is_tag(text: str) -> bool:
    """Whether the text is a tag whatever else the file holds, as `PER` or `3` is not."""
    return text in ("O", "o") or PREFIXED_TAG.fullmatch(text) is not None


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def too_many_types(number: int) -> LineError:
    return LineError(number, f"there are over {MAX_TYPES:,} entity types. Check {option('tag_column')}.")


def name_tags(lines: Mapping[str, int], labels: Sequence[str] | None, unit: str) -> tuple[dict[str, str], bool]:
    """Each tag, given with its first line, as `O` or as in `B-PER`; and whether the tags had prefixes."""
    named = {raw: unicodedata.normalize("NFKC", name).strip() for raw, name in _name_numbers(lines, labels).items()}
    for raw, name in named.items():
        is_sound = name[:1].isalpha() and name.isprintable() and name.lower() not in _MISSING
        if not is_sound or _STACKED.search(name):
            raise LineError(lines[raw], f"{shown(name)} is not one tag such as O, B-PER or I-PER. {_FIX}")
    named = _with_one_prefix(named)
    outside = {raw: "O" for raw, name in named.items() if name in ("O", "o")}
    inside = _with_prefixes_first({raw: name for raw, name in named.items() if raw not in outside})
    matches = {raw: PREFIXED_TAG.fullmatch(name) for raw, name in inside.items()}
    prefixed = {raw: f"{match[1].upper()}-{match[2]}" for raw, match in matches.items() if match}
    bare = [raw for raw in inside if raw not in prefixed]
    # A type of its own, such as E-MAIL, can look like a prefix; but no scheme does without these.
    sure = [raw for raw, tag in prefixed.items() if tag[0] in ("BI" if bare else "BISU")]
    if bare and sure:
        raise LineError(
            lines[bare[0]],
            f"{shown(inside[bare[0]])} is not a tag with a prefix, as {shown(inside[sure[0]])} "
            f"({unit} {lines[sure[0]]}) is. Give every tag a prefix, or none.",
        )
    if sure or not inside:
        return outside | prefixed, True
    if not outside:
        raise LineError(
            min(lines.values()),
            f"tags such as {shown(next(iter(inside.values())))} have no prefix, and none is O. "
            f"Write O outside entities, or check {option('tag_column')}.",
        )
    return outside | {raw: f"I-{name}" for raw, name in inside.items()}, False


def _name_numbers(lines: Mapping[str, int], labels: Sequence[str] | None) -> dict[str, str]:
    numbers = {raw: int(match[1]) for raw in lines if (match := _NUMBER.fullmatch(raw.strip()))}
    names = {raw: raw for raw in lines}
    if set(numbers.values()) == {0} and any(is_tag(raw) for raw in lines):
        return names | dict.fromkeys(numbers, "O")  # a zero typed for the letter
    for raw, number in numbers.items():
        if not labels and "O" in lines:
            break  # a stray number, which is refused as no tag
        if not labels:
            raise LineError(lines[raw], f"tags are numbers. Name them in {option('labels')}, as in O, B-PER, I-PER.")
        if not 0 <= number < len(labels):
            raise LineError(lines[raw], f"tag {number} is outside the {len(labels)} labels. Check {option('labels')}.")
        names[raw] = labels[number]
    return names


def _with_one_prefix(names: dict[str, str]) -> dict[str, str]:
    """Spans that were labelled `B-PER` and `I-PER` get a second prefix. `B-cell` alone is a type."""
    if not any(name[:4] == "B-I-" and f"B-B-{name[4:]}" in names.values() for name in names.values()):
        return names
    return {raw: re.sub(r"^B-(?=[BI]-|O$)|^I-(?=O$)|(?<=^I-)[BI]-", "", name) for raw, name in names.items()}


def _with_prefixes_first(names: dict[str, str]) -> dict[str, str]:
    """`PER-B` becomes `B-PER`, and a `B` with no type gets one."""
    if any(name in ("B", "I") for name in names.values()) and set(names.values()) <= set("BIMESLU"):
        return {raw: f"{name}-{_UNTYPED}" for raw, name in names.items()}
    turned = {raw: f"{match[2]}-{match[1]}" for raw, name in names.items() if (match := _SUFFIXED.fullmatch(name))}
    if any(is_tag(name) for name in names.values()) and len(turned) < len(names):
        return names
    openers = {tag[2:] for tag in turned.values() if tag[0] == "B"}
    is_paired = any(tag[0] == "I" and tag[2:] in openers for tag in turned.values())
    has_prefixes = all(is_tag(name) for name in names.values())
    return names | turned if not has_prefixes and (is_paired or len(turned) == len(names)) else names


def types_of(labels: Iterable[str]) -> dict[str, str]:
    """The types in a list of labels, each under its `type_key`."""
    types = (match[2] if (match := PREFIXED_TAG.fullmatch(label)) else label for label in labels)
    return {type_key(name): name for name in types}


def scheme_of(prefixes: set[str], opened_inside: int, entities: int) -> str:
    if prefixes & set("LU"):
        return "BILOU"
    if prefixes & set("ESM"):
        return "BIOES"
    return "IOB1" if 2 * opened_inside > entities else "BIO"

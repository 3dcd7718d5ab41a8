"""Text with character spans, as doccano, Prodigy, spaCy, Argilla and Label Studio export it."""

from bisect import bisect_left
from typing import Any, NamedTuple

from hpc_ner.data.readers import names
from hpc_ner.data.readers.base import MAX_LINE_CHARACTERS, LineError, Source, option, shown
from hpc_ner.data.readers.words import split_text

_FEWEST_TO_JUDGE = 3
_PENDING = ("Default", "Edited", "Discarded")
_OFFSETS = "Offsets count characters from 0, and the end is the first one after the span."


class _Span(NamedTuple):
    start: int
    end: int
    type: str


class SpanReader:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._spans = 0
        self._misplaced: list[int] = []
        self._has_met_chosen = self._has_missed_chosen = False

    def are_in(self, record: dict[str, Any], tag_field: str | None) -> bool:
        """Whether a record that has tokens marks its entities with spans all the same."""
        if tag_field is None:
            return bool(names.called(names.SPANS, list(record)))
        tags = record[tag_field]
        has_text = "text" in record and isinstance(record["text"], str)
        return has_text and isinstance(tags, list) and bool(tags) and isinstance(tags[0], list | dict)

    def omits_chosen(self, record: dict[str, Any]) -> bool:
        choice = self._source.reading.tag_column
        if not choice or choice.isdecimal() or not _omits_empty(record):
            return False
        return names.plain(choice) not in map(names.plain, record)

    def read(self, number: int, record: dict[str, Any], has_tokens: bool) -> tuple[list[str], list[str]]:
        """Words and tags; none for a record that its annotator left out."""
        text = self._text(number, record)
        has_tokens = has_tokens and "annotation_agent" not in record  # Argilla's spans count characters
        spans = self._find(number, record, text, has_tokens) if self._source.labelled else []
        if spans is None:
            self._source.repairs["records passed over as rejected or not annotated"] += 1
            return [], []
        if not spans and not _omits_empty(record) and not isinstance(record.get("data"), dict):
            # doccano writes the same for a text that nobody has opened.
            self._source.repairs["records with no span kept as having no entity"] += 1
        words = split_text(text, (edge for span in spans for edge in span[:2]))
        starts, tags = [start for start, _ in words], ["O"] * len(words)
        for before, (start, end, kind) in zip([None, *spans], spans, strict=False):
            if before and start < before.end:
                raise LineError(
                    number,
                    f"the spans {shown(text[before.start : before.end])} ({shown(before.type)}) and "
                    f"{shown(text[start:end])} ({shown(kind)}) overlap. A word can have only one tag, so keep one.",
                )
            first, last = bisect_left(starts, start), bisect_left(starts, end)
            if first == last:
                raise LineError(number, f"the span from {start} to {end} holds no word. {_OFFSETS}")
            tags[first:last] = [f"B-{kind}", *[f"I-{kind}"] * (last - first - 1)]
            self._note_cuts(number, text, start, end)
        return [text[start:end] for start, end in words], tags

    def check_file(self) -> None:
        if self._has_missed_chosen and not self._has_met_chosen:
            choice = shown(self._source.reading.tag_column)
            raise LineError(0, f"no record has the field {choice}. Check {option('tag_column')}.")
        if len(self._misplaced) >= _FEWEST_TO_JUDGE and 2 * len(self._misplaced) > self._spans:
            cause = "most spans start inside a word, or stop one letter before its end."
            raise LineError(self._misplaced[0], f"{cause} {_OFFSETS}")

    def _note_cuts(self, number: int, text: str, start: int, end: int) -> None:
        self._spans += 1
        cuts = [edge for edge in (start, end) if 0 < edge < len(text) and _is_inside_word(text, edge)]
        self._source.repairs["words parted at the edge of a span"] += len(cuts)
        # A name may follow a prefix, as in Zulu's uZuma, or come before an ending.
        if (start in cuts and text[start].islower()) or (end in cuts and not text[end + 1 : end + 2].isalpha()):
            self._misplaced.append(number)

    def _text(self, number: int, record: dict[str, Any]) -> str:
        holder = record["data"] if isinstance(record.get("data"), dict) else record  # Label Studio's task
        texts = [field for field, value in holder.items() if isinstance(value, str)]
        if choice := self._source.reading.word_column:
            found = [names.chosen("word_column", choice, list(holder), len(holder), number)]
            texts = list(holder)
        else:
            found = names.called(names.TEXTS, texts) or ([0] if holder is not record and len(texts) == 1 else [])
        if not found or not isinstance(text := holder[texts[found[0]]], str):
            raise LineError(
                number,
                f"it has no text and no list of tokens; its fields are {names.listed(list(holder)) or 'none'}. "
                f"Correct the record, or set {option('word_column')}.",
            )
        if len(text) > MAX_LINE_CHARACTERS:
            raise LineError(number, f"a text may hold at most {MAX_LINE_CHARACTERS:,} characters.")
        self._source.layout.setdefault("words", f"split from the field {shown(texts[found[0]])}")
        return text

    def _find(self, number: int, record: dict[str, Any], text: str, has_tokens: bool) -> list[_Span] | None:
        if _is_left_out(record):
            return None
        if self.omits_chosen(record):
            self._has_missed_chosen = True
            return []
        fields = list(record)
        if choice := self._source.reading.tag_column:
            self._has_met_chosen = True
            found = [names.chosen("tag_column", choice, fields, len(fields), number)]
        else:
            found = names.called((frozenset.union(*names.SPANS),), fields)
            found = [at for at in found if isinstance(record[fields[at]], list)]
            # Beside the spans, `label` may hold the classes of the whole text.
            found = [at for at in found if not any(isinstance(item, str) for item in record[fields[at]])]
            filled = [at for at in found if record[fields[at]]]
            if not filled and _omits_empty(record):  # the project has its own name for the field
                filled = [at for at, field in enumerate(fields) if _holds_spans(record[field])]
            found = filled or found[:1]
        if (at := names.only("tag_column", found, fields, number)) is None:
            if _omits_empty(record):
                return []
            raise LineError(
                number,
                f"none of {names.listed(fields)} is a list of spans called 'spans', 'entities' or 'label'. "
                f"If the file is labelled, set {option('tag_column')}.",
            )
        self._source.layout.setdefault("tags", f"spans in the field {shown(fields[at])}")
        if not isinstance(items := record[fields[at]], list):
            raise LineError(number, f"{shown(fields[at])} is not a list of spans. Check {option('tag_column')}.")
        versions = _label_studio_versions(items) if isinstance(record.get("data"), dict) else [items]
        read = {frozenset(_span(number, item, text, has_tokens) for item in version) for version in versions}
        if len(read) > 1:
            raise LineError(number, f"its {len(versions)} annotations disagree. Export one annotation for each task.")
        return sorted(read.pop()) if read else None


def _is_left_out(record: dict[str, Any]) -> bool:
    """By the marks of Prodigy, of Label Studio's JSON-MIN and CSV, and of Argilla 1."""
    if record.get("annotation_id", 0) in (None, ""):
        return not any(own and isinstance(own, list) and isinstance(own[0], list | dict) for own in record.values())
    is_pending = record.get("annotation", []) is None or record.get("status") in _PENDING
    return record.get("answer") in ("reject", "ignore") or (is_pending and "annotation_agent" in record)


def _omits_empty(record: dict[str, Any]) -> bool:
    """Prodigy and Label Studio's JSON-MIN mark a record as annotated, and write no empty list of spans."""
    return "answer" in record or "annotation_id" in record


def _holds_spans(value: Any) -> bool:
    """Prodigy's tokens have a start too, but no label."""
    items = value if isinstance(value, list) else []
    return any(isinstance(item, dict) and "start" in item and ("label" in item or "labels" in item) for item in items)


def _is_inside_word(text: str, edge: int) -> bool:
    """Only where letters have case: elsewhere entities end inside written words as a rule."""
    return text[edge - 1].isalpha() and text[edge].lower() != text[edge].upper()


def _label_studio_versions(annotations: list[Any]) -> list[list[Any]]:
    """The spans of each annotation, without the relations and choices beside them."""
    if not all(isinstance(each, dict) and isinstance(each.get("result"), list) for each in annotations):
        return [annotations]
    kept = (each["result"] for each in annotations if not each.get("was_cancelled"))
    versions = [[each.get("value", {}) if isinstance(each, dict) else each for each in results] for results in kept]
    return [[value for value in values if _is_meant_as_span(value)] for values in versions]


def _is_meant_as_span(value: Any) -> bool:
    return not isinstance(value, dict) or bool({"start", "end", "labels"}.intersection(map(names.plain, value)))


def _first(item: dict[str, Any], *keys: str) -> Any:
    return next((item[key] for key in keys if key in item), None)


def _span(number: int, item: Any, text: str, has_tokens: bool) -> _Span:
    start = end = kind = quoted = None
    if isinstance(item, list) and len(item) >= 3:
        start, end, kind = item[:3]
    elif isinstance(item, dict):
        item = {names.plain(key): value for key, value in item.items()}
        start, end = _first(item, "start", "startoffset", "startchar"), _first(item, "end", "endoffset", "endchar")
        kind, quoted = _first(item, "label", "labels", "type", "entity", "tag"), item.get("text")
    if isinstance(kind, list) and len(kind) == 1:
        kind = kind[0]
    start, end = _offset(start), _offset(end)
    if start is not None and end is not None and isinstance(kind, int):
        advice = "Export the labels' names, as doccano's 'JSONL (Text label)' does."
        raise LineError(number, f"a span's label is the number {kind}. {advice}")
    if start is None or end is None or not isinstance(kind, str) or not kind.strip():
        raise LineError(number, f'{shown(item)} is not a span with a start, an end and one label, as in [0, 5, "PER"].')
    if not 0 <= start < end <= len(text):
        raise LineError(number, f"the span from {start} to {end} is not within the {len(text)} characters. {_OFFSETS}")
    if not isinstance(quoted, str):
        if has_tokens:
            raise LineError(number, "its spans could count tokens or characters. Give tags, or leave out the tokens.")
    elif _squeezed(quoted) != _squeezed(text[start:end]):
        found = shown(text[start:end])
        raise LineError(number, f"the span {shown(quoted)} has the offsets of {found}. {_OFFSETS}")
    return _Span(start, end, kind.strip())


def _offset(value: object) -> int | None:
    digits = str(value).removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 12 else None


def _squeezed(text: str) -> str:
    """Label Studio quotes a line break as a backslash and an n."""
    return "".join(text.replace("\\n", "").split())

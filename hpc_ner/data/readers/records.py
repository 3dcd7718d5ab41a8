"""Records to sentences: lists of tokens and tags, Few-NERD's episodes, or text with spans."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from hpc_ner.data.readers import names
from hpc_ner.data.readers.base import MAX_SENTENCE_WORDS, LineError, RawSentence, Reading, Source, option, shown
from hpc_ner.data.readers.spans import SpanReader

_WRAPPERS = ("data", "annotations", "examples", "sentences", "records", "rows")


def record_sentences(records: Iterable[tuple[int, Any]], source: Source) -> Iterator[RawSentence]:
    spans = SpanReader(source)
    for number, outer in records:
        for record in _unwrapped(number, outer):
            # Label Studio keeps the text a level down.
            has_no_lists = isinstance(record.get("data"), dict) or spans.omits_chosen(record)
            word_field, tag_field = (None, None) if has_no_lists else find_fields(tuple(record), source.reading, number)
            listed = record.get(word_field or "")
            has_tokens = isinstance(listed, list) and not (listed and isinstance(listed[0], dict))
            if word_field and has_tokens and not (source.labelled and spans.are_in(record, tag_field)):
                found = _from_lists(number, record, word_field, tag_field, source)
            else:
                found = [spans.read(number, record, has_tokens)]
            for words, tags in found:
                _check_words(number, words)
                if words:
                    yield (number,), words, tags
    spans.check_file()


def _unwrapped(number: int, value: Any) -> list[dict[str, Any]]:
    if isinstance(value, dict):
        if isinstance(value.get("support"), dict) and isinstance(value.get("query"), dict):
            return [value["support"], value["query"]]
        if isinstance(value.get("paragraphs"), list) and not _has_content(tuple(value)):
            return _spacy_sentences(number, value["paragraphs"])
        if all(isinstance(own, dict) and "0" in own for own in value.values()) and _has_content(tuple(value)):
            rows = next(iter(value.values()))  # pandas saves a column at a time
            return [{name: column.get(row) for name, column in value.items()} for row in rows]
        # An object that holds the records, as opposed to a record that holds its annotations.
        lists = [key for key in _WRAPPERS if isinstance(value.get(key), list)]
        if len(lists) == 1 and not _has_content(tuple(key for key in value if key != lists[0])):
            return [_as_record(number, inner) for inner in value[lists[0]] if inner is not None]
    return [_as_record(number, value)]


def _spacy_sentences(number: int, paragraphs: list[Any]) -> list[dict[str, Any]]:
    """The training format of spaCy 2."""
    try:
        sentences = [own["tokens"] for paragraph in paragraphs for own in paragraph["sentences"]]
        return [{"words": [at["orth"] for at in own], "ner": [at.get("ner") for at in own]} for own in sentences]
    except (TypeError, KeyError):
        raise LineError(number, "spaCy's paragraphs must hold sentences of tokens, each with its 'orth'.") from None


def _has_content(fields: tuple[str, ...]) -> bool:
    return bool(names.called(names.WORDS + names.TEXTS, fields))


def _as_record(number: int, value: Any) -> dict[str, Any]:
    match value:
        case {"fields": dict(fields), "responses": dict(questions)}:  # Argilla 2, in the shape of Label Studio's task
            answers = [own for given in questions.values() if isinstance(given, list) for own in given]
            versions = [own["value"] for own in answers if isinstance(own, dict) and _may_be_spans(own.get("value"))]
            done = versions if value.get("status", "completed") == "completed" else []
            return {"data": fields, "annotations": [{"result": [{"value": span} for span in own]} for own in done]}
        case dict():
            return value
        case [str(text), dict(annotations)]:  # spaCy's training pairs
            return {**annotations, "text": text}
    raise LineError(number, f"{shown(value)} is not an object with tokens and tags, or with text and spans.")


def _may_be_spans(answer: object) -> bool:
    return isinstance(answer, list) and all(isinstance(item, dict) and "start" in item for item in answer)


@lru_cache(maxsize=64)
def _positions(fields: tuple[str, ...]) -> tuple[list[int], list[int]]:
    return names.called(names.WORDS, fields), names.called(names.TAGS, fields)


def find_fields(fields: tuple[str, ...], reading: Reading, number: int) -> tuple[Any, Any]:
    """The keys of the words and of the tags, or None."""
    keys = []
    for key, found in zip(("word_column", "tag_column"), _positions(fields), strict=True):
        choice = getattr(reading, key)
        at = (
            names.chosen(key, choice, fields, len(fields), number) if choice else names.only(key, found, fields, number)
        )
        keys.append(None if at is None else fields[at])
    return keys[0], keys[1]


def _from_lists(
    number: int, record: dict[str, Any], word_field: str, tag_field: str | None, source: Source
) -> list[tuple[list[str], list[str]]]:
    words = record[word_field]
    is_batch = bool(words) and isinstance(words[0], list)
    if not source.labelled:
        return [(each, []) for each in (words if is_batch else [words])]
    if tag_field is None or not isinstance(tags := record[tag_field], list):
        raise LineError(
            number,
            f"none of {names.listed(list(record))} is a list of tags called 'ner_tags', 'tags' or 'labels'. "
            f"If the file is labelled, set {option('tag_column')}.",
        )
    if "words" not in source.layout:
        source.layout |= {"words": f"field {shown(word_field)}", "tags": f"field {shown(tag_field)}"}
    pairs = list(zip(words, tags, strict=False)) if is_batch else []
    for tokens, own in [(words, tags), *pairs]:
        if not isinstance(tokens, list) or not isinstance(own, list):
            raise LineError(number, "each sentence must be a list of tokens, with a list of tags.")
        if len(tokens) != len(own):
            raise LineError(number, f"there are {len(tokens)} tokens but {len(own)} tags. Give each token one tag.")
    return [(tokens, list(map(str, own))) for tokens, own in (pairs if is_batch else [(words, tags)])]


def _check_words(number: int, words: object) -> None:
    if not isinstance(words, list):
        raise LineError(number, "each sentence must be a list of tokens.")
    try:
        "".join(words).encode()
    except (TypeError, UnicodeError):
        raise LineError(number, "every token must be valid text, in quotes.") from None
    if len(words) > MAX_SENTENCE_WORDS:
        raise LineError(number, f"a sentence has over {MAX_SENTENCE_WORDS:,} words. Give each a record of its own.")

"""A file in any format to sentences in strict BIO."""

import re
import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from hpc_ner.data.readers import files, schemes
from hpc_ner.data.readers.base import MAX_TYPES, Corpus, LineError, RawSentence, Reading, Source, explaining, option
from hpc_ner.data.readers.containers import json_records, parquet_records
from hpc_ner.data.readers.records import record_sentences
from hpc_ner.data.readers.tables import table_sentences
from hpc_ner.data.tags import Sentence, to_bio, type_key

_AS_FOUND = Reading()
_MAX_SPELLINGS = 8 * MAX_TYPES
_LONGEST_LONE_SENTENCE = 1_000
_MOST_LONE_WORDS = 20
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".docx", ".pdf", ".zip", ".tar", ".bz2", ".xz", ".spacy", ".arrow", ".xml")


def read_corpus(path: Path, reading: Reading = _AS_FOUND) -> Corpus:
    source = Source(path, reading, labelled=True)
    with explaining(source):
        files.check_size(files.decompressed_size(path))
        return _collect(_sentences(source), source)


def read_examples(records: Iterable[dict[str, Any]], name: str, labels: tuple[str, ...] | None) -> Corpus:
    """Records in memory, as if from a JSON file."""
    source = Source(Path(name), Reading(labels=labels), labelled=True, unit="example")
    with explaining(source):
        return _collect(record_sentences(enumerate(records, 1), source), source)


def read_words(path: Path, reading: Reading = _AS_FOUND) -> Iterator[tuple[str, ...]]:
    """Streams the sentences of a token file, labelled or not."""
    source = Source(path, replace(reading, tag_column=None), labelled=False)
    with explaining(source):
        for _, words, _ in _sentences(source):
            yield tuple(words)


def _sentences(source: Source) -> Iterator[RawSentence]:
    suffix = files.format_suffix(source.path)
    if suffix in _OTHER_FORMATS:
        raise LineError(0, f"{suffix} files are not read. Unpack or export it to columns, CSV, JSON or Parquet.")
    if suffix == ".parquet":
        return record_sentences(parquet_records(source), source)
    blocks = files.text_blocks(source.path, source.reading.encoding)
    opening = next(blocks, "")
    if opening.startswith("version https://git-lfs"):
        raise LineError(0, "this is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`.")
    if source.labelled and opening.startswith("#FORMAT=WebAnno"):
        raise LineError(0, "WebAnno TSV is not read. Export the project as CoNLL 2002.")
    if suffix in (".jsonl", ".json", ".ndjson") or re.match(r'[\s\[]*\{\s*"\w+"\s*:', opening):
        return record_sentences(json_records(opening, blocks, source), source)
    return table_sentences(files.numbered_lines(chain([opening], blocks)), source)


def _collect(raw_sentences: Iterable[RawSentence], source: Source) -> Corpus:
    first_lines: dict[str, int] = {}
    sequences: dict[tuple[str, ...], int] = {}  # many sentences share one, so each is converted once
    read: list[tuple[tuple[str, ...], int]] = []
    composed = cache(partial(unicodedata.normalize, "NFC"))  # which also keeps one copy of each word
    for lines, words, tags in raw_sentences:
        if (sequence := sequences.get(tuple(tags))) is None:
            sequence = sequences[tuple(map(sys.intern, tags))] = len(sequences)
            for at, tag in enumerate(tags):
                if tag not in first_lines:
                    first_lines[tag] = lines[min(at, len(lines) - 1)]
            if len(first_lines) > _MAX_SPELLINGS:
                raise schemes.too_many_types(lines[0])
        read.append((tuple(map(composed, words)), sequence))
    if not read:
        passed_over = "".join(f" There are {count:,} {what}." for what, count in source.repairs.items())
        raise LineError(0, f"it holds no sentences.{passed_over}")

    labels = source.own_labels or source.reading.labels
    names, has_prefixes = schemes.name_tags(first_lines, labels, source.unit)
    uses = Counter(sequence for _, sequence in read)
    names = _spell_alike(names, [(tags, uses[at]) for tags, at in sequences.items()], labels or (), source)
    if len({name[2:] for name in names.values()} - {""}) > MAX_TYPES:
        raise schemes.too_many_types(max(first_lines.values()))
    converted = [to_bio([names[tag] for tag in tags]) for tags in sequences]
    sentences = [Sentence(words, converted[sequence][0]) for words, sequence in read]
    _check_boundaries(sentences, source)

    repaired = sum(converted[at][1] * count for at, count in uses.items()) if has_prefixes else 0
    entities = repaired and sum(len(sentence.mentions) for sentence in sentences)
    scheme = schemes.scheme_of({name[0] for name in names.values()}, repaired, entities) if has_prefixes else "IO"
    repairs = Counter({"entities opened by I-": repaired}) + source.repairs
    return Corpus(sentences, scheme, source.layout, dict(repairs))


def _spell_alike(
    names: dict[str, str], sequences: list[tuple[tuple[str, ...], int]], labels: Sequence[str], source: Source
) -> dict[str, str]:
    """`b-per` beside `B-PER` is one type, spelt as in the labels, or else as it mostly is after a capital prefix."""
    alike: dict[str, list[str]] = defaultdict(list)
    for raw, name in names.items():
        if name != "O":
            alike[type_key(name[2:])].append(raw)
    listed, uses, respelt = schemes.types_of(labels), Counter[str](), {}
    for key, raws in alike.items():
        spellings = {names[raw][2:] for raw in raws}
        if spellings == {listed.get(key, min(spellings))}:
            continue
        if not uses:
            for tags, count in sequences:
                uses.update({tag: times * count for tag, times in Counter(tags).items()})
        votes = Counter[str]()
        for raw in [raw for raw in raws if raw[0].isupper()] or raws:
            votes[names[raw][2:]] += uses[raw]
        best = listed.get(key) or max(sorted(votes), key=votes.__getitem__)
        for raw in raws:
            if names[raw][2:] != best:
                source.repairs[f"tags of '{names[raw][2:]}' read as '{best}'"] += uses[raw]
                respelt[raw] = names[raw][:2] + best
    return names | respelt


def _check_boundaries(sentences: list[Sentence], source: Source) -> None:
    """A table that has lost its blank lines, or gained one after each line, would pass for a corpus."""
    if "sentences" not in source.layout:
        return
    advice = f"Put a blank line after each sentence and nowhere else, or set {option('sentence_column')}."
    if len(sentences) == 1 and len(sentences[0].words) > _LONGEST_LONE_SENTENCE:
        raise LineError(0, f"nothing parts its {len(sentences[0].words):,} words into sentences. {advice}")
    is_all_words = len(sentences) > _MOST_LONE_WORDS and all(len(words) == 1 for words, _ in sentences)
    if is_all_words and any(tags == ("O",) for _, tags in sentences):
        raise LineError(0, f"each word stands as a sentence of its own. {advice}")

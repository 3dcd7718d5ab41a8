"""The records of JSON Lines, JSON and Parquet files."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from hpc_ner.data.readers import files, names
from hpc_ner.data.readers.base import LineError, Source, option, shown
from hpc_ner.data.readers.records import find_fields

Records = Iterator[tuple[int, Any]]
_SPACE = re.compile(r"\s*")


def json_records(opening: str, blocks: Iterator[str], source: Source) -> Records:
    first_line, has_end, _ = opening.lstrip().partition("\n")
    is_lines = has_end and re.match(r'\{.*\}\s*$|\[\s*".*\]\s*$', first_line)
    source.layout["format"] = "JSON Lines" if is_lines else "JSON"
    if not is_lines:
        yield from _document_records(chain([opening], blocks), source)
        return
    for number, line in files.numbered_lines(chain([opening], blocks)):
        if line.strip():
            try:
                yield number, json.loads(line)
            except (ValueError, RecursionError) as error:
                raise _not_json(number, error) from None


def _not_json(number: int, error: Exception) -> LineError:
    cause = f"{error.msg}: character {error.colno}" if isinstance(error, json.JSONDecodeError) else "too long or deep"
    return LineError(number, f"this is not valid JSON ({cause}). Correct it, or export the file again.")


def _document_records(blocks: Iterator[str], source: Source) -> Records:
    """One value or several, each over any number of lines."""
    parts, size = [], 0
    for block in blocks:
        files.check_size(size := size + len(block))
        parts.append(block)
    text, decoder, values, end = "".join(parts), json.JSONDecoder(), list[Any](), 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        try:
            value, end = decoder.raw_decode(text, space.end())
        except (ValueError, RecursionError) as error:
            raise _not_json(getattr(error, "lineno", 0), error) from None
        is_list = isinstance(value, list) and not (value and isinstance(value[0], str))
        values += value if is_list else [value]
    source.unit = "record"
    yield from enumerate(values, 1)


def parquet_records(source: Source) -> Records:
    import pyarrow.parquet

    source.unit, source.layout["format"] = "row", "Parquet"
    try:
        content = files.unzipped(source.path)
        with pyarrow.parquet.ParquetFile(source.path if content is None else pyarrow.BufferReader(content)) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            chunks = (group.column(at) for group in groups for at in range(group.num_columns))
            # Parquet stores a run of equal values as one, even before it compresses.
            files.check_size(sum(max(chunk.total_uncompressed_size, 4 * chunk.num_values) for chunk in chunks))
            if source.labelled:
                _take_class_names(file.schema_arrow, source)
            batches = file.iter_batches(batch_size=1024)
            yield from enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1)
    except (pyarrow.ArrowException, UnicodeError, OverflowError) as error:
        raise OSError(str(error)) from error


def _take_class_names(schema: Any, source: Source) -> None:
    """The `datasets` library stores a ClassLabel's names with the schema."""
    try:
        column = find_fields(tuple(schema.names), source.reading, 0)[1]
        feature = json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]
        own = [str(name) for name in (feature[0] if isinstance(feature, list) else feature["feature"])["names"]]
    except (LookupError, TypeError, ValueError):
        return
    if "O" not in own:  # placeholders, such as LABEL_0
        return
    given = source.reading.labels or own
    for at, (label, name) in enumerate(zip(given, own, strict=False)):
        if names.plain(label) != names.plain(name):
            advice = f"Leave out {option('labels')} and the preset, or correct them."
            raise LineError(0, f"it calls tag {at} {shown(name)}, and the labels call it {shown(label)}. {advice}")
    source.own_labels = [*given[: len(own)], *own[len(given) :]]
    source.layout["labels"] = "the file's metadata"

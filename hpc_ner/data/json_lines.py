"""JSON Lines whose lines have a known shape."""

from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, ValidationError

from hpc_ner.data.readers.base import LineError, Reading, Source, explaining
from hpc_ner.data.readers.files import numbered_lines, text_blocks
from hpc_ner.errors import InputError


def take_lines[Line: BaseModel](
    path: Path, shape: type[Line], take: Callable[[Line, int], None], encoding: str = "utf-8"
) -> None:
    """Give `take` each line with its number. Its `InputError` gains the file and the line."""
    with explaining(Source(path, Reading(encoding=encoding), labelled=True)):
        for number, text in numbered_lines(text_blocks(path, encoding)):
            try:
                if text.strip():
                    take(shape.model_validate_json(text), number)
            except ValidationError as error:
                fault = error.errors()[0]
                # Not the names of a union's members, such as list[str].
                place = ".".join(key for key in map(str, fault["loc"]) if "[" not in key)
                cause = f"{place or 'expected one JSON object a line'}: {fault['msg']}. {shape.__doc__}"
                raise LineError(number, cause) from None
            except InputError as error:
                raise LineError(number, str(error)) from None

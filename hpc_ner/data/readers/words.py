"""Raw text to words."""

from collections.abc import Iterable
from itertools import pairwise

import regex  # type: ignore[import-untyped]

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u30fc]"
_WORD = regex.compile(
    rf"[\w--{_UNSPACED}](?:[\w\xad--{_UNSPACED}]+|(?<=\d)[.,](?=\d))*+"  # \w holds combining marks and joiners
    r"|(?![\s\p{Cc}\p{Cf}])\X",
    regex.VERSION1,
)


def split_text(text: str, edges: Iterable[int] = ()) -> list[tuple[int, int]]:
    """The start and end of each word. No word runs across one of `edges`.

    A word is a run of letters and digits, or one punctuation mark, symbol or character of a script without spaces.
    """
    cuts = sorted({0, len(text), *edges})
    return [word.span() for start, end in pairwise(cuts) for word in _WORD.finditer(text, start, end)]

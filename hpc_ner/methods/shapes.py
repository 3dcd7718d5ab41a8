"""What a word looks like, in any script."""

from functools import lru_cache
from itertools import chain

import numpy as np

from hpc_ner.data.ragged import Ints

SHAPES = range(5)
SYMBOLS, NUMBER, PLAIN, CAPITALISED, CAPITALS = SHAPES


@lru_cache(maxsize=1 << 16)
def shape_of(word: str) -> int:
    """A word of a script that has no case is plain."""
    if not any(map(str.isalpha, word)):
        return NUMBER if any(map(str.isalnum, word)) else SYMBOLS
    capitals = sum(map(str.isupper, word))
    return CAPITALS if capitals > 1 and word.isupper() else CAPITALISED if capitals else PLAIN


def shapes_of(texts: list[tuple[str, ...]]) -> Ints:
    return np.fromiter(map(shape_of, chain.from_iterable(texts)), dtype=np.int64)

"""What another system wrote for one sentence, as strict BIO."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate

from pydantic import AliasChoices, BaseModel, Field

from hpc_ner.data.tags import PREFIXED_TAG, to_bio
from hpc_ner.errors import InputError
from hpc_ner.report.outside_store import Answer


class Mention(BaseModel):
    text: str
    type: str = Field(min_length=1, validation_alias=AliasChoices("type", "label"))


class _Predicting(BaseModel):
    predicted: list[str] | list[list[str]] | None = Field(
        None, validation_alias=AliasChoices("predicted", "predictions", "prediction", "pred")
    )
    entities: list[Mention] | list[list[Mention]] | None = None


class _Part(_Predicting):
    word: list[list[str]] | None = None


class Line(_Predicting):
    """A line has `predicted` (a tag a word) or `entities` (`text` and `type`): for a sentence, or a list for each."""

    model: str | None = None
    method: str | None = None
    dataset: str | None = None
    language: str | None = None
    shots: int | None = None
    protocol: str | None = None
    seed: int = 0
    episode: int | None = None
    episodes_id: str | None = None
    tokens: list[str] | None = None
    support: _Part | None = None
    query: _Part | None = None


def read_tags(tags: Sequence[str], words: Sequence[str], spell: Callable[[str], str], faults: Counter[str]) -> Answer:
    """As seqeval reads them. A tag with no prefix is Few-NERD's kind: a run of them is one entity."""
    if len(tags) != len(words):
        raise InputError(
            f"there are {len(tags)} tags for the {len(words)} words of {' '.join(words)[:60]!r}. Give one a word."
        )
    given = [tag.strip() for tag in tags]
    if not all(given):
        raise InputError("a tag is empty. Use O for a word outside any entity.")
    prefixed = [tag[0].upper() + tag[1:] if tag == "o" or PREFIXED_TAG.fullmatch(tag) else None for tag in given]
    typed = (known or ("O" if tag == "O" else f"I-{tag}") for known, tag in zip(prefixed, given, strict=True))
    bio, _ = to_bio([tag if tag == "O" else tag[:2] + spell(tag[2:]) for tag in typed])
    faults["entities opened by I-"] += sum(
        tag[0] == "B" and (known or "")[:1] == "I" for tag, known in zip(bio, prefixed, strict=True)
    )
    return Answer(list(bio), [])


def place_mentions(
    mentions: Sequence[Mention], words: Sequence[str], spell: Callable[[str], str], faults: Counter[str]
) -> Answer:
    """Each takes the first free run of whole words that spells it, spaces aside, and in its own case if there is one.

    Longer ones choose first.
    """
    spelt = [_squeezed(word) for word in words]
    sentence, word_at = "".join(spelt), {edge: at for at, edge in enumerate(accumulate(map(len, spelt), initial=0))}
    answer = Answer(["O"] * len(words), [])
    for mention in sorted(mentions, key=lambda own: -len(_squeezed(own.text))):
        text, kind = _squeezed(mention.text), spell(mention.type)
        places = (
            range(first, word_at[edge + len(text)])
            for edge, first in word_at.items()
            if text and edge + len(text) in word_at and sentence.startswith(text, edge)
        )
        free = [place for place in places if all(answer.tags[at] == "O" for at in place)]
        exact = [place for place in free if _unspaced(*words[place.start : place.stop]) == _unspaced(mention.text)]
        place = next(iter(exact or free), None)
        if place is None:
            answer.unaligned.append(kind)
            faults["entities that match no words"] += 1
        for at in place or ():
            answer.tags[at] = f"{'I' if place and at > place.start else 'B'}-{kind}"
    return answer


def _unspaced(*texts: str) -> str:
    return "".join("".join(texts).split())


def _squeezed(text: str) -> str:
    return _unspaced(text).casefold()

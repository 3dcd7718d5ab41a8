"""One extra copy of each support sentence, changed only outside its entities."""

import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from hpc_ner.data.sampler import Draw, below, shuffled
from hpc_ner.data.tags import Sentence
from hpc_ner.data.thesaurus import Thesaurus
from hpc_ner.storage import keyed_seed

SHORTEST_REPLACED = 4
"""Thesauri take short function words for abbreviations: "in" would become "inch"."""


class Augmenter:
    def __init__(self, thesaurus: Thesaurus, rate: float, seed: int) -> None:
        self._thesaurus, self._rate, self._seed = thesaurus, rate, seed

    def augment(self, draw: Draw, index: int) -> Draw:
        """A shot's copies use only the support up to that shot, so supports stay nested."""
        rng = random.Random(keyed_seed(self._seed, "augment", index))
        in_query = {sentence.words for sentence in draw.query}
        context: list[str] = []
        shots = []
        for added in draw.shots:
            context += [word for sentence in added for word, tag in zip(*sentence, strict=True) if tag == "O"]
            copies = [(self._change(sentence, context, rng), sentence) for sentence in added]
            shots.append([*added, *(source if copy.words in in_query else copy for copy, source in copies)])
        return replace(draw, shots=shots)

    def _change(self, sentence: Sentence, context: Sequence[str], rng: random.Random) -> Sentence:
        match below(rng, 3):
            case 0:
                return self.replace_synonyms(sentence, rng)
            case 1:
                return self.delete_words(sentence, rng)
            case _:
                return expand_mention(sentence, context, rng)

    def replace_synonyms(self, sentence: Sentence, rng: random.Random) -> Sentence:
        words, synonyms = list(sentence.words), self._thesaurus.synonyms
        places = [at for at in _outside(sentence) if len(words[at]) >= SHORTEST_REPLACED and synonyms(words[at])]
        for at in islice(shuffled(places, rng), self._changes(sentence)):
            options = synonyms(words[at])
            words[at] = options[below(rng, len(options))]
        return Sentence(tuple(words), sentence.tags)

    def delete_words(self, sentence: Sentence, rng: random.Random) -> Sentence:
        # The word after an entity stays, so that two entities never come to touch.
        places = [at for at in _outside(sentence) if at == 0 or sentence.tags[at - 1] == "O"]
        dropped = set(islice(shuffled(places, rng), self._changes(sentence)))
        return Sentence(*(tuple(item for at, item in enumerate(side) if at not in dropped) for side in sentence))

    def _changes(self, sentence: Sentence) -> int:
        return max(1, round(self._rate * len(_outside(sentence))))


def expand_mention(sentence: Sentence, context: Sequence[str], rng: random.Random) -> Sentence:
    """Add 1 to 3 of the `context` words just before or after one entity."""
    if not context:
        return sentence
    words, tags = list(sentence.words), list(sentence.tags)
    starts = [at for at, tag in enumerate(tags) if tag[0] == "B"]
    start = starts[below(rng, len(starts))]
    end = next((at for at in range(start + 1, len(tags)) if tags[at][0] != "I"), len(tags))
    for at in sorted(((start, end)[below(rng, 2)] for _ in range(1 + below(rng, 3))), reverse=True):
        words.insert(at, context[below(rng, len(context))])
        tags.insert(at, "O")
    return Sentence(tuple(words), tuple(tags))


def _outside(sentence: Sentence) -> list[int]:
    return [at for at, tag in enumerate(sentence.tags) if tag == "O"]

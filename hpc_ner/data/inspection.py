"""What a corpus holds, and the episodes that it can fill."""

from collections import Counter
from dataclasses import dataclass

from hpc_ner.config import Episodes
from hpc_ner.data.readers import Corpus
from hpc_ner.data.sampler import Sampler
from hpc_ner.data.splits import without_repeats
from hpc_ner.data.tags import Sentence
from hpc_ner.errors import InputError

TRIAL_EPISODES = 20
TRIAL_SHOTS = 50
_USUAL_WAYS = (2, 5, 10)


@dataclass(frozen=True)
class Capacity:
    ways: int
    shots: int
    """The most that every trial episode filled, up to `TRIAL_SHOTS`."""
    query: int
    """The sentences in the smallest trial query; 0 if no episode can be drawn."""
    full_query: int


@dataclass(frozen=True, kw_only=True)
class Inspection:
    layout: dict[str, str]
    scheme: str
    sentences: int
    repeats: int
    tokens: int
    longest_sentence: int
    entities: int
    types: dict[str, int]
    """The entities of each, the commonest first."""
    sentences_by_type: dict[str, int]
    """Without repeats, as episodes see them."""
    repairs: dict[str, int]
    episodes: list[Capacity]


def inspect_corpus(corpus: Corpus) -> Inspection:
    distinct = without_repeats(corpus.sentences)
    entities = Counter(name for sentence in corpus.sentences for name in sentence.mentions)
    holders = Counter(name for sentence in distinct for name in set(sentence.mentions))
    types = dict(sorted(entities.items(), key=lambda item: (-item[1], item[0])))
    lengths = [len(sentence.words) for sentence in corpus.sentences]
    ways = sorted({min(ways, len(holders)) for ways in (*_USUAL_WAYS, len(holders))} - {0})
    return Inspection(
        layout=corpus.layout,
        scheme=corpus.scheme,
        sentences=len(lengths),
        repeats=len(lengths) - len(distinct),
        tokens=sum(lengths),
        longest_sentence=max(lengths),
        entities=entities.total(),
        types=types,
        sentences_by_type={name: holders[name] for name in types},
        repairs=corpus.repairs,
        episodes=[_capacity(distinct, each) for each in ways],
    )


def _capacity(sentences: list[Sentence], ways: int) -> Capacity:
    """From the sampler itself, with its default settings."""
    sampler = Sampler(sentences, Episodes(ways=ways), "")
    shots, query = TRIAL_SHOTS, sampler.query_size
    try:
        for index in range(TRIAL_EPISODES):
            draw = sampler.draw(index, max(shots, 1))
            shots, query = min(shots, draw.support_shortfall.count(0)), min(query, len(draw.query))
    except InputError:
        shots = query = 0
    return Capacity(ways, shots, query, sampler.query_size)

"""Predicted tags to records, whoever predicted them."""

from collections.abc import Sequence

import numpy as np

from hpc_ner.data.ragged import Ints, lengths_of, starts_of
from hpc_ner.data.store import Episode
from hpc_ner.report.metrics import count_entities
from hpc_ner.report.records import Record


def make_records(
    episodes: Sequence[Episode],
    gold_sentences: Sequence[Ints],
    predictions: Sequence[Ints],
    unaligned: Ints,
    cell: str,
    precision: str,
) -> list[Record]:
    """`gold_sentences` holds the tags of all query sentences, `predictions` those of each episode, in the file's
    numbers. `unaligned` is [episodes, the file's types]."""
    gold, sentence_lengths = np.concatenate(gold_sentences), lengths_of(gold_sentences)
    predicted, episode_words = np.concatenate(predictions), lengths_of(predictions)
    counts = count_entities(gold, predicted, sentence_lengths, episode_words, unaligned.shape[1])
    correct_words = np.add.reduceat(gold == predicted, starts_of(episode_words))
    exact = np.logical_and.reduceat(gold == predicted, starts_of(sentence_lengths))
    exact_sentences = np.add.reduceat(exact, starts_of(lengths_of([episode.query for episode in episodes])))
    return [
        Record(
            cell=cell,
            episode=episode.index,
            counts=counts[at],
            unaligned=unaligned[at],
            predicted=predictions[at],
            correct_words=int(correct_words[at]),
            exact_sentences=int(exact_sentences[at]),
            precision=precision,
        )
        for at, episode in enumerate(episodes)
    ]

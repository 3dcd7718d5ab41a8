"""Exact-match entity scores on arrays of tag numbers. They equal seqeval's default mode."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hpc_ner.data.ragged import Ints, lengths_of, starts_of

Floats = NDArray[np.float64]
CORRECT, PREDICTED, GOLD = range(3)
"""The last axis of entity counts."""
ERROR_KINDS = ("missed", "spurious", "boundary", "type")


def find_spans(tags: Ints, sentence_lengths: Ints) -> tuple[Ints, Ints, Ints]:
    """First word, last word and type of each entity. One may open with `I-`, as in conlleval."""
    types = (tags + 1) // 2
    continues = (tags > 0) & (tags % 2 == 0) & (types == np.roll(types, 1))
    continues[starts_of(sentence_lengths)] = False
    firsts = np.flatnonzero((tags > 0) & ~continues)
    lasts = np.flatnonzero((tags > 0) & ~np.roll(continues, -1))
    return firsts, lasts, types[firsts] - 1


def _match_entities(gold: Ints, predicted: Ints, sentence_lengths: Ints, types: int) -> list[tuple[Ints, Ints]]:
    """The first word and the type of the correct, the predicted and the gold entities."""
    gold_firsts, gold_lasts, gold_types = find_spans(gold, sentence_lengths)
    firsts, lasts, kinds = find_spans(predicted, sentence_lengths)
    gold_at = np.full(len(gold), -1)
    gold_at[gold_firsts] = gold_lasts * types + gold_types
    right = gold_at[firsts] == lasts * types + kinds
    return [(firsts[right], kinds[right]), (firsts, kinds), (gold_firsts, gold_types)]


def count_entities(gold: Ints, predicted: Ints, sentence_lengths: Ints, episode_words: Ints, types: int) -> Ints:
    """[episodes, types, 3] for episodes laid end to end, with `episode_words` words each."""
    episode_of = np.repeat(np.arange(len(episode_words)), episode_words)
    tallies = [
        np.bincount(episode_of[firsts] * types + kinds, minlength=len(episode_words) * types)
        for firsts, kinds in _match_entities(gold, predicted, sentence_lengths, types)
    ]
    return np.stack(tallies, axis=-1).reshape(len(episode_words), types, 3)


def with_unaligned(counts: Ints, unaligned: Ints) -> Ints:
    """`counts`, in which each generated entity that matches no words is a false prediction."""
    return counts + unaligned[..., None] * (np.arange(3) == PREDICTED)


def leave_one_out_f1(counts: Ints, gold: Ints, predicted: Ints, sentence_lengths: Ints, query_sizes: Ints) -> Floats:
    """For each query sentence, its episode's macro F1 without it. Only the types that it holds are scored again."""
    types, sentences = counts.shape[1], len(sentence_lengths)
    sentence_of = np.repeat(np.arange(sentences), sentence_lengths)
    entities = _match_entities(gold, predicted, sentence_lengths, types)
    keys = [sentence_of[firsts] * types + kinds for firsts, kinds in entities]
    held, places = np.unique(np.concatenate(keys), return_inverse=True)
    removed = np.bincount(3 * places + np.repeat(np.arange(3), lengths_of(keys)), minlength=3 * len(held))
    episode_of, (sentence, kind) = np.repeat(np.arange(len(counts)), query_sizes), np.divmod(held, types)
    before = counts[episode_of[sentence], kind]
    after = before - removed.reshape(-1, 3)
    lost_f1 = np.bincount(sentence, type_f1(before) - type_f1(after), sentences)
    lost_types = np.bincount(sentence, after[:, PREDICTED] + after[:, GOLD] == 0, sentences)
    f1_sum, present = type_f1(counts).sum(axis=1), counts.any(axis=2).sum(axis=1)
    return ratio(f1_sum[episode_of] - lost_f1, present[episode_of] - lost_types)


def count_errors(gold: Ints, predicted: Ints, sentence_lengths: Ints) -> Ints:
    """A number for each of `ERROR_KINDS`. Spurious counts predictions; the others, gold entities not found."""
    # Most words are O to both, and each run of the others can stand for a sentence.
    tagged = (gold | predicted) > 0
    opens = tagged & ~np.roll(tagged, 1)
    opens[starts_of(sentence_lengths)] = True
    gold, predicted, opens = gold[tagged], predicted[tagged], opens[tagged]
    run_lengths = np.diff(np.flatnonzero(opens), append=len(gold))
    gold_firsts, gold_lasts, gold_types = find_spans(gold, run_lengths)
    firsts, lasts, _ = find_spans(predicted, run_lengths)
    last_at = np.full(len(gold), -1)
    last_at[firsts] = lasts
    same_span = last_at[gold_firsts] == gold_lasts
    missed = _untouched(gold_firsts, gold_lasts, predicted)
    other_type = same_span & ((predicted[gold_firsts] - 1) // 2 != gold_types)
    return np.array(
        [kind.sum() for kind in (missed, _untouched(firsts, lasts, gold), ~missed & ~same_span, other_type)]
    )


def _untouched(firsts: Ints, lasts: Ints, other_tags: Ints) -> NDArray[np.bool_]:
    tagged = np.flatnonzero(other_tags)
    return np.asarray(np.searchsorted(tagged, firsts) == np.searchsorted(tagged, lasts, side="right"))


def ratio(part: NDArray[np.number], whole: NDArray[np.number] | np.number) -> Floats:
    return np.asarray(part / np.maximum(whole, 1), dtype=np.float64)


def type_f1(counts: Ints) -> Floats:
    return ratio(2 * counts[..., CORRECT], counts[..., PREDICTED] + counts[..., GOLD])


def macro_f1(counts: Ints) -> Floats:
    """[..., types, 3] to [...]: the mean over the types that occur in gold or predictions."""
    return ratio(type_f1(counts).sum(axis=-1), counts.any(axis=-1).sum(axis=-1))


def micro_f1(counts: Ints) -> Floats:
    return type_f1(counts.sum(axis=-2))


def seqeval_f1(gold: Ints, predicted: Ints, sentence_lengths: Ints, tag_names: Sequence[str]) -> float:
    """One episode's macro F1, from the authority itself."""
    from seqeval.metrics import f1_score

    ends = np.cumsum(sentence_lengths)[:-1]
    tagged = ([[tag_names[tag] for tag in part] for part in np.split(tags, ends)] for tags in (gold, predicted))
    return float(f1_score(*tagged, average="macro", zero_division=0))

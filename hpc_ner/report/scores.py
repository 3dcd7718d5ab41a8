"""A cell's records as numbers: columns with a row for each episode, and one row that sums them up."""

from collections import defaultdict
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpc_ner.data.ragged import Ints, lengths_of, starts_of
from hpc_ner.report.estimates import estimate
from hpc_ner.report.metrics import CORRECT, GOLD, PREDICTED, Floats, find_spans, macro_f1, micro_f1, ratio
from hpc_ner.report.results import CellResult
from hpc_ner.report.reuse import Reuse
from hpc_ner.run import CELL_COLUMNS

Row = dict[str, Any]
Columns = dict[str, NDArray[Any]]

_POOLED = ("entity_precision", "entity_recall", "false_per_empty_sentence")
EPISODE_COLUMNS = (
    *CELL_COLUMNS,
    *(
        "episode",
        "f1",
        "micro_f1",
        "accuracy",
        "f1_aligned",
        "unaligned_entities",
        "sentence_accuracy",
        "all_o_accuracy",
    ),
    *("correct_entities", "predicted_entities", "gold_entities", "query_sentences", "query_words"),
    *("support_sentences", "support_shortfall", "query_shortfall"),
    *_POOLED,
)
SUMMARY_COLUMNS = (
    *CELL_COLUMNS,
    *("episodes", "f1", "f1_std", "f1_ci_low", "f1_ci_high", "micro_f1", "episode_accuracy", "meta_accuracy"),
    *("pooled_f1", "sentence_accuracy", "all_o_accuracy", "planned_episodes", "ways", "distinct_query_sentences"),
    *(
        "f1_aligned",
        "unaligned_entities",
        "support_shortfall",
        "query_shortfall",
        "precision",
        "types",
        "episodes_id",
        "cell_id",
    ),
    *_POOLED,
)
_MEANS = [column for column in SUMMARY_COLUMNS if column in set(EPISODE_COLUMNS) - {*CELL_COLUMNS, *_POOLED}]


def episode_columns(result: CellResult) -> Columns:
    """`EPISODE_COLUMNS` without the cell's name."""
    records, episodes, shots = result.records, result.episodes, result.cell.shots
    if not records:
        return {}
    counts, totals = result.counts, result.counts.sum(axis=1)
    numbers, queries = np.array([own.episode for own in records]), [own.query for own in episodes]
    words, sentences = lengths_of([own.predicted for own in records]), lengths_of(queries)
    query = np.concatenate(queries)
    lengths, outside_words = result.file.tags.lengths[query], result.file.outside_words[query]
    outside, is_empty = np.add.reduceat(outside_words, starts_of(sentences)), outside_words == lengths
    columns: Columns = {
        "episode": numbers,
        "f1": macro_f1(counts),
        "micro_f1": micro_f1(counts),
        "accuracy": np.array([own.correct_words for own in records]) / words,
        "f1_aligned": macro_f1(result.aligned_counts),
        "unaligned_entities": result.unaligned.sum(axis=1),
        "sentence_accuracy": np.array([own.exact_sentences for own in records]) / sentences,
        "all_o_accuracy": outside / words,
        "correct_entities": totals[:, CORRECT],
        "predicted_entities": totals[:, PREDICTED],
        "gold_entities": totals[:, GOLD],
        "query_sentences": sentences,
        "query_words": words,
        "support_sentences": np.array([own.support_sizes[shots - 1] for own in episodes]),
        "support_shortfall": np.array([own.support_shortfall[shots - 1] for own in episodes]),
        "query_shortfall": result.file.query_shortfall[numbers],
        "empty_sentences": np.add.reduceat(is_empty, starts_of(sentences)),
        "false_in_empty": np.add.reduceat(_entities_in(result, lengths, is_empty), starts_of(sentences)),
    }
    return columns | _rates(columns)


def _entities_in(result: CellResult, lengths: Ints, is_chosen: NDArray[np.bool_]) -> Ints:
    """How many were predicted in each query sentence; 0 for those not chosen."""
    found = np.zeros_like(lengths)
    if is_chosen.any():
        predicted = result.predicted[np.repeat(is_chosen, lengths)]
        firsts = find_spans(predicted, lengths[is_chosen])[0]
        found[is_chosen] = np.diff(np.searchsorted(firsts, np.cumsum(lengths[is_chosen])), prepend=0)
    return found


def _rates(counts: Columns) -> Columns:
    """`_POOLED`, from each episode's counts or from their sums."""
    empty = counts["empty_sentences"]
    return {
        "entity_precision": ratio(counts["correct_entities"], counts["predicted_entities"]),
        "entity_recall": ratio(counts["correct_entities"], counts["gold_entities"]),
        "false_per_empty_sentence": np.where(empty, ratio(counts["false_in_empty"], empty), np.array(None)),
    }


def summary_row(result: CellResult, columns: Columns, influences: dict[str, Floats], reuse: Reuse | None) -> Row:
    """Scores are left out where there is nothing to compute them from."""
    summary = result.cell.columns | {
        "episodes": len(result.records),
        "planned_episodes": result.planned,
        "types": " ".join(result.file.types),
        "episodes_id": result.file.identity,
        "cell_id": result.cell.id,
    }
    if not columns:
        return summary
    summary |= {column: fmean(columns[column].tolist()) for column in _MEANS}
    sums = {name: own.sum(keepdims=True) for name, own in columns.items() if own.dtype.kind == "i"}
    summary |= {name: own.item() for name, own in _rates(sums).items()}
    accuracies, by_types = columns["accuracy"].tolist(), defaultdict(list)
    for episode, accuracy in zip(result.episodes, accuracies, strict=True):
        by_types[episode.types.tobytes()].append(accuracy)
    summary |= {
        "episode_accuracy": fmean(accuracies),
        "meta_accuracy": fmean(map(fmean, by_types.values())),
        "pooled_f1": float(macro_f1(result.counts.sum(axis=0))),
        "ways": len(result.episodes[0].types),
        "distinct_query_sentences": len(np.unique(np.concatenate([episode.query for episode in result.episodes]))),
        "precision": result.records[0].precision,
    }
    if len(accuracies) > 1:
        f1 = estimate({result.cell.seed: columns["f1"]}, [influences["f1"]], reuse)
        summary |= {"f1_std": f1.episode_std, "f1_ci_low": f1.low, "f1_ci_high": f1.high}
    return summary

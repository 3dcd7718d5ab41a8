"""A cell's records as numbers: columns with a row for each episode, and one row that sums them up."""

from collections import defaultdict
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpc_ner.data.ragged import lengths_of, starts_of
from hpc_ner.report.estimates import estimate
from hpc_ner.report.metrics import CORRECT, GOLD, PREDICTED, macro_f1, micro_f1
from hpc_ner.report.results import CellResult
from hpc_ner.run import CELL_COLUMNS

Row = dict[str, Any]
Columns = dict[str, NDArray[Any]]

EPISODE_COLUMNS = (
    *CELL_COLUMNS,
    *(
        "episode",
        "f1",
        "micro_f1",
        "accuracy",
        "f1_penalised",
        "unaligned_entities",
        "sentence_accuracy",
        "all_o_accuracy",
    ),
    *("correct_entities", "predicted_entities", "gold_entities", "query_sentences", "query_words"),
    *("support_sentences", "support_shortfall", "query_shortfall"),
)
SUMMARY_COLUMNS = (
    *CELL_COLUMNS,
    *("episodes", "f1", "f1_std", "f1_ci_low", "f1_ci_high", "micro_f1", "episode_accuracy", "meta_accuracy"),
    *("pooled_f1", "sentence_accuracy", "all_o_accuracy", "planned_episodes", "ways", "distinct_query_sentences"),
    *(
        "f1_penalised",
        "unaligned_entities",
        "support_shortfall",
        "query_shortfall",
        "precision",
        "types",
        "episodes_id",
        "cell_id",
    ),
)
_MEANS = [column for column in SUMMARY_COLUMNS if column in EPISODE_COLUMNS and column not in CELL_COLUMNS]


def episode_columns(result: CellResult) -> Columns:
    """`EPISODE_COLUMNS` without the cell's name."""
    records, episodes, shots = result.records, result.episodes, result.cell.shots
    if not records:
        return {}
    counts, unaligned = np.stack([own.counts for own in records]), np.stack([own.unaligned for own in records])
    totals, penalised = counts.sum(axis=1), counts.copy()
    penalised[..., PREDICTED] += unaligned
    numbers, queries = np.array([own.episode for own in records]), [own.query for own in episodes]
    words, sentences = lengths_of([own.predicted for own in records]), lengths_of(queries)
    outside = np.add.reduceat(result.file.outside_words[np.concatenate(queries)], starts_of(sentences))
    return {
        "episode": numbers,
        "f1": macro_f1(counts),
        "micro_f1": micro_f1(counts),
        "accuracy": np.array([own.correct_words for own in records]) / words,
        "f1_penalised": macro_f1(penalised),
        "unaligned_entities": unaligned.sum(axis=1),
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
    }


def summary_row(result: CellResult, columns: Columns) -> Row:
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
    accuracies, by_types = columns["accuracy"].tolist(), defaultdict(list)
    for episode, accuracy in zip(result.episodes, accuracies, strict=True):
        by_types[episode.types.tobytes()].append(accuracy)
    summary |= {
        "episode_accuracy": fmean(accuracies),
        "meta_accuracy": fmean(map(fmean, by_types.values())),
        "pooled_f1": float(macro_f1(np.sum([record.counts for record in result.records], axis=0))),
        "ways": len(result.episodes[0].types),
        "distinct_query_sentences": len(np.unique(np.concatenate([episode.query for episode in result.episodes]))),
        "precision": result.records[0].precision,
    }
    if len(accuracies) > 1:
        f1 = estimate({result.cell.seed: columns["f1"]})
        summary |= {"f1_std": f1.episode_std, "f1_ci_low": f1.low, "f1_ci_high": f1.high}
    return summary

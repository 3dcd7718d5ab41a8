"""A cell's records as rows of numbers: one for each episode, and one that sums them up."""

from collections import defaultdict
from statistics import fmean
from typing import Any

import numpy as np
from scipy.special import stdtrit

from hpc_ner.report.metrics import CORRECT, GOLD, PREDICTED, macro_f1, micro_f1
from hpc_ner.report.results import CellResult
from hpc_ner.run import CELL_COLUMNS

Row = dict[str, Any]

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


def episode_rows(result: CellResult) -> list[Row]:
    rows = []
    for record, episode in zip(result.records, result.episodes, strict=True):
        words, totals = len(record.predicted), record.counts.sum(axis=0).tolist()
        penalised = record.counts.copy()
        penalised[:, PREDICTED] += record.unaligned
        rows.append(
            result.cell.columns
            | {
                "episode": record.episode,
                "f1": float(macro_f1(record.counts)),
                "micro_f1": float(micro_f1(record.counts)),
                "accuracy": record.correct_words / words,
                "f1_penalised": float(macro_f1(penalised)),
                "unaligned_entities": int(record.unaligned.sum()),
                "sentence_accuracy": record.exact_sentences / len(episode.query),
                "all_o_accuracy": int(result.file.outside_words[episode.query].sum()) / words,
                "correct_entities": totals[CORRECT],
                "predicted_entities": totals[PREDICTED],
                "gold_entities": totals[GOLD],
                "query_sentences": len(episode.query),
                "query_words": words,
                "support_sentences": len(episode.support_at(result.cell.shots)),
                "support_shortfall": int(episode.support_shortfall[result.cell.shots - 1]),
                "query_shortfall": int(result.file.query_shortfall[episode.index]),
            }
        )
    return rows


def summary_row(result: CellResult, rows: list[Row]) -> Row:
    """Scores are left out where there is nothing to compute them from."""
    summary = result.cell.columns | {
        "episodes": len(rows),
        "planned_episodes": result.planned,
        "types": " ".join(result.file.types),
        "episodes_id": result.file.identity,
        "cell_id": result.cell.id,
    }
    if not rows:
        return summary
    summary |= {column: fmean(row[column] for row in rows) for column in _MEANS}
    by_types = defaultdict(list)
    for episode, row in zip(result.episodes, rows, strict=True):
        by_types[episode.types.tobytes()].append(row["accuracy"])
    summary |= {
        "episode_accuracy": fmean(row["accuracy"] for row in rows),
        "meta_accuracy": fmean(map(fmean, by_types.values())),
        "pooled_f1": float(macro_f1(np.sum([record.counts for record in result.records], axis=0))),
        "ways": len(result.episodes[0].types),
        "distinct_query_sentences": len(np.unique(np.concatenate([episode.query for episode in result.episodes]))),
        "precision": result.records[0].precision,
    }
    if len(rows) > 1:
        deviation = float(np.std([row["f1"] for row in rows], ddof=1))
        margin = float(stdtrit(len(rows) - 1, 0.975)) * deviation / len(rows) ** 0.5
        low, high = max(0.0, summary["f1"] - margin), min(1.0, summary["f1"] + margin)
        summary |= {"f1_std": deviation, "f1_ci_low": low, "f1_ci_high": high}
    return summary

"""Predictions as JSON Lines, for scoring or reading with other tools."""

import json
from pathlib import Path

from hpc_ner.errors import InputError
from hpc_ner.report.results import read_results
from hpc_ner.run import Run
from hpc_ner.storage import writing


def export_predictions(run: Run, path: Path) -> int:
    """Returns the number of lines: one for each query sentence of each recorded episode."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Give the name of the file to write.")
    lines = 0
    with writing(path.resolve()) as aside, aside.open("w", encoding="utf-8") as output:
        for result in read_results(run):
            for record, episode in zip(result.records, result.episodes, strict=True):
                head = result.cell.columns | {"episode": record.episode}
                tags = (result.file.tag_names[tag] for tag in record.predicted.tolist())
                for words, gold in map(result.file.sentence, episode.query.tolist()):
                    line = head | {"tokens": words, "gold": gold, "predicted": [next(tags) for _ in words]}
                    output.write(json.dumps(line) + "\n")
                    lines += 1
    return lines

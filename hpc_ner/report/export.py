"""Predictions and episodes as JSON Lines, for other tools and systems."""

import json
import re
from pathlib import Path

from hpc_ner.data.fewnerd import as_part
from hpc_ner.data.store import EpisodeFile
from hpc_ner.errors import InputError
from hpc_ner.report.outside_episodes import EpisodeSet, list_episode_sets
from hpc_ner.report.outside_store import path_safe
from hpc_ner.report.results import read_results
from hpc_ner.run import CELL_COLUMNS, Run
from hpc_ner.storage import writing

_KEY = re.compile(rb'"(\w+)":')
_EPISODE_KEYS = set(b"dataset language shots episode episodes_id types support query word label bio".split())
_PREDICTION_KEYS = {key.encode() for key in (*CELL_COLUMNS, "episode", "tokens", "gold", "predicted")}


def export_predictions(run: Run, path: Path) -> int:
    """Returns the number of lines: one for each query sentence of each recorded episode."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Give the name of the file to write.")
    if path.exists() and not _holds_only(path, _PREDICTION_KEYS):
        raise InputError(
            f"{path} is not an earlier export, and would be lost. Choose another name. To read it in, use score."
        )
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


def export_episodes(run: Run, folder: Path) -> list[Path]:
    """A file for each dataset, language and number of shots; and for each protocol, where they test on other types."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder to write the episode files in.")
    plan = run.read_plan()
    sets, files = list_episode_sets(run, plan), {}
    for tested in sets:
        names = [tested.dataset, tested.language, *tested.held_out_by, f"{tested.shots}shot"]
        files[folder / f"{'.'.join(map(path_safe, names))}.jsonl"] = tested
    for path in files:
        if path.exists() and not _holds_only(path, _EPISODE_KEYS):
            raise InputError(f"{path} holds more than exported episodes, which would be lost. Choose another folder.")
    for path, tested in files.items():
        _write_episodes(run, tested, plan.config.episodes.test, path)
    return list(files)


def _holds_only(path: Path, keys: set[bytes]) -> bool:
    """A script may have added its predictions to an earlier export."""
    with path.open("rb") as file:
        return all(set(_KEY.findall(line)) == keys for line in file)


def _write_episodes(run: Run, tested: EpisodeSet, count: int, path: Path) -> None:
    head = {"dataset": tested.dataset, "language": tested.language, "shots": tested.shots}
    with EpisodeFile(run.episodes(tested.file)) as file, writing(path) as aside, aside.open("w") as output:
        for episode in map(file.episode, range(count)):
            line = head | {
                "episode": episode.index,
                "episodes_id": tested.identity,
                "types": [file.types[number] for number in episode.types],
                "support": as_part(list(map(file.sentence, episode.support_at(tested.shots).tolist()))),
                "query": as_part(list(map(file.sentence, episode.query.tolist()))),
            }
            # ASCII, since Few-NERD's loader reads in the locale's encoding.
            output.write(json.dumps(line) + "\n")

"""Records of a chosen skill, so that a report can be tested on a grid of any size without running a model."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np

from hpc_ner.data.store import EpisodeFile
from hpc_ner.report.counting import make_records
from hpc_ner.report.records import write_records
from hpc_ner.run import Model
from hpc_ner.storage import digest, keyed_seed, write_json

BLOCK = 20


def plan_only(study, *overrides):
    """Real episodes and a real plan, for models that are never staged."""

    def models(run, config, files):
        pieces = {"tokenizer": "none", "prefix": [], "suffix": [], "separator": [], "window": 1}
        return {
            name: Model(id=digest(source), source=source, revision="f00d", family="subword", **pieces)
            for name, source in config.models.items()
        }

    with patch("hpc_ner.cluster.planning._prepare_models", models):
        return study.prepare(*overrides)


def fill(run, plan, skill, recorded=lambda cell: None):
    """`skill(cell)` is the chance that a word of an entity is tagged right; `recorded(cell)` caps its episodes."""
    for task in plan.tasks:
        if task.training:
            rng = np.random.default_rng(keyed_seed(task.name))
            top = skill(task.evaluations[0].cells[0])
            curve = [{"episode": 200 * at, "f1": top * (1 - 0.7**at) + 0.02 * rng.random()} for at in range(1, 15)]
            write_json(run.training(task) / "history.json", {"validations": curve, "seconds": 600})
        for evaluation in task.evaluations:
            with EpisodeFile(run.episodes(evaluation.episodes)) as file:
                episodes = list(map(file.episode, range(plan.config.episodes.test)))
                tags = np.split(file.tags.values[:].astype(np.int64), file.tags.offsets[1:-1])
            golds = [[tags[number] for number in episode.query] for episode in episodes]
            cells = {cell.id: cell for cell in evaluation.cells}.values()
            own = [_records(cell, episodes, golds, len(file.types), skill(cell))[: recorded(cell)] for cell in cells]
            for start in range(0, len(episodes), BLOCK):
                if block := [record for records in own for record in records[start : start + BLOCK]]:
                    write_records(run.records(evaluation), block, {"hardware": "abacus", "torch": "0.1"})
    return run


def _records(cell, episodes, golds, types, skill):
    rng = np.random.default_rng(keyed_seed(cell.columns))
    predictions = []
    for episode, sentences in zip(episodes, golds, strict=True):
        gold = np.concatenate(sentences)
        is_wrong = rng.random(len(gold)) < (1 - skill) * np.where(gold > 0, 1, 0.03)
        slips = rng.choice(episode.tag_numbers, len(gold)) * (rng.random(len(gold)) < 0.6)
        predictions.append(np.where(is_wrong, slips, gold))
    unaligned = np.zeros((len(episodes), types), dtype=np.int64)
    records = make_records(episodes, [own for one in golds for own in one], predictions, unaligned, cell.id, "fp32")
    seconds = 0.002 * cell.shots * (1 + keyed_seed(cell.model, cell.method) % 200)
    return [replace(record, seconds=seconds) for record in records]

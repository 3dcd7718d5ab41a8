"""The finished trainings behind some cells."""

from collections.abc import Iterable
from dataclasses import dataclass

from hpc_ner.report.collect import Scored
from hpc_ner.storage import read_json


@dataclass(frozen=True)
class _Point:
    episode: int
    f1: float


@dataclass(frozen=True)
class History:
    validations: list[_Point]
    seconds: float = 0.0

    @property
    def best(self) -> _Point:
        return max(self.validations, key=lambda point: point.f1)


@dataclass(frozen=True, kw_only=True)
class Trained:
    model: str
    protocol: str
    dataset: str
    languages: str
    seed: int
    history: History


def read_trainings(cells: Iterable[Scored]) -> list[Trained]:
    found: dict[str, Trained] = {}
    for own in cells:
        cell, task = own.cell, own.task
        if task and task.training and task.id not in found:
            path = own.run.training(task) / "history.json"
            if path.exists():
                found[task.id] = Trained(
                    model=cell.model,
                    protocol=cell.protocol,
                    dataset=own.training_dataset,
                    languages=" ".join(own.config.training_languages(cell.protocol, cell.language)),
                    seed=cell.seed,
                    history=read_json(path, History),
                )
    return list(found.values())

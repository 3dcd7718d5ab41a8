"""The shape of a grid, from the config alone: its cells, and which of them share a training."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from hpc_ner.config import Config
from hpc_ner.run import CELL_COLUMNS, Cell


@dataclass(frozen=True)
class Lesson:
    """What a model learns before the test. With the model and a seed it stands for one training."""

    protocol: str
    dataset: str
    languages: tuple[str, ...]


def list_cells(config: Config) -> Iterator[Cell]:
    grid = config.grid
    for model, dataset in product(grid.models, config.datasets):
        axes = (config.languages_of(dataset), grid.shots, grid.methods, config.protocols_of(dataset), grid.seeds)
        for values in product([model], [dataset], *axes):
            yield Cell(**dict(zip(CELL_COLUMNS, values, strict=True)))  # type: ignore[arg-type]


def lesson_of(config: Config, cell: Cell) -> Lesson | None:
    protocol = config.protocols[cell.protocol]
    if protocol.kind == "none":
        return None
    languages = tuple(config.training_languages(cell.protocol, cell.language))
    return Lesson(cell.protocol, protocol.source or cell.dataset, languages)


def _task_name(cell: Cell, lesson: Lesson | None) -> str:
    if lesson is None:
        return f"{cell.model} none"
    return f"{cell.model} {lesson.protocol} {lesson.dataset} {'+'.join(lesson.languages)} seed {cell.seed}"


def group_tasks(config: Config) -> dict[str, list[Cell]]:
    """Each task's cells, by its name."""
    tasks: dict[str, list[Cell]] = {}
    for cell in list_cells(config):
        tasks.setdefault(_task_name(cell, lesson_of(config, cell)), []).append(cell)
    return tasks


def describe_ranks(config: Config) -> list[str]:
    """What several GPUs a task mean for each training."""
    ranks, lines = config.cluster.gpus_per_task, []
    for name in config.grid.protocols if ranks > 1 else ():
        if config.protocols[name].kind != "none":
            batch = config.protocols[name].train.episodes_per_step
            advice = "" if batch % ranks == 0 else f" Some will wait, as {batch} is no multiple of {ranks}."
            lines.append(f"{name}: {ranks} ranks share the same {batch} episodes a step that one would take.{advice}")
    return lines

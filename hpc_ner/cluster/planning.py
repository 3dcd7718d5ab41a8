"""From a config to a prepared run: episodes drawn and tokenized, models staged, every piece of work named."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import ceil

from omegaconf import OmegaConf

from hpc_ner import console
from hpc_ner.config import Config, Role
from hpc_ner.data.drawing import Drawn, EpisodeDrawer
from hpc_ner.data.splits import find_split
from hpc_ner.data.staging import stage_model
from hpc_ner.data.tokenizing import find_tokenized, tokenize, tokenizing_process
from hpc_ner.run import Cell, Evaluation, Model, Plan, Run, Task, Training
from hpc_ner.storage import digest, write_json, writing

# Raise a number whenever a change alters that part's results: stored ones are then computed again.
ENCODER_VERSION = 1
TRAINER_VERSION = 1
METHOD_VERSIONS = {"paper": 1, "ridge": 1}


@dataclass(frozen=True)
class Lesson:
    """What a model learns before the test. With the model and a seed it stands for one training."""

    protocol: str
    dataset: str
    languages: tuple[str, ...]


def list_cells(config: Config) -> Iterator[Cell]:
    grid = config.grid
    for model, dataset in product(grid.models, config.datasets):
        for language, shots, method, protocol, seed in product(
            config.languages_of(dataset), grid.shots, grid.methods, grid.protocols, grid.seeds
        ):
            yield Cell(
                model=model,
                dataset=dataset,
                language=language,
                shots=shots,
                method=method,
                protocol=protocol,
                seed=seed,
            )


def lesson_of(config: Config, cell: Cell) -> Lesson | None:
    protocol = config.protocols[cell.protocol]
    if protocol.kind == "none":
        return None
    return Lesson(cell.protocol, cell.dataset, tuple(sorted(set(protocol.train.languages or [cell.language]))))


def task_name(cell: Cell, lesson: Lesson | None) -> str:
    if lesson is None:
        return f"{cell.model} {cell.protocol}"
    return f"{cell.model} {lesson.protocol} {lesson.dataset} {'+'.join(lesson.languages)} seed {cell.seed}"


def prepare(run: Run, config: Config) -> Plan:
    """Does only what the run folder lacks."""
    cells = list(list_cells(config))
    with console.working("Drawing episodes"):
        tests, lessons = _draw_episodes(run, config, cells)
    files = [*tests.values(), *(drawn for roles in lessons.values() for own in roles.values() for drawn in own)]
    models = _prepare_models(run, config, sorted({drawn.name for drawn in files}))

    tasks: dict[str, Task] = {}
    evaluations: dict[str, Evaluation] = {}
    for cell in cells:
        lesson = lesson_of(config, cell)
        task = _plan_task(config, cell, models[cell.model], lesson, lessons[lesson] if lesson else {})
        task = tasks.setdefault(task.id, task)
        test = tests[cell.dataset, cell.language]
        if (evaluation_id := digest(task.id, test.identity)) not in evaluations:
            evaluations[evaluation_id] = Evaluation(id=evaluation_id, episodes=test.name, cells=[])
            task.evaluations.append(evaluations[evaluation_id])
        method = (cell.method, METHOD_VERSIONS[cell.method], getattr(config.methods, cell.method))
        evaluations[evaluation_id].cells.append(replace(cell, id=digest(evaluation_id, method, cell.shots, cell.seed)))

    plan = Plan(config=config, tasks=sorted(tasks.values(), key=lambda task: task.training is None))
    with writing(run.root / "resolved.yaml") as aside:
        aside.write_text(OmegaConf.to_yaml(config), encoding="utf-8")
    write_json(run.plan, plan)
    return plan


def _draw_episodes(
    run: Run, config: Config, cells: list[Cell]
) -> tuple[dict[tuple[str, str], Drawn], dict[Lesson, dict[Role, list[Drawn]]]]:
    # Every file is found before any is read, so a wrong path is told at once.
    pairs = dict.fromkeys((cell.dataset, cell.language) for cell in cells)
    test_splits = {pair: find_split(config, *pair, "test") for pair in pairs}
    served: dict[Lesson, dict[tuple[str, str], None]] = {}
    for cell in cells:
        if lesson := lesson_of(config, cell):
            served.setdefault(lesson, {})[cell.dataset, cell.language] = None
    roles: tuple[Role, ...] = ("train", "val")
    lesson_splits = {
        lesson: {
            role: [
                find_split(config, lesson.dataset, language, role, tuple(test_splits[pair].file for pair in tested))
                for language in lesson.languages
            ]
            for role in roles
        }
        for lesson, tested in served.items()
    }

    drawer = EpisodeDrawer(run, config.episodes)
    most_shots = (max(config.grid.shots),)
    tests = {pair: drawer.draw(split, config.episodes.test, most_shots) for pair, split in test_splits.items()}
    lessons: dict[Lesson, dict[Role, list[Drawn]]] = {}
    for lesson, splits in lesson_splits.items():
        train = config.protocols[lesson.protocol].train
        counts = {"train": train.max_episodes, "val": config.episodes.val}
        lessons[lesson] = {
            role: [drawer.draw(split, ceil(counts[role] / len(own)), tuple(train.shots)) for split in own]
            for role, own in splits.items()
        }
    for label, notes in drawer.notes.items():
        console.say(f"{label}: " + ", ".join(f"{count:,} {what}" for what, count in notes.items() if count))
    return tests, lessons


def _prepare_models(run: Run, config: Config, episode_files: list[str]) -> dict[str, Model]:
    models = {}
    with tokenizing_process() as worker:
        for name, source in config.models.items():
            with console.working(f"Staging {name} and tokenizing"):
                staged = stage_model(run, source)
                model = find_tokenized(run, staged, episode_files)
                model = model or worker.submit(tokenize, run, staged, episode_files).result()
                models[name] = replace(model, source=staged.source, revision=staged.revision)
    return models


def _plan_task(config: Config, cell: Cell, model: Model, lesson: Lesson | None, drawn: dict[Role, list[Drawn]]) -> Task:
    identity: list[object] = [ENCODER_VERSION, model.id, model.tokenizer, config.precision]
    training = None
    if lesson:
        settings = config.protocols[lesson.protocol].train
        names = {role: [file.name for file in files] for role, files in drawn.items()}
        training = Training(settings=settings, seed=cell.seed, train=names["train"], val=names["val"])
        identity += [
            TRAINER_VERSION,
            METHOD_VERSIONS["paper"],
            config.methods.paper,
            {key: value for key, value in vars(settings).items() if key not in ("languages", "checkpoint_every_s")},
            {role: [file.identity for file in files] for role, files in drawn.items()},
            config.episodes.val,
            cell.seed,
        ]
    return Task(id=digest(identity), name=task_name(cell, lesson), model=model, training=training)

"""From a config to a prepared run: episodes drawn and tokenized, models staged, every piece of work named."""

import math
from dataclasses import replace

from hpc_ner import console
from hpc_ner.cluster.curriculum import Curriculum, draw_curriculum, test_of
from hpc_ner.cluster.estimate import Estimator
from hpc_ner.cluster.layout import lesson_of
from hpc_ner.config import Config
from hpc_ner.config_loading import save_config
from hpc_ner.data.drawing import EpisodeDrawer
from hpc_ner.data.staging import stage_model
from hpc_ner.data.tokenizing import find_tokenized, tokenize, tokenizing_process
from hpc_ner.errors import InputError
from hpc_ner.identity import ENCODER_VERSION, TRAINER_VERSION, hashed_settings
from hpc_ner.method_identity import method_identity
from hpc_ner.run import Cell, Evaluation, Model, Plan, Run, Task, Training
from hpc_ner.storage import digest, write_json


def prepare(run: Run, config: Config) -> Plan:
    """Does only what the run folder lacks."""
    estimator, drawer = Estimator(config), EpisodeDrawer(run, config)
    cells = [cell for own in estimator.tasks.values() for cell in own]
    with console.working("Drawing episodes"):
        curriculum = draw_curriculum(config, cells, drawer)
    for label, notes in drawer.notes.items():
        console.say(f"{label}: " + ", ".join(f"{count:,} {what}" for what, count in notes.items() if count))
    models = _prepare_models(run, config, curriculum.files)

    tasks: dict[str, Task] = {}
    evaluations: dict[str, Evaluation] = {}
    for name, own in estimator.tasks.items():
        planned = _plan_task(config, name, own[0], models[own[0].model], curriculum)
        task = tasks.setdefault(planned.id, replace(planned, cost=estimator.seconds(own)))
        methods = {method: digest(method_identity(config, method, task.model)) for method in config.grid.methods}
        for cell in own:
            test = curriculum.tests[test_of(config, cell)]
            if (evaluation_id := digest(task.id, test.identity)) not in evaluations:
                evaluations[evaluation_id] = Evaluation(id=evaluation_id, episodes=test.name, cells=[])
                task.evaluations.append(evaluations[evaluation_id])
            cell_id = digest(evaluation_id, methods[cell.method], cell.shots, cell.seed)
            evaluations[evaluation_id].cells.append(replace(cell, id=cell_id))

    earlier = _earlier_indices(run)
    ordered = sorted(tasks.values(), key=lambda task: (earlier.get(task.id, len(earlier)), -task.cost))
    plan = Plan(config=config, tasks=ordered)
    save_config(config, run.root / "resolved.yaml")
    write_json(run.plan, plan)
    return plan


def _earlier_indices(run: Run) -> dict[str, int]:
    """A wider grid keeps the numbers by which people know its tasks."""
    try:
        return {task.id: index for index, task in enumerate(run.read_plan().tasks)}
    except InputError:
        return {}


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


def _plan_task(config: Config, name: str, cell: Cell, model: Model, curriculum: Curriculum) -> Task:
    identity: list[object] = [ENCODER_VERSION, model.id, model.tokenizer, config.precision]
    lesson, training = lesson_of(config, cell), None
    if lesson:
        protocol, drawn = config.protocols[lesson.protocol], curriculum.lessons[lesson]
        objective = protocol.train.objective
        if model.family == "seq2seq" and objective != "maml" and (objective, protocol.kind) != ("supervised", "seen"):
            raise InputError(
                f"{cell.model} writes its answers, so train.objective={objective} cannot teach it under "
                f"{cell.protocol}. Use maml, or supervised under a protocol of kind seen."
            )
        # A task whose last save outlasts the time limit's warning must still get somewhere.
        longest_s = 15 * config.cluster.timeout_min if config.cluster.backend == "slurm" else math.inf
        training = Training(
            settings=replace(protocol.train, checkpoint_every_s=min(protocol.train.checkpoint_every_s, longest_s)),
            seed=cell.seed,
            keeps_head=protocol.kind == "seen" and protocol.train.objective != "prototypical",
            train=[file.name for file in drawn["train"]],
            val=[file.name for file in drawn["val"]],
        )
        identity += [
            TRAINER_VERSION,
            method_identity(config, "paper", model) | {"decoding": None},  # validation has its own
            hashed_settings(protocol.train) | {"languages": None, "checkpoint_every_s": None, "keep_weights": None},
            {role: [file.identity for file in files] for role, files in drawn.items()},
            (training.keeps_head, config.episodes.val, cell.seed),
        ]
    return Task(id=digest(identity), name=name, model=model, training=training)

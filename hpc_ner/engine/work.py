"""A task's computation: train if there are no weights yet, then evaluate what has no record."""

import logging
from importlib.metadata import version

import torch
import transformers

from hpc_ner import __version__
from hpc_ner.config import Config
from hpc_ner.engine.checkpoints import load_weights
from hpc_ner.engine.evaluate import evaluate
from hpc_ner.engine.hardware import choose_hardware
from hpc_ner.engine.progress import Reporter
from hpc_ner.engine.train import train
from hpc_ner.methods.registry import build_methods
from hpc_ner.models.encoder import Encoder
from hpc_ner.report.records import missing_episodes, write_records
from hpc_ner.run import Run, Task

log = logging.getLogger(__name__)


def do_work(run: Run, config: Config, task: Task, reporter: Reporter) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    hardware = choose_hardware(run, config)
    log.info("%s on %s in %s, %d threads", task.name, hardware.name, hardware.precision, torch.get_num_threads())
    if task.training and not run.weights(task).exists():
        train(run, task, config.methods.paper, hardware, reporter)
    else:
        reporter.update(resumed_from=reporter.progress.train_episode)

    encoder = Encoder(run.model(task.model.id), task.model).place(hardware.device, hardware.dtype, learning=False)
    methods = build_methods(config.methods, load_weights(run.weights(task), encoder) if task.training else None)
    versions = {name: version(name) for name in ("torch", "transformers", "deepspeed")}
    provenance = {"hardware": hardware.name, "hpc_ner": __version__, **versions}
    for evaluation in task.evaluations:
        missing = missing_episodes(run, evaluation, config.episodes.test)
        # Cells that differ only in name share an id, and are computed once.
        cells = {cell.id: cell for cell in evaluation.cells if missing[cell.id]}
        wanted = {cell: missing[cell.id] for cell in cells.values()}
        with run.open_tokenized(evaluation.episodes, task.model) as file, torch.no_grad():
            for records in evaluate(encoder, methods, file, wanted, hardware.precision):
                write_records(run.records(evaluation), records, provenance)
                reporter.update(evaluated=reporter.progress.evaluated + len(records))
                first = evaluation.cells[0]
                log.info("Recorded %s %s up to episode %d", first.dataset, first.language, records[-1].episode)

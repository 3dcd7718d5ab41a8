"""A task's computation: train if there are no weights yet, then evaluate what has no record."""

import gc
import itertools
import logging
import os
import sys
import time
from functools import cache, partial
from importlib.metadata import version

import torch

from hpc_ner import __version__
from hpc_ner.config import Config
from hpc_ner.engine import signals
from hpc_ner.engine.checkpoints import drop_training_state
from hpc_ner.engine.evaluate import evaluate, split_blocks
from hpc_ner.engine.hardware import Hardware, choose_hardware
from hpc_ner.engine.loading import load_tested, quieten_libraries
from hpc_ner.engine.progress import Reporter
from hpc_ner.engine.ranks import Ranks
from hpc_ner.engine.train import train
from hpc_ner.methods.registry import build_method
from hpc_ner.models.views import value_maps
from hpc_ner.report.model_notes import IS_CAUSAL, LACKS_VALUE_PROJECTIONS, describe_vectors
from hpc_ner.report.records import join_records, missing_episodes, write_records
from hpc_ner.run import Run, Task

log = logging.getLogger(__name__)


def do_work(run: Run, config: Config, task: Task, rank: int, meeting_file: str | None) -> None:
    ranks = Ranks(rank, config.cluster.gpus_per_task if meeting_file else 1, meeting_file)
    # Not every site confines a job to the cores that it asked for.
    cores = min(torch.get_num_threads(), int(os.environ.get("SLURM_CPUS_PER_TASK", sys.maxsize)))
    torch.set_num_threads(max(1, cores // ranks.count))
    quieten_libraries()
    hardware, reporter = choose_hardware(run, config, ranks), Reporter(run, task, silent=not ranks.is_first)
    log.info(
        "%s on %d x %s in %s, threads: %d",
        task.name,
        ranks.count,
        hardware.name,
        hardware.precision,
        torch.get_num_threads(),
    )
    if task.training and not run.weights(task).exists():
        train(run, task, config.methods, hardware, ranks, reporter)
        if hardware.device.type == "cuda":
            log.info("Training took at most %.1f GB of the GPU", torch.cuda.max_memory_allocated() / 1e9)
        gc.collect()  # the engine's cycles hold the optimizer's memory
    else:
        reporter.update(resumed_from=run.read_progress(task).train_episode)
    if ranks.is_first:
        drop_training_state(run.training(task))
    reporter.update(evaluation_s=_evaluate(run, config, task, hardware, ranks))


@torch.no_grad()
def _evaluate(run: Run, config: Config, task: Task, hardware: Hardware, ranks: Ranks) -> float:
    """Returns the seconds that it took after loading."""
    encoder, taught = load_tested(run, task, hardware)
    encoder.before_pass = signals.beat
    method_of = cache(partial(build_method, settings=config.methods, encoder=encoder, taught=taught))
    versions = {name: version(name) for name in ("torch", "transformers", "deepspeed")}
    facts = {IS_CAUSAL: encoder.is_causal(), LACKS_VALUE_PROJECTIONS: not value_maps(encoder.network, [0])[0]}
    provenance = {"hardware": hardware.name, "hpc_ner": __version__, **versions, **facts}
    for note in describe_vectors(task.model.source, facts, config.grid.methods, config):
        log.info("%s", note)
    numbers, started = itertools.count(), time.perf_counter()
    for evaluation in task.evaluations:
        missing = missing_episodes(run, evaluation, config.episodes.test)
        # Cells that differ only in name share an id, and are computed once.
        cells = {cell.id: cell for cell in evaluation.cells if missing[cell.id]}
        wanted = {cell: missing[cell.id] for cell in cells.values()}
        methods = {cell.method: method_of(cell.method) for cell in wanted}
        with run.open_tokenized(evaluation.episodes, task.model) as file:
            blocks = [block for block in split_blocks(file, encoder) if ranks.takes(next(numbers))]
            for records in evaluate(encoder, methods, file, blocks, wanted, hardware.precision):
                write_records(run.records(evaluation), records, provenance)
                first = evaluation.cells[0]
                log.info("Recorded %s %s up to episode %d", first.dataset, first.language, records[-1].episode + 1)
        if ranks.is_first:
            join_records(run.records(evaluation))
    return time.perf_counter() - started

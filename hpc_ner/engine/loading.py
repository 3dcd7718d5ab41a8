"""A task's model as it is tested: the staged weights, then whatever its training left."""

import warnings
from functools import partial

import numpy as np
import transformers

from hpc_ner.data.ragged import Ints
from hpc_ner.data.store import EpisodeFile
from hpc_ner.engine.checkpoints import load_weights
from hpc_ner.engine.hardware import Hardware
from hpc_ner.methods.base import Taught
from hpc_ner.methods.heads import TrainedRows
from hpc_ner.models.encoder import Encoder
from hpc_ner.models.registry import load_encoder
from hpc_ner.run import Run, Task, Training


def quieten_libraries() -> None:
    warnings.simplefilter("ignore", FutureWarning)  # what the libraries say to each other
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def load_tested(run: Run, task: Task, hardware: Hardware) -> tuple[Encoder, Taught | None]:
    encoder = load_encoder(run.model(task.model.id), task.model).place(hardware.device, hardware.dtype, learning=False)
    if task.training is None:
        return encoder, None
    return encoder, taught_by(run, task.training, load_weights(run.weights(task), encoder))


def taught_by(run: Run, training: Training, rows: TrainedRows | None) -> Taught:
    return Taught(keeps_head=training.keeps_head, rows=rows, read_tags=partial(_read_tags, run, training))


def _read_tags(run: Run, training: Training) -> tuple[Ints, Ints]:
    tags, lengths = [], []
    for name in training.train:
        with EpisodeFile(run.episodes(name)) as file:
            tags.append(file.tags.values[:].astype(np.int64))
            lengths.append(file.tags.lengths)
    return np.concatenate(tags), np.concatenate(lengths)

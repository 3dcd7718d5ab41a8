"""Meta-training from start, or the last checkpoint, to the weights that are tested."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from hpc_ner.config import Paper, Train
from hpc_ner.data.store import TokenizedFile
from hpc_ner.engine.checkpoints import TrainState, Validation, load_checkpoint, save_checkpoint, save_weights
from hpc_ner.engine.embeddings import NarrowedEmbedding
from hpc_ner.engine.hardware import Hardware
from hpc_ner.engine.learner import Learner
from hpc_ner.engine.outer_loop import learning_rate_share, start_engine, take_step
from hpc_ner.engine.progress import Reporter
from hpc_ner.errors import WorkError
from hpc_ner.methods.paper import TrainedHead, xavier_head
from hpc_ner.models.encoder import Encoder
from hpc_ner.run import Run, Task, Training
from hpc_ner.storage import keyed_seed

log = logging.getLogger(__name__)


def train(run: Run, task: Task, method: Paper, hardware: Hardware, reporter: Reporter) -> None:
    training = task.training
    assert training is not None
    with ExitStack() as stack:
        train_files, val_files = (
            [stack.enter_context(run.open_tokenized(name, task.model)) for name in names]
            for names in (training.train, training.val)
        )
        encoder = Encoder(run.model(task.model.id), task.model).place(hardware.device, hardware.dtype, learning=True)
        types = sorted({name for file in train_files for name in file.types})
        generator = torch.Generator().manual_seed(keyed_seed(training.seed, "trained head"))
        head = TrainedHead(types, xavier_head(2 * len(types) + 1, encoder.width, generator)).to(hardware.device)
        specials = [*task.model.prefix, *task.model.suffix, encoder.network.config.pad_token_id or 0]
        pieces = np.concatenate([specials, *(file.distinct_pieces for file in train_files + val_files)])
        embedding = NarrowedEmbedding(encoder.network.get_input_embeddings(), pieces)

        learner = Learner(encoder, head, method, training)
        state = _learn(learner, training, train_files, val_files, run.training(task), reporter)
    embedding.widen(_decay_until(state.best.episode, training.settings))
    save_weights(run.weights(task), encoder, head, state)


def _learn(
    learner: Learner,
    training: Training,
    train_files: Sequence[TokenizedFile],
    val_files: Sequence[TokenizedFile],
    folder: Path,
    reporter: Reporter,
) -> TrainState:
    """Leaves the learner with its best weights."""
    settings = training.settings
    engine = start_engine(learner, learner.parameter_groups(), settings, learner.encoder.device)
    state, best_weights = load_checkpoint(folder, engine)
    reporter.update(train_episode=state.episode, resumed_from=state.episode)
    log.info("Training from episode %d of %d", state.episode, settings.max_episodes)
    saved_at = time.monotonic()
    while True:
        step = range(state.episode, min(state.episode + settings.episodes_per_step, settings.max_episodes))
        loss, gradients = _sum_gradients(learner, train_files, step, training.seed)
        take_step(engine, gradients, 1 / len(step))
        state.episode, state.loss_sum = step.stop, state.loss_sum + loss

        is_last = step.stop == settings.max_episodes
        if is_last or step.stop // settings.validate_every > step.start // settings.validate_every:
            _validate(learner, val_files, state)
            if state.validations_since_best == 0:
                best_weights = {
                    name: weight.detach().to("cpu", copy=True) for name, weight in learner.named_parameters()
                }
        if is_last or state.validations_since_best >= settings.patience:
            break
        if time.monotonic() - saved_at >= settings.checkpoint_every_s:
            save_checkpoint(folder, engine, state, best_weights)
            saved_at = time.monotonic()
        reporter.tick(train_episode=state.episode)
    reporter.update(train_episode=state.episode)
    for name, weight in learner.named_parameters():
        weight.detach().copy_(best_weights[name])
    return state


def _sum_gradients(
    learner: Learner, files: Sequence[TokenizedFile], step: range, seed: int
) -> tuple[float, Sequence[Tensor]]:
    losses: list[Tensor] = []
    total: Sequence[Tensor] = ()
    for number in step:
        index, language = divmod(number, len(files))
        file = files[language]
        for loss, gradients in learner.gradients(file, file.episode(index), keyed_seed(seed, "train", number)):
            losses.append(loss)
            total = [sum_.add_(more) for sum_, more in zip(total, gradients, strict=True)] if total else gradients
    loss_sum = float(torch.stack(losses).sum())
    if not math.isfinite(loss_sum):
        raise WorkError(f"The loss is {loss_sum} at training episode {step.start}. Lower train.encoder_lr.")
    return loss_sum, total


def _validate(learner: Learner, files: Sequence[TokenizedFile], state: TrainState) -> None:
    f1 = fmean(score for file in files for score in learner.validate(file))
    episodes = state.episode - (state.validations[-1].episode if state.validations else 0)
    state.validations.append(Validation(episode=state.episode, f1=f1, loss=state.loss_sum / episodes))
    state.loss_sum = 0.0
    log.info("Episode %d: loss %.4f, validation F1 %.4f", state.episode, state.validations[-1].loss, f1)


def _decay_until(episode: int, settings: Train) -> float:
    steps = range(math.ceil(episode / settings.episodes_per_step))
    rate = settings.encoder_lr * settings.weight_decay
    return math.prod(1 - rate * learning_rate_share(step, settings) for step in steps)

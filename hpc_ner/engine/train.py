"""Meta-training from the start, or the last checkpoint, to the weights that are tested."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpc_ner.config import Methods, Train
from hpc_ner.data.store import TokenizedFile
from hpc_ner.engine import signals
from hpc_ner.engine.checkpoints import TrainState, Validation, load_checkpoint, save_checkpoint, save_weights, snapshot
from hpc_ner.engine.embeddings import NarrowedEmbedding
from hpc_ner.engine.hardware import Hardware
from hpc_ner.engine.learner import Learner
from hpc_ner.engine.outer_loop import learning_rate_share, start_engine, take_step
from hpc_ner.engine.progress import Reporter
from hpc_ner.engine.ranks import Ranks
from hpc_ner.errors import WorkError
from hpc_ner.models.memory import within_memory
from hpc_ner.models.registry import load_encoder
from hpc_ner.run import Run, Task, Training
from hpc_ner.storage import keyed_seed

log = logging.getLogger(__name__)


def train(run: Run, task: Task, methods: Methods, hardware: Hardware, ranks: Ranks, reporter: Reporter) -> None:
    training, model = task.training, task.model
    assert training is not None
    with ExitStack() as stack:
        train_files, val_files = (
            [stack.enter_context(run.open_tokenized(name, model)) for name in names]
            for names in (training.train, training.val)
        )
        encoder = load_encoder(run.model(model.id), model).place(hardware.device, hardware.dtype, learning=True)
        encoder.before_pass = signals.beat
        specials = [*model.prefix, *model.suffix, *model.separator, encoder.network.config.pad_token_id or 0]
        pieces = np.concatenate([specials, *(file.distinct_pieces for file in train_files + val_files)])
        narrowed = encoder.word_embedding and NarrowedEmbedding(encoder.word_embedding, pieces)
        learner = Learner(run, encoder, methods, training, train_files)
        trainer = _Trainer(learner, training, train_files, val_files, ranks)
        # Until here there was nothing to lose, so a signal simply ended the process.
        stack.enter_context(signals.noting_signals())
        state = trainer.learn(run.training(task), reporter)
        if ranks.is_first:
            if narrowed:
                narrowed.widen(_decay_until(state.best.episode, training.settings))
            save_weights(run.weights(task), encoder, learner.rows, state)
        ranks.gather(None)


@dataclass(frozen=True)
class _Trainer:
    learner: Learner
    training: Training
    train_files: Sequence[TokenizedFile]
    val_files: Sequence[TokenizedFile]
    ranks: Ranks

    def learn(self, folder: Path, reporter: Reporter) -> TrainState:
        """Leaves the first rank's learner with its best weights."""
        learner, settings, ranks = self.learner, self.training.settings, self.ranks
        engine = start_engine(learner, learner.parameter_groups(), settings, learner.encoder.device, ranks)
        state, best_weights = load_checkpoint(folder, engine, ranks)
        reporter.update(train_episode=state.episode, resumed_from=state.episode)
        log.info("Training from episode %d of %d", state.episode, settings.max_episodes)
        saved_at = time.monotonic()
        began_at = saved_at - state.seconds  # as if there had been no pause
        with suppress(signals.Interrupted):
            while True:
                if self._is_validation_due(state):
                    self._validate(state)
                    if state.validations_since_best == 0 and ranks.is_first:
                        best_weights = snapshot(learner)
                if state.episode == settings.max_episodes or state.validations_since_best >= settings.patience:
                    break
                if any(ranks.gather(time.monotonic() - saved_at >= settings.checkpoint_every_s)):
                    save_checkpoint(folder, engine, state, best_weights, ranks)
                    saved_at = time.monotonic()
                self._step(engine, state)
                state.seconds = time.monotonic() - began_at
                reporter.tick(train_episode=state.episode)
            reporter.update(train_episode=state.episode)
            for name, weight in best_weights.items():
                learner.get_parameter(name).detach().copy_(weight)
            return state
        reporter.update(state="interrupted")  # now, since a preemption may not wait for the save
        save_checkpoint(folder, engine, state, best_weights, ranks)
        reporter.update(train_episode=state.episode)
        raise signals.Interrupted

    def _together[T](self, share: Callable[[], T]) -> list[T]:
        """Every rank's result. If one was told to stop, all drop theirs, and so stop in the same state."""
        own = None
        with suppress(signals.Interrupted):
            own = within_memory(share)
        results = [result for result in self.ranks.gather(own) if result is not None]
        if len(results) < self.ranks.count:
            raise signals.Interrupted
        return results

    def _step(self, engine: Any, state: TrainState) -> None:
        settings = self.training.settings
        step = range(state.episode, min(state.episode + settings.episodes_per_step, settings.max_episodes))
        gradients: list[Tensor] = []

        def own_loss() -> float:
            nonlocal gradients
            loss, gradients = self._sum_gradients(step)
            return loss

        if not math.isfinite(loss := sum(self._together(own_loss))):
            raise WorkError(f"The loss is {loss} at training episode {step.start}. Lower train.encoder_lr.")
        # DeepSpeed takes the mean over ranks, so the step is the mean over its episodes for any number of them.
        take_step(engine, gradients, self.ranks.count / len(step))
        state.episode, state.loss_sum = step.stop, state.loss_sum + loss

    def _sum_gradients(self, step: range) -> tuple[float, list[Tensor]]:
        """Over the episodes of the step that fall to this rank."""
        losses: list[Tensor] = []
        total: list[Tensor] = []
        for number in filter(self.ranks.takes, step):
            index, language = divmod(number, len(self.train_files))
            file, seed = self.train_files[language], keyed_seed(self.training.seed, "train", number)
            for loss, gradients in self.learner.gradients(file, file.episode(index), seed):
                losses.append(loss)
                total = (
                    [own.add_(more) for own, more in zip(total, gradients, strict=True)] if total else list(gradients)
                )
        return float(sum(losses)), total or [torch.zeros_like(weight) for weight in self.learner.parameters()]

    def _is_validation_due(self, state: TrainState) -> bool:
        settings, last = self.training.settings, state.validated_until
        is_new_epoch = state.episode // settings.validate_every > last // settings.validate_every
        return is_new_epoch or last < state.episode == settings.max_episodes

    def _validate(self, state: TrainState) -> None:
        def own_scores() -> list[float]:
            return [score for file in self.val_files for score in self.learner.validate(file, self.ranks)]

        f1, episodes = fmean(chain.from_iterable(self._together(own_scores))), state.episode - state.validated_until
        state.validations.append(Validation(episode=state.episode, f1=f1, loss=state.loss_sum / episodes))
        state.loss_sum = 0.0
        log.info("Episode %d: loss %.4f, validation F1 %.4f", state.episode, state.validations[-1].loss, f1)


def _decay_until(episode: int, settings: Train) -> float:
    steps = range(math.ceil(episode / settings.episodes_per_step))
    rate = settings.encoder_lr * settings.weight_decay
    return math.prod(1 - rate * learning_rate_share(step, settings) for step in steps)

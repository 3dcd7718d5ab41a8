"""The plain loop as a process of its own, on the episodes of a run with one task. It prints its times as JSON.

python -m benchmarks.baseline RUN DEVICE PRECISION EPISODES
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.plain_loop import PlainEncoder, evaluate_plainly, read_episodes, run_episode, train_plainly
from benchmarks.plain_seq2seq import PlainSeq2Seq
from hpc_ner.run import Run


def load(run: Run, device: str, precision: str, episodes: int) -> Callable[[], Any]:
    """The work that is left once the model is loaded. It gives the rows of a test, and nothing for a training."""
    plan = run.read_plan()
    (task,), config = plan.tasks, plan.config
    folder, name = run.model(task.model.id), task.training.train[0] if task.training else task.evaluations[0].episodes
    first = list(read_episodes(run, name, episodes))
    if task.model.family == "seq2seq":
        model = PlainSeq2Seq(folder, first[0].types, config, device, precision)
        predict, train = model.predict, partial(model.train, first)
    else:
        encoder = PlainEncoder(folder, device, "fp32" if task.training else precision)
        predict = partial(run_episode, encoder, settings=config.methods.paper)
        train = partial(train_plainly, encoder, first, config, precision)
    return train if task.training else lambda: list(evaluate_plainly(run, predict, episodes))


if __name__ == "__main__":
    root, device, precision, episodes = sys.argv[1:]
    torch.backends.cuda.enable_cudnn_sdp(False)  # as in the product: planning for each new shape would slow it
    work = load(Run.open(Path(root)), device, precision, int(episodes))
    started = time.perf_counter()
    rows = work()
    if device == "cuda":
        torch.cuda.synchronize()
    json.dump({"seconds": time.perf_counter() - started, "rows": rows}, sys.stdout)

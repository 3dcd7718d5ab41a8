"""A short check, on a compute node, of all that a task needs there."""

import socket

import torch
import transformers

from hpc_ner.config import Config, Train
from hpc_ner.engine.hardware import choose_hardware
from hpc_ner.engine.outer_loop import start_engine, take_step
from hpc_ner.engine.ranks import Ranks
from hpc_ner.locks import lock_at
from hpc_ner.run import Run


def try_node(config: Config, run: Run) -> str:
    """Takes a lock, finds the GPUs, and makes one DeepSpeed step."""
    with lock_at(run.root / "trial.lock"):
        hardware = choose_hardware(run, config, Ranks(0, max(1, config.cluster.gpus_per_task)))
        layer = torch.nn.Linear(8, 8, device=hardware.device)
        engine = start_engine(layer, [{"params": list(layer.parameters())}], Train(), hardware.device, Ranks())
        take_step(engine, [torch.ones_like(weight) for weight in layer.parameters()], 1.0)
    versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
    return f"a DeepSpeed step ran on {socket.gethostname()} ({hardware.name}, {hardware.precision}; {versions})."

"""The outer optimizer: a DeepSpeed engine that is handed first-order gradients."""

import math
import os
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from hpc_ner.config import Train
from hpc_ner.engine.ranks import Ranks


def learning_rate_share(step: int, settings: Train) -> float:
    """Linear warm-up, then linear decay; no step is wasted at a rate of 0."""
    steps = math.ceil(settings.max_episodes / settings.episodes_per_step)
    warmup = round(settings.warmup * steps)
    return (step + 1) / warmup if step < warmup else (steps - step) / max(1, steps - warmup)


def start_engine(
    module: nn.Module, groups: list[dict[str, Any]], settings: Train, device: torch.device, ranks: Ranks
) -> Any:
    os.environ["LOCAL_RANK"] = str(ranks.rank)
    os.environ["DS_ACCELERATOR"] = device.type
    # Its default is under $HOME, often NFS, where tasks trip over each other.
    os.environ.setdefault("TRITON_CACHE_DIR", str(Path(tempfile.gettempdir(), f"hpc_ner-triton-{os.getuid()}")))
    import deepspeed

    if device.type == "cpu":
        deepspeed.ops.__compatible_ops__ = {}  # or it compiles an operator that only inference uses
    ranks.connect(device)
    optimizer = torch.optim.AdamW(
        groups, betas=(settings.beta1, settings.beta2), eps=settings.eps, weight_decay=settings.weight_decay, fused=True
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: learning_rate_share(step, settings))
    config = {"train_micro_batch_size_per_gpu": 1, "gradient_accumulation_steps": 1, "gradient_clipping": settings.clip}
    engine = deepspeed.initialize(
        model=module, optimizer=optimizer, lr_scheduler=schedule, config=config | settings.deepspeed
    )[0]
    if ranks.count == 1 and not engine.zero_optimization_stage():
        engine.enable_backward_allreduce = False  # it would copy every gradient twice, to average it with nothing
    return engine


def take_step(engine: Any, gradients: list[Tensor], scale: float) -> None:
    """Empties `gradients`."""
    engine.backward(_Given.apply(gradients, scale, *engine.module.parameters()))
    engine.step()


class _Given(torch.autograd.Function):
    """A loss whose gradient is given. ZeRO takes gradients only from a backward pass."""

    @staticmethod
    def forward(context: Any, gradients: list[Tensor], scale: float, *parameters: Tensor) -> Tensor:
        context.gradients, context.scale = gradients, scale
        return parameters[0].new_zeros(())

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        # Scaled in place and let go of, so that autograd can take each as it is, with no copy.
        gradients, scale = context.gradients, outer[0] * context.scale
        return None, None, *reversed([gradients.pop().mul_(scale) for _ in range(len(gradients))])

"""Which device and precision a task uses."""

import os
from dataclasses import dataclass

import torch

from hpc_ner.config import Config
from hpc_ner.engine.ranks import Ranks
from hpc_ner.errors import WorkError
from hpc_ner.run import Run
from hpc_ner.storage import read_json, write_json


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.precision == "bf16" else torch.float32

    @property
    def name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "cpu"


def choose_hardware(run: Run, config: Config, ranks: Ranks) -> Hardware:
    device = _choose_device(config, ranks)
    precision: str = config.precision
    if precision == "auto":
        # The first task to start settles it for the run, so a resume on another node cannot change it.
        path = run.root / "precision.json"
        write_json(path, {"auto": "bf16" if _has_bf16(device) else "fp32"}, first_wins=True)
        precision = read_json(path, dict)["auto"]
    if precision == "bf16" and device.type == "cuda" and not _has_bf16(device):
        raise WorkError(f"{torch.cuda.get_device_name(device)} has no bf16, which this run uses. Set precision=fp32.")
    return Hardware(device, precision)


def _choose_device(config: Config, ranks: Ranks) -> torch.device:
    if config.device == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        if (found := torch.cuda.device_count()) < ranks.count:
            raise WorkError(f"cluster.gpus_per_task is {ranks.count}, but this task sees {found}. Lower it.")
        torch.cuda.set_device(ranks.rank)
        torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for each shape, and here few shapes come twice
        return torch.device("cuda", ranks.rank)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "") not in ("", "-1", "NoDevFiles")
    if config.device == "cuda" or visible or os.environ.get("SLURM_GPUS_ON_NODE", "0") != "0":
        reason = "finds no usable card or driver" if torch.version.cuda else "is built without CUDA"
        raise WorkError(
            f"This task was given a GPU, but torch {torch.__version__} {reason}. "
            "Install a torch that suits the node's driver, or set device=cpu."
        )
    return torch.device("cpu")


def _has_bf16(device: torch.device) -> bool:
    """In hardware: emulated bf16 is several times slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(flag) for flag in ("avx512_bf16", "amx_bf16", "bf16"))

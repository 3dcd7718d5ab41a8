"""A training's files. A checkpoint counts only once `checkpoint.json` names it, and the last one stays until then."""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from hpc_ner.errors import WorkError
from hpc_ner.methods.paper import TrainedHead
from hpc_ner.models.encoder import Encoder
from hpc_ner.storage import FORMAT_VERSION, check_format, flush_to_disk, read_json, write_json, writing

_POINTER = "checkpoint.json"


@dataclass(frozen=True, kw_only=True)
class Validation:
    episode: int
    f1: float
    loss: float
    """The mean training loss since the validation before."""


@dataclass(kw_only=True)
class TrainState:
    """With keyed randomness, this and the engine's state are all that a resume needs."""

    episode: int = 0
    loss_sum: float = 0.0
    validations: list[Validation] = field(default_factory=list)

    @property
    def best(self) -> Validation:
        return max(self.validations, key=lambda validation: validation.f1)

    @property
    def validations_since_best(self) -> int:
        return len(self.validations) - 1 - self.validations.index(self.best) if self.validations else 0


def save_checkpoint(folder: Path, engine: Any, state: TrainState, best_weights: dict[str, Tensor]) -> None:
    tag = f"episode-{state.episode}"
    engine.save_checkpoint(str(folder), tag=tag, save_latest=False)
    save_file(best_weights, folder / tag / "best.safetensors")
    for path in (folder / tag).iterdir():
        flush_to_disk(path)
    write_json(folder / _POINTER, state)
    _drop_checkpoints(folder, but=tag)


def load_checkpoint(folder: Path, engine: Any) -> tuple[TrainState, dict[str, Tensor]]:
    if not (folder / _POINTER).exists():
        return TrainState(), {}
    state = read_json(folder / _POINTER, TrainState)
    tag = f"episode-{state.episode}"
    if engine.load_checkpoint(str(folder), tag=tag)[0] is None:
        raise WorkError(f"The checkpoint {folder / tag} is gone. Remove {folder} to train from the start.")
    return state, load_file(folder / tag / "best.safetensors")


def _drop_checkpoints(folder: Path, but: str = "") -> None:
    for path in folder.glob("episode-*"):
        if path.name != but:
            shutil.rmtree(path)


def save_weights(path: Path, encoder: Encoder, head: TrainedHead, state: TrainState) -> None:
    """End a training: keep the weights to test and the learning curve, and drop the optimizer's state."""
    folder = path.parent
    write_json(folder / "history.json", state)
    tensors = {f"encoder.{name}": weight for name, weight in encoder.network.named_parameters()}
    with writing(path) as aside:
        metadata = {"hpc_ner_format": str(FORMAT_VERSION), "types": json.dumps(head.types)}
        save_file({**tensors, "head": head.weight}, aside, metadata)
    (folder / _POINTER).unlink(missing_ok=True)
    _drop_checkpoints(folder)


def load_weights(path: Path, encoder: Encoder) -> TrainedHead:
    with safe_open(path, "pt") as stored:
        check_format(path, int(stored.metadata()["hpc_ner_format"]))
        for name, weight in encoder.network.named_parameters():
            weight.detach().copy_(stored.get_tensor(f"encoder.{name}"))
        return TrainedHead(json.loads(stored.metadata()["types"]), stored.get_tensor("head")).to(encoder.device)

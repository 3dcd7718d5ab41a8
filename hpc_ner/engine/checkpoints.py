"""A training's files. A checkpoint counts only once `checkpoint.json` names it, and the last one stays until then."""

import json
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from hpc_ner.engine.ranks import Ranks
from hpc_ner.errors import WorkError
from hpc_ner.methods.heads import TrainedRows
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
    ranks: int = 1
    loss_sum: float = 0.0
    seconds: float = 0.0
    validations: list[Validation] = field(default_factory=list)

    @property
    def best(self) -> Validation:
        return max(self.validations, key=lambda validation: validation.f1)

    @property
    def validations_since_best(self) -> int:
        return len(self.validations) - 1 - self.validations.index(self.best) if self.validations else 0


def snapshot(module: nn.Module) -> dict[str, Tensor]:
    """Copies, since under ZeRO the parameters are views of one buffer."""
    return {name: weight.detach().to("cpu", copy=True) for name, weight in module.named_parameters()}


def save_checkpoint(
    folder: Path, engine: Any, state: TrainState, best_weights: dict[str, Tensor], ranks: Ranks
) -> None:
    tag = f"episode-{state.episode}"
    engine.save_checkpoint(str(folder), tag=tag, save_latest=False)
    ranks.gather(None)
    if ranks.is_first:
        save_file(best_weights, folder / tag / "best.safetensors")
        for path in (folder / tag).iterdir():
            flush_to_disk(path)
        write_json(folder / _POINTER, replace(state, ranks=ranks.count))
        _drop_checkpoints(folder, but=tag)


def load_checkpoint(folder: Path, engine: Any, ranks: Ranks) -> tuple[TrainState, dict[str, Tensor]]:
    state = read_json(folder / _POINTER, TrainState) if (folder / _POINTER).exists() else TrainState()
    tag = f"episode-{state.episode}"
    if ranks.is_first:
        _drop_checkpoints(folder, but=tag)  # one that a kill left half written
    ranks.gather(None)
    if not state.episode:
        return state, {}
    if engine.zero_optimization_stage() and state.ranks != ranks.count:
        raise WorkError(
            f"ZeRO split this checkpoint over {state.ranks} ranks. "
            f"Set cluster.gpus_per_task={state.ranks}, or remove {folder} to train from the start."
        )
    if engine.load_checkpoint(str(folder), tag=tag)[0] is None:
        raise WorkError(f"The checkpoint {folder / tag} is gone. Remove {folder} to train from the start.")
    return state, load_file(folder / tag / "best.safetensors") if ranks.is_first else {}


def _drop_checkpoints(folder: Path, but: str = "") -> None:
    for path in folder.glob("episode-*"):
        if path.name != but:
            shutil.rmtree(path)


def save_weights(path: Path, encoder: Encoder, rows: TrainedRows | None, state: TrainState) -> None:
    """End a training with the weights to test, and its learning curve."""
    write_json(path.with_name("history.json"), {"validations": state.validations, "seconds": state.seconds})
    tensors = snapshot(encoder) | ({"rows": snapshot(rows)["weight"]} if rows else {})
    with writing(path) as aside:
        save_file(tensors, aside, {"hpc_ner_format": str(FORMAT_VERSION), "types": json.dumps(rows and rows.types)})


def drop_training_state(folder: Path) -> None:
    """Once the weights are saved: the optimizer's state, and whatever a kill left half written."""
    for path in (folder / _POINTER, *folder.glob(".*.tmp")):
        path.unlink(missing_ok=True)
    _drop_checkpoints(folder)


def load_weights(path: Path, encoder: Encoder) -> TrainedRows | None:
    with safe_open(path, "pt") as stored:
        check_format(path, int(stored.metadata()["hpc_ner_format"]))
        for name, weight in encoder.named_parameters():
            weight.detach().copy_(stored.get_tensor(name))
        types = json.loads(stored.metadata()["types"])
        return TrainedRows(types, stored.get_tensor("rows")).to(encoder.device) if types else None

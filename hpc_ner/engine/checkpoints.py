"""A training's files. A checkpoint counts once it has its `state.json`, and the one before it is kept."""

import json
import logging
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from hpc_ner.engine.ranks import Ranks
from hpc_ner.errors import InputError, WorkError, first_line
from hpc_ner.methods.heads import TrainedRows
from hpc_ner.models.encoder import Encoder
from hpc_ner.run import checkpoints_in
from hpc_ner.storage import FORMAT_VERSION, check_format, flush_to_disk, read_json, write_json, writing

log = logging.getLogger(__name__)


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
    sizes: dict[str, int] = field(default_factory=dict)
    """Of its checkpoint's files, by which a torn one is known."""

    @property
    def validated_until(self) -> int:
        return self.validations[-1].episode if self.validations else 0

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
    started = time.monotonic()
    target, finished = folder / f"episode-{state.episode}", checkpoints_in(folder)
    if ranks.gather(not state.episode or state.episode in finished)[0]:
        return
    if ranks.is_first:
        _keep_checkpoints(folder, [finished[episode] for episode in sorted(finished)[-1:]])
    ranks.gather(None)
    try:
        engine.save_checkpoint(str(folder), tag=target.name, save_latest=False)
        ranks.gather(None)
        if ranks.is_first:
            _save_tensors(best_weights, target / "best.safetensors")
            for path in target.iterdir():
                flush_to_disk(path)
            sizes = {path.name: path.stat().st_size for path in target.iterdir()}
            write_json(target / "state.json", replace(state, ranks=ranks.count, sizes=sizes))
    except Exception as error:  # torch and safetensors each have their own words for a full disk
        shutil.rmtree(target, ignore_errors=True)
        raise OSError(f"Cannot write {target}. Is the disk full, or over quota? ({first_line(error)})") from error
    ranks.gather(None)  # a rank that ends would take the first one with it
    log.info("Saved at episode %d, in %.1f s", state.episode, time.monotonic() - started)


def load_checkpoint(folder: Path, engine: Any, ranks: Ranks) -> tuple[TrainState, dict[str, Tensor]]:
    whole = {path: state for path in checkpoints_in(folder).values() if ranks.is_first and (state := _whole(path))}
    if ranks.is_first:
        _keep_checkpoints(folder, list(whole))
    state = ranks.gather(max(whole.values(), key=lambda own: own.episode, default=TrainState()))[0]
    if not state.episode:
        return state, {}
    if engine.zero_optimization_stage() and state.ranks != ranks.count:
        raise WorkError(
            f"ZeRO split this checkpoint over {state.ranks} ranks. "
            f"Set cluster.gpus_per_task={state.ranks}, or remove {folder} to train from the start."
        )
    tag = f"episode-{state.episode}"
    if engine.load_checkpoint(str(folder), tag=tag)[0] is None:
        raise OSError(f"DeepSpeed finds no checkpoint in {folder / tag}.")
    best_weights = load_file(folder / tag / "best.safetensors") if ranks.is_first else {}
    # Copies: NFS cannot remove a folder while one of its files is mapped.
    return state, {name: weight.clone() for name, weight in best_weights.items()}


def _whole(checkpoint: Path) -> TrainState | None:
    with suppress(InputError, FileNotFoundError):
        state = read_json(checkpoint / "state.json", TrainState)
        if all((checkpoint / name).stat().st_size == size for name, size in state.sizes.items()):
            return state
    log.warning("%s is damaged, so training resumes from before it", checkpoint)
    return None


def _keep_checkpoints(folder: Path, kept: list[Path]) -> None:
    for path in set(folder.glob("episode-*")).difference(kept):
        shutil.rmtree(path)


def save_weights(path: Path, encoder: Encoder, rows: TrainedRows | None, state: TrainState) -> None:
    """End a training with the weights to test, and its learning curve."""
    write_json(path.with_name("history.json"), {"validations": state.validations, "seconds": state.seconds})
    tensors = snapshot(encoder) | ({"rows": snapshot(rows)["weight"]} if rows else {})
    with writing(path) as aside:
        _save_tensors(tensors, aside, {"hpc_ner_format": str(FORMAT_VERSION), "types": json.dumps(rows and rows.types)})


def _save_tensors(tensors: dict[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    """As readable as the run's other files: safetensors would make it its owner's alone."""
    path.touch()
    mode = path.stat().st_mode
    save_file(tensors, path, metadata)
    path.chmod(mode)


def drop_training_state(folder: Path) -> None:
    """Once the weights are saved."""
    _keep_checkpoints(folder, [])


def load_weights(path: Path, encoder: Encoder) -> TrainedRows | None:
    with safe_open(path, "pt") as stored:
        check_format(path, int(stored.metadata()["hpc_ner_format"]))
        for name, weight in encoder.named_parameters():
            weight.detach().copy_(stored.get_tensor(name))
        types = json.loads(stored.metadata()["types"])
        return TrainedRows(types, stored.get_tensor("rows")).to(encoder.device) if types else None

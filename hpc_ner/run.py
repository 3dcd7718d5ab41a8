"""The run folder: where each file lies, and the plan that says what work it stands for."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from hpc_ner.config import Config, Train
from hpc_ner.data.store import TokenizedFile
from hpc_ner.errors import InputError
from hpc_ner.storage import read_json, write_json

CELL_COLUMNS = ("model", "dataset", "language", "shots", "method", "protocol", "seed")

Family = Literal["subword", "character", "seq2seq"]


@dataclass(frozen=True, kw_only=True)
class Cell:
    model: str
    dataset: str
    language: str
    shots: int
    method: str
    protocol: str
    seed: int
    id: str = ""
    """Hashes all that changes the result; empty until the data and the model have been read."""

    @property
    def columns(self) -> dict[str, Any]:
        return {column: getattr(self, column) for column in CELL_COLUMNS}


@dataclass(frozen=True, kw_only=True)
class Model:
    id: str
    source: str
    revision: str | None
    family: Family
    tokenizer: str
    prefix: list[int]
    suffix: list[int]
    """The special pieces that go round a sentence."""
    separator: list[int]
    """What stands between words, where a word's own pieces do not show its start."""
    window: int
    """The most pieces of text in one input."""
    model_type: str = ""


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The cells that share both weights and test episodes, and so one encoding of each sentence."""

    id: str
    episodes: str
    cells: list[Cell]


@dataclass(frozen=True, kw_only=True)
class Training:
    settings: Train
    seed: int
    keeps_head: bool
    """Whether a head or markers for each type carry over from episode to episode."""
    train: list[str]
    val: list[str]
    """Episode files, one a language."""


@dataclass(frozen=True, kw_only=True)
class Task:
    id: str
    """Names the weights that it evaluates."""
    name: str
    model: Model
    training: Training | None
    evaluations: list[Evaluation] = field(default_factory=list)
    cost: float = 0.0
    """Estimated seconds, by which tasks are ordered and packed."""

    @property
    def keeps_weights(self) -> bool:
        return self.training is None or self.training.settings.keep_weights


@dataclass(frozen=True, kw_only=True)
class Plan:
    config: Config
    tasks: list[Task]


@dataclass(kw_only=True)
class Progress:
    """What a task last said of itself."""

    state: Literal["pending", "running", "interrupted", "done", "failed"] = "pending"
    restarts: int = 0
    train_episode: int = 0
    resumed_from: int = 0
    saved: list[int] = field(default_factory=list)
    """How far the work on disk was at the latest start."""
    idle_starts: int = 0
    """Starts in a row before it that saved nothing."""
    evaluation_s: float = 0.0
    """Of the latest start, once the model was loaded."""
    error: str | None = None
    job: str | None = None
    host: str | None = None
    pid: int | None = None


def checkpoints_in(folder: Path) -> dict[int, Path]:
    """A training's finished checkpoints, by episode."""
    return {int(path.parent.name.partition("-")[2]): path.parent for path in folder.glob("episode-*/state.json")}


@dataclass(frozen=True)
class Run:
    root: Path

    @classmethod
    def create(cls, root: Path) -> "Run":
        marker = root / "run.json"
        if not marker.exists():
            if root.exists() and (not root.is_dir() or any(not path.name.startswith(".") for path in root.iterdir())):
                raise InputError(f"output {root} holds other files and is not a run folder. Choose a new folder.")
            write_json(marker, {})
        return cls.open(root)

    @classmethod
    def open(cls, root: Path) -> "Run":
        if not (root / "run.json").is_file():
            raise InputError(f"{root} is not a run folder. Give the folder that `output` named.")
        read_json(root / "run.json", dict)
        return cls(root.resolve())

    def read_plan(self) -> Plan:
        if not self.plan.exists():
            raise InputError(f"{self.root} has no plan yet. Run grid or prepare first.")
        return read_json(self.plan, Plan)

    def read_progress(self, task: Task) -> Progress:
        return read_json(self.progress(task), Progress) if self.progress(task).exists() else Progress()

    @property
    def plan(self) -> Path:
        return self.root / "plan.json"

    @property
    def report(self) -> Path:
        return self.root / "report"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def code(self) -> Path:
        """A link to the copy of this package that made the plan."""
        return self.root / "code" / "latest"

    def episodes(self, name: str) -> Path:
        return self.root / "episodes" / f"{name}.h5"

    def pieces(self, name: str, tokenizer: str) -> Path:
        return self.root / "episodes" / f"{name}.{tokenizer}.h5"

    def open_tokenized(self, name: str, model: Model) -> TokenizedFile:
        return TokenizedFile(self.episodes(name), self.pieces(name, model.tokenizer))

    def model(self, model_id: str) -> Path:
        return self.root / "models" / model_id

    def training(self, task: Task) -> Path:
        return self.root / "trainings" / task.id

    def weights(self, task: Task) -> Path:
        return self.training(task) / "weights.safetensors"

    def records(self, evaluation: Evaluation) -> Path:
        return self.root / "records" / evaluation.id

    def progress(self, task: Task) -> Path:
        return self.root / "tasks" / f"{task.id}.json"

    def task_lock(self, task: Task) -> Path:
        return self.root / "tasks" / f"{task.id}.lock"

    def log(self, task: Task) -> Path:
        return self.logs / f"{task.id}.log"

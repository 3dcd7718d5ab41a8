"""The one schema of all settings. docs/config.md describes each key, and a test keeps the two in step."""

from dataclasses import dataclass, field
from typing import Any, Literal

MAX_EPISODES = 1_000_000
MAX_SHOTS = 1_000

MODEL_ALIASES = {
    "xlm-r": "FacebookAI/xlm-roberta-base",
    "mbert": "google-bert/bert-base-multilingual-cased",
    "distilbert": "distilbert/distilbert-base-multilingual-cased",
    "canine": "google/canine-c",
    "mt5": "google/mt5-base",
}

RIVALS = ("proto", "nnshot", "structshot")
ON_RIDGE = "-on-ridge"
"""After a rival's name: its rule on the vectors that `ridge` reads."""
BUILT_IN_METHODS = ("paper", "ridge", *RIVALS, *(name + ON_RIDGE for name in RIVALS))

Role = Literal["train", "val", "test"]
Decoding = Literal["free", "constrained"]


def setting(default: Any, low: float | None = None, high: float | None = None) -> Any:
    """A field whose numbers must lie from `low` to `high`. A list that starts with items may not be emptied."""
    bounds = {"low": low, "high": high}
    if isinstance(default, list):
        return field(default_factory=default.copy, metadata={**bounds, "filled": bool(default)})
    return field(default=default, metadata=bounds)


@dataclass(kw_only=True)
class Files:
    train: str | None = None
    val: str | None = None
    test: str | None = None


@dataclass(kw_only=True)
class Splits:
    train: Role | None = None
    val: Role | None = None
    test: Role | None = None


@dataclass(kw_only=True)
class Dataset:
    preset: Literal["wikineural", "multinerd", "multiconer2"] | None = None
    root: str | None = None
    splits: Splits = field(default_factory=Splits)
    files: Files = field(default_factory=Files)
    episodes: str | None = None
    languages: list[str] | None = None
    labels: list[str] | None = None
    word_column: str | None = None
    tag_column: str | None = None
    sentence_column: str | None = None
    encoding: str = "utf-8"
    types: Literal["fine", "coarse"] = "fine"


@dataclass(kw_only=True)
class Grid:
    models: list[str] = setting([])
    languages: list[str] = setting([])
    shots: list[int] = setting([1, 3, 5], 1, MAX_SHOTS)
    methods: list[str] = setting(["ridge"])
    protocols: list[str] = setting(["none"])
    seeds: list[int] = setting([0], 0)


@dataclass(kw_only=True)
class Episodes:
    test: int = setting(100, 1, MAX_EPISODES)
    val: int = setting(20, 1, MAX_EPISODES)
    query: int | Literal["auto"] = setting("auto", 1, 100_000)
    ways: int | Literal["all"] = setting("all", 1)
    support_sampler: Literal["sentences", "mentions"] = "sentences"
    query_sampler: Literal["stratified", "random"] = "stratified"
    seed: int = setting(0, 0)


@dataclass(kw_only=True)
class Augment:
    enabled: bool = False
    rate: float = setting(0.1, 0, 1)
    thesaurus: dict[str, str] = field(default_factory=dict)


@dataclass(kw_only=True)
class Paper:
    steps: int = setting(10, 0, 10_000)
    lr: float = setting(1e-3, 0)
    weight_decay: float = setting(0.01, 0)
    dropout: float = setting(0.1, 0, 0.99)
    gamma: float = setting(2.0, 0)
    init_gain: float = setting(1.0, 0)
    later_pieces: Literal["masked", "continuation"] = "masked"


@dataclass(kw_only=True)
class Seq2Seq:
    steps: int = setting(5, 0, 10_000)
    lr: float = setting(5e-5, 0)
    weight_decay: float = setting(0.01, 0)
    support_batch: int = setting(16, 1)
    query_batch: int = setting(32, 1)
    beams: int = setting(4, 1, 64)
    decoding: Decoding = "free"


@dataclass(kw_only=True)
class Ridge:
    value_layers: list[float] = field(default_factory=lambda: [0.4, 0.5, 0.67, 0.77], metadata={"low": 0, "high": 1})
    layers: list[float] = field(default_factory=lambda: [0.9], metadata={"low": 0, "high": 1})
    penalty: float = setting(0.1, 1e-3)
    type_penalty: float = setting(0.5, 1e-3)
    entity_bias: float = setting(0.1, -10, 10)


@dataclass(kw_only=True)
class Rival:
    layers: list[float] = setting([0.75, 0.83, 0.92, 1.0], 0, 1)


@dataclass(kw_only=True)
class StructShot(Rival):
    tau: float = setting(0.01, 0, 10)
    tau_on_ridge: float = setting(0.05, 0, 10)


@dataclass(kw_only=True)
class Custom:
    source: str = ""
    layers: list[float] = setting([0.67], 0, 1)
    pooling: Literal["first", "mean", "pieces"] = "mean"
    settings: dict[str, Any] = field(default_factory=dict)
    text: str = field(default="", metadata={"omegaconf_ignore": True})
    """Read from `source` with the config. It travels in the plan, so an edit never reaches a queued job."""


@dataclass(kw_only=True)
class Methods:
    paper: Paper = field(default_factory=Paper)
    seq2seq: Seq2Seq = field(default_factory=Seq2Seq)
    ridge: Ridge = field(default_factory=Ridge)
    proto: Rival = field(default_factory=Rival)
    nnshot: Rival = field(default_factory=Rival)
    structshot: StructShot = field(default_factory=StructShot)
    custom: dict[str, Custom] = field(default_factory=dict)


@dataclass(kw_only=True)
class Train:
    objective: Literal["maml", "prototypical", "supervised"] = "maml"
    max_episodes: int = setting(6000, 1, MAX_EPISODES)
    validate_every: int = setting(200, 1)
    patience: int = setting(5, 1)
    shots: list[int] = setting([1, 3, 5], 1, MAX_SHOTS)
    languages: list[str] | None = None
    encoder_lr: float = setting(5e-5, 0)
    head_lr: float = setting(1e-3, 0)
    weight_decay: float = setting(0.01, 0)
    beta1: float = setting(0.9, 0, 0.999999)
    beta2: float = setting(0.999, 0, 0.999999)
    eps: float = setting(1e-8, 1e-20)
    warmup: float = setting(0.1, 0, 1)
    episodes_per_step: int = setting(2, 1)
    clip: float = setting(1.0, 0)
    query_batch: int = setting(32, 1)
    val_decoding: Decoding = "free"
    deepspeed: dict[str, Any] = field(default_factory=dict)
    checkpoint_every_s: float = setting(600.0, 0)
    keep_weights: bool = True


@dataclass(kw_only=True)
class Protocol:
    kind: Literal["none", "seen", "unseen", "transfer"] = "seen"
    source: str | None = None
    datasets: list[str] | None = None
    test_types: list[str] | None = None
    val_types: list[str] | None = None
    other_types: Literal["drop", "relabel"] = "drop"
    train: Train = field(default_factory=Train)


@dataclass(kw_only=True)
class Cluster:
    backend: Literal["local", "slurm"] = "local"
    max_parallel: int | None = setting(None, 1)
    partition: str | None = None
    merge_partition: str | None = None
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    gres: str | None = "gpu:{gpus}"
    gpus_per_task: int = setting(1, 0, 64)
    cpus_per_task: int = setting(4, 1)
    mem_gb: int | None = setting(32, 1)
    timeout_min: int = setting(240, 1)
    max_jobs: int | None = setting(None, 2)
    setup: list[str] = field(default_factory=list, metadata={"keeps_commas": True})
    container: str | None = None
    python: str | None = None
    sbatch: dict[str, str] = field(default_factory=dict)
    merge_sbatch: dict[str, str] = field(default_factory=dict)


@dataclass(kw_only=True)
class Config:
    output: str = ""
    datasets: dict[str, Dataset] = field(default_factory=dict)
    models: dict[str, str] = field(default_factory=dict)
    grid: Grid = field(default_factory=Grid)
    episodes: Episodes = field(default_factory=Episodes)
    augment: Augment = field(default_factory=Augment)
    methods: Methods = field(default_factory=Methods)
    train: Train = field(default_factory=Train)
    protocols: dict[str, Protocol] = field(default_factory=dict)
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    device: Literal["auto", "cuda", "cpu"] = "auto"
    cluster: Cluster = field(default_factory=Cluster)

    def languages_of(self, dataset: str) -> list[str]:
        offered = self.datasets[dataset].languages
        return [language for language in self.grid.languages if offered is None or language in offered]

    def training_languages(self, protocol: str, tested: str) -> list[str]:
        own = self.protocols[protocol]
        offered = (self.datasets[own.source].languages if own.source in self.datasets else None) or []
        return sorted(set(own.train.languages or (offered if len(offered) == 1 else [tested])))

    def protocols_of(self, dataset: str) -> list[str]:
        """Transfer from a corpus to itself would be `seen` under another name."""
        protocols = ((name, self.protocols[name]) for name in self.grid.protocols)
        return [name for name, own in protocols if own.source != dataset and dataset in (own.datasets or [dataset])]

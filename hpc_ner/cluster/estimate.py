"""What a grid will cost in time and disk, from its config and before any episode is drawn."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import fmean

from hpc_ner.cluster import workload
from hpc_ner.cluster.layout import group_tasks, lesson_of
from hpc_ner.cluster.local import visible_gpus
from hpc_ner.cluster.rates import read_rates
from hpc_ner.cluster.workload import EpisodeSize, Kind, ModelSize, size_of_model
from hpc_ner.config import Config
from hpc_ner.data.presets import PRESETS, published_types
from hpc_ner.data.sampler import query_size
from hpc_ner.run import Cell

ASSUMED_TYPES = 4
ASSUMED_PIECES_A_SENTENCE = 35
"""Both for a corpus that is no preset."""
BYTES_A_PIECE = 8
BYTES_A_RECORD = 3_000
CHECKPOINT_COPIES = 8
"""Of the weights: two checkpoints, each with the weights, the best ones and AdamW's two moments."""


@dataclass(frozen=True)
class Disk:
    lasting: float
    peak: float


class Estimator:
    """Its figures are upper bounds in two ways: no training stops early, and no two episodes share a sentence."""

    def __init__(self, config: Config) -> None:
        self._config, cluster = config, config.cluster
        may_use_gpus = config.device != "cpu" and cluster.gpus_per_task
        self.device = "cuda" if may_use_gpus and (cluster.backend == "slurm" or visible_gpus()) else "cpu"
        self.rates = read_rates(self.device)
        self._episode = cache(self._episode_size)

    @cached_property
    def tasks(self) -> dict[str, list[Cell]]:
        return group_tasks(self._config)

    def seconds(self, cells: Sequence[Cell]) -> float:
        """On one device, for the cells of one task."""
        return sum(count / self.rates.operations_per_s[kind] for kind, count in self.operations(cells).items())

    def operations(self, cells: Sequence[Cell]) -> dict[Kind, float]:
        config, model = self._config, self._model(cells)
        counts: dict[Kind, float] = defaultdict(float)

        def test(episode: EpisodeSize, count: float, *, generates: bool) -> None:
            if generates:
                counts["seq2seq test"] += count * workload.generating(model, episode, config.methods.seq2seq)
            else:
                counts["encoder test"] += count * workload.encoding(model, episode.support + episode.query)

        most_shots: dict[tuple[str, str, str], int] = {}
        for cell in cells:
            if model.writing and cell.method == "paper":
                test(self._episode(cell.dataset, cell.shots), config.episodes.test, generates=True)
            else:
                shared = (cell.dataset, cell.language, cell.protocol)
                most_shots[shared] = max(cell.shots, most_shots.get(shared, 0))
        for (dataset, *_), shots in most_shots.items():
            test(self._episode(dataset, shots), config.episodes.test, generates=False)
        if lesson := lesson_of(config, cells[0]):
            train = config.protocols[lesson.protocol].train
            episode = self._episode(lesson.dataset, fmean(train.shots))
            kind: Kind = "seq2seq training" if model.writing else "encoder training"
            counts[kind] += train.max_episodes * workload.training(model, episode, config.methods.seq2seq)
            validations = -(-train.max_episodes // train.validate_every)
            test(episode, validations * config.episodes.val, generates=bool(model.writing))
        return counts

    def disk(self) -> Disk:
        config = self._config
        lasting = sum(4 * size_of_model(source).parameters for source in config.models.values())
        trainings = []
        for cells in self.tasks.values():
            lasting += BYTES_A_RECORD * config.episodes.test * len(cells)
            files = [(name, max(config.grid.shots), config.episodes.test) for name, _ in _tests(cells)]
            if lesson := lesson_of(config, cells[0]):
                train = config.protocols[lesson.protocol].train
                files.append((lesson.dataset, max(train.shots), train.max_episodes))
                trainings.append(4 * self._model(cells).parameters)
                lasting += trainings[-1] * train.keep_weights
            for name, shots, count in files:
                episode = self._episode(name, shots)
                lasting += BYTES_A_PIECE * count * (episode.support + episode.query) / len(config.grid.seeds)
        at_once = config.cluster.max_parallel or (len(trainings) if config.cluster.backend == "slurm" else 1)
        return Disk(lasting, lasting + CHECKPOINT_COPIES * sum(sorted(trainings, reverse=True)[:at_once]))

    def _model(self, cells: Sequence[Cell]) -> ModelSize:
        return size_of_model(self._config.models[cells[0].model])

    def _episode_size(self, name: str, shots: float) -> EpisodeSize:
        dataset, settings = self._config.datasets[name], self._config.episodes
        ways = (len(published_types(dataset)) or ASSUMED_TYPES) if settings.ways == "all" else settings.ways
        pieces = PRESETS[dataset.preset].pieces_a_sentence if dataset.preset else ASSUMED_PIECES_A_SENTENCE
        return EpisodeSize(
            pieces * ways * shots * (1 + self._config.augment.enabled), pieces * query_size(settings, ways)
        )


def _tests(cells: Sequence[Cell]) -> set[tuple[str, str]]:
    return {(cell.dataset, cell.language) for cell in cells}

"""What `benchmarks.speed` times, and the arithmetic that each case cannot do without."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpc_ner.cluster import workload
from hpc_ner.cluster.workload import EpisodeSize, Kind
from hpc_ner.data.ragged import Ints
from hpc_ner.run import Plan, Run


@dataclass(frozen=True)
class Case:
    kind: Kind
    model: str
    corpus: str
    language: str
    episodes: int
    """On a CPU. A GPU takes 100."""
    plain_episodes: int | None = None
    decoding: str = "free"

    @property
    def is_like_the_paper(self) -> bool:
        return self.decoding == "free"

    def arguments(self, folder: Path, on_gpu: bool) -> list[str]:
        episodes, is_training = 100 if on_gpu else self.episodes, self.kind.endswith("training")
        splits = {"wikineural": {"train": "val"}, "multiconer2": {"test": "val"}}[self.corpus]
        root = Path(os.environ["HPC_NER_DATA"], self.corpus).resolve()
        config = {
            "output": "run",
            "datasets": {self.corpus: {"preset": self.corpus, "root": str(root), "splits": splits}},
            "models": {"model": "google-t5/t5-small" if self.model == "mt5" and not on_gpu else self.model},
            "grid": {"models": ["model"], "languages": [self.language], "methods": ["paper"]},
            "methods": {"seq2seq": {"decoding": self.decoding}},
            "episodes": {"test": episodes},
        }
        # A training's time leaves out its last validation and its test, so those are as short as can be.
        training = ["grid.protocols=seen", "grid.shots=1", "episodes.test=1", "episodes.val=1"]
        training += [f"train.max_episodes={episodes}", "train.val_decoding=constrained", "grid.methods=proto"]
        (folder / "case.yaml").write_text(json.dumps(config))
        return [str(folder / "case.yaml"), *training * is_training]


CASES = {
    "test-mbert": Case("encoder test", "mbert", "wikineural", "de", 100, 6),
    "test-distilbert-33": Case("encoder test", "distilbert", "multiconer2", "fr", 100, 2),
    "test-canine": Case("encoder test", "canine", "wikineural", "de", 5, 2),
    "train-xlm-r": Case("encoder training", "xlm-r", "wikineural", "en", 6),
    "train-distilbert-33": Case("encoder training", "distilbert", "multiconer2", "de", 2),
    "train-canine": Case("encoder training", "canine", "wikineural", "de", 2),
    "test-t5": Case("seq2seq test", "mt5", "wikineural", "en", 1),
    "test-t5-constrained": Case("seq2seq test", "mt5", "wikineural", "en", 1, decoding="constrained"),
    "train-t5": Case("seq2seq training", "mt5", "wikineural", "en", 4),
}


def count_operations(run: Run, plan: Plan) -> float:
    """Of the run's training if it has one, else of its test; a sentence that is encoded once counts once."""
    (task,), settings = plan.tasks, plan.config.methods.seq2seq
    model, size = task.model, workload.size_of_model(str(run.model(task.model.id)))
    with run.open_tokenized(task.training.train[0] if task.training else task.evaluations[0].episodes, model) as file:

        def pieces(numbers: Ints) -> float:
            sentences = list(map(file.tokenized, numbers.tolist()))
            gaps = sum(len(own.word_lengths) for own in sentences) * len(model.separator)
            count = sum(len(own.pieces) + len(model.prefix + model.suffix) for own in sentences) + gaps
            return count / (4 if model.family == "character" else 1)

        episodes = list(map(file.episode, range(len(file))))
        if task.training:
            sizes = (EpisodeSize(pieces(episode.support), pieces(episode.query)) for episode in episodes)
            return sum(workload.training(size, own, settings) for own in sizes)
        if size.writing:
            shots = plan.config.grid.shots
            sizes = (EpisodeSize(pieces(own.support_at(k)), pieces(own.query)) for own in episodes for k in shots)
            return sum(workload.generating(size, own, settings) for own in sizes)
        used = np.unique(np.concatenate([part for episode in episodes for part in (episode.support, episode.query)]))
        return workload.encoding(size, pieces(used))

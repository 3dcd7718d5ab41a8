"""What a competent user writes with transformers: one episode at a time, padded per batch, support encoded once.

It is the baseline for speed and the oracle for results, so it shares no arithmetic with the product: only the
word-level episodes, the settings and the random seeds. It does not window, so sentences must fit the model.
"""

import copy
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from seqeval.metrics import f1_score
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

from hpc_ner.config import Config, Paper, Train
from hpc_ner.data.store import EpisodeFile
from hpc_ner.data.tags import Sentence, bio_names
from hpc_ner.report.results import read_results
from hpc_ner.run import CELL_COLUMNS, Run
from hpc_ner.storage import keyed_seed

SUPPORT_BATCH, QUERY_BATCH = 16, 32


@dataclass(frozen=True)
class PlainEpisode:
    index: int
    types: list[str]
    support: list[Sentence]
    query: list[Sentence]
    seed: int


class PlainEncoder:
    def __init__(self, folder: Path, device: str, precision: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(folder, add_prefix_space=True)
        dtype = torch.bfloat16 if precision == "bf16" else torch.float32
        self.model = AutoModel.from_pretrained(folder, dtype=dtype, use_kernels=False).to(device).eval()
        self.reads_characters = self.model.config.model_type == "canine"

    def __call__(self, sentences: list[Sentence], batch: int) -> Tensor:
        """At the last layer: each word's first piece, or each of its characters."""
        vectors = []
        for start in range(0, len(sentences), batch):
            inputs, positions = self._tokenize([sentence.words for sentence in sentences[start : start + batch]])
            states = self.model(**inputs.to(self.model.device)).last_hidden_state
            rows = [row for row, own in enumerate(positions) for _ in own]
            vectors.append(states[rows, list(chain(*positions))].float())
        return torch.cat(vectors)

    def _tokenize(self, sentences: list[tuple[str, ...]]) -> tuple[Any, list[list[int]]]:
        if self.reads_characters:
            lines = [" ".join(words) for words in sentences]
            positions = [[at for at, letter in enumerate(line, 1) if letter != " "] for line in lines]
            return self.tokenizer(lines, padding=True, return_tensors="pt"), positions
        inputs = self.tokenizer(list(map(list, sentences)), is_split_into_words=True, padding=True, return_tensors="pt")
        owners = [inputs.word_ids(row) for row in range(len(sentences))]
        # A word with no pieces borrows the first special one's place.
        return inputs, [
            [own.index(word) if word in own else 0 for word in range(len(words))]
            for own, words in zip(owners, sentences, strict=True)
        ]

    def labels(self, sentences: list[Sentence], names: list[str]) -> Tensor:
        """One for each vector."""
        pairs = (pair for sentence in sentences for pair in zip(*sentence, strict=True))
        labels = [names.index(tag) for word, tag in pairs for _ in (word if self.reads_characters else "1")]
        return torch.tensor(labels, device=self.model.device)

    def word_scores(self, logits: Tensor, sentences: list[Sentence]) -> Tensor:
        if not self.reads_characters:
            return logits.log_softmax(dim=1)
        votes = functional.one_hot(logits.argmax(dim=1), logits.shape[1]).float().cpu()
        return torch.stack([own.mean(dim=0) for own in votes.split([len(w) for s in sentences for w in s.words])])


def focal(logits: Tensor, labels: Tensor, support_labels: Tensor, gamma: float) -> Tensor:
    alpha = 1 / torch.bincount(support_labels, minlength=logits.shape[1]).clamp(min=1)
    alpha = alpha / alpha[support_labels].mean()
    log_p = -functional.cross_entropy(logits, labels, reduction="none")
    loss: Tensor = -(alpha[labels] * (1 - log_p.exp()) ** gamma * log_p).mean()
    return loss


def adapt_head(head: nn.Linear, support: Tensor, labels: Tensor, settings: Paper, generator: torch.Generator) -> None:
    optimizer = torch.optim.AdamW(head.parameters(), lr=settings.lr, weight_decay=settings.weight_decay, fused=True)
    for _ in range(settings.steps):
        kept = torch.rand(support.shape, generator=generator, device=support.device) >= settings.dropout
        optimizer.zero_grad()
        focal(head(support * kept / (1 - settings.dropout)), labels, labels, settings.gamma).backward()
        optimizer.step()


def fresh_head(width: int, classes: int, generator: torch.Generator) -> nn.Linear:
    head = nn.Linear(width, classes, device=generator.device)
    nn.init.xavier_uniform_(head.weight, generator=generator)
    nn.init.zeros_(head.bias)
    return head


def best_path(scores: Any, transitions: Any) -> list[int]:
    """A sentence opens as if after class 0."""
    best, pointers = scores[0] + transitions[0], []
    for row in scores[1:]:
        options = best[:, None] + transitions
        pointers.append(options.argmax(axis=0))
        best = options.max(axis=0) + row
    path = [int(best.argmax())]
    for previous in reversed(pointers):
        path.append(int(previous[path[-1]]))
    return path[::-1]


def decode(scores: Tensor, query: list[Sentence], names: list[str], transitions: Any) -> list[list[str]]:
    rows = scores.detach().cpu().split([len(sentence.words) for sentence in query])
    return [[names[label] for label in best_path(own.numpy(), transitions)] for own in rows]


def run_episode(encoder: PlainEncoder, episode: PlainEpisode, settings: Paper) -> list[list[str]]:
    support, query, names = episode.support, episode.query, bio_names(episode.types)
    with torch.no_grad():
        support_vectors, query_vectors = encoder(support, SUPPORT_BATCH), encoder(query, QUERY_BATCH)
    generator = torch.Generator(support_vectors.device).manual_seed(episode.seed)
    head = fresh_head(support_vectors.shape[1], len(names), generator)
    adapt_head(head, support_vectors, encoder.labels(support, names), settings, generator)
    banned = np.array([[to[0] == "I" and to[2:] != before[2:] for to in names] for before in names])
    return decode(encoder.word_scores(head(query_vectors), query), query, names, np.where(banned, -np.inf, 0))


def read_episodes(run: Run, name: str, count: int, shots: int | None = None, seed: int = 0) -> Iterator[PlainEpisode]:
    with EpisodeFile(run.episodes(name)) as file:
        for episode in map(file.episode, range(min(count, len(file)))):
            own_shots = shots or episode.max_shots
            support, query = (list(map(file.sentence, own)) for own in (episode.support_at(own_shots), episode.query))
            types = [file.types[number] for number in episode.types]
            yield PlainEpisode(episode.index, types, support, query, keyed_seed(seed, "head", episode.index, own_shots))


def evaluate_plainly(
    run: Run, predict: Callable[[PlainEpisode], list[list[str]]], episodes: int = sys.maxsize
) -> Iterator[dict[str, Any]]:
    """A row for each of the first `episodes` of each `paper` cell of a prepared run with one task."""
    (task,) = run.read_plan().tasks
    for evaluation in task.evaluations:
        for cell in (cell for cell in evaluation.cells if cell.method == "paper"):
            for episode in read_episodes(run, evaluation.episodes, episodes, cell.shots, cell.seed):
                gold, predicted = [list(sentence.tags) for sentence in episode.query], predict(episode)
                f1 = f1_score(gold, predicted, average="macro", zero_division=0)
                yield cell.columns | {"episode": episode.index, "f1": float(f1), "predicted": predicted}


def train_plainly(encoder: PlainEncoder, episodes: Sequence[PlainEpisode], config: Config, precision: str) -> None:
    """First-order MAML. The encoder's weights must be fp32."""
    model, settings, names = encoder.model, config.methods.paper, bio_names(episodes[0].types)
    generator = torch.Generator(model.device).manual_seed(0)
    head = fresh_head(model.config.hidden_size, len(names), generator)

    def add_gradient(episode: PlainEpisode, share: float) -> None:
        support_labels, labels = encoder.labels(episode.support, names), encoder.labels(episode.query, names)
        model.eval()
        with torch.no_grad(), autocast(model.device, precision):
            support = encoder(episode.support, SUPPORT_BATCH)
        adapted = copy.deepcopy(head)
        adapt_head(adapted, support, support_labels, settings, generator)
        adapted.zero_grad()
        model.train()
        done = 0
        for start in range(0, len(episode.query), QUERY_BATCH):
            with autocast(model.device, precision):
                vectors = encoder(episode.query[start : start + QUERY_BATCH], QUERY_BATCH)
            own, done = labels[done : done + len(vectors)], done + len(vectors)
            loss = focal(adapted(functional.dropout(vectors, settings.dropout)), own, support_labels, settings.gamma)
            (loss * share * len(own) / len(labels)).backward()
        for base, tuned in zip(head.parameters(), adapted.parameters(), strict=True):
            base.grad = tuned.grad if base.grad is None else base.grad + cast(Tensor, tuned.grad)

    outer_loop([*model.parameters(), *head.parameters()], episodes, config.train, add_gradient)


def outer_loop(
    weights: list[Tensor],
    episodes: Sequence[PlainEpisode],
    settings: Train,
    add_gradient: Callable[[PlainEpisode, float], None],
) -> None:
    optimizer = torch.optim.AdamW(weights, lr=settings.encoder_lr, weight_decay=settings.weight_decay, fused=True)
    for start in range(0, len(episodes), settings.episodes_per_step):
        step = episodes[start : start + settings.episodes_per_step]
        for episode in step:
            add_gradient(episode, 1 / len(step))
        nn.utils.clip_grad_norm_(weights, settings.clip)
        optimizer.step()
        optimizer.zero_grad()


def autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16")


def agreement(run: Run, rows: list[dict[str, Any]]) -> float:
    """The share of the plain loop's tags that the run's records have too."""
    recorded = {
        (*result.cell.columns.values(), record.episode): [result.file.tag_names[tag] for tag in record.predicted]
        for result in read_results(run)
        for record in result.records
    }
    same = [
        ours == theirs
        for row in rows
        for ours, theirs in zip(
            recorded[tuple(row[column] for column in (*CELL_COLUMNS, "episode"))], chain(*row["predicted"]), strict=True
        )
    ]
    return sum(same) / len(same)

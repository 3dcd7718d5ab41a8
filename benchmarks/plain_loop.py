"""What a competent user writes with transformers: one episode at a time, padded per batch, support encoded once.

It is the baseline for speed and the oracle for results, so it shares no arithmetic with the product: only the
word-level episodes, the settings and the random seeds. It does not window, so sentences must fit the model.
"""

import json
import sys
from collections.abc import Iterator
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from seqeval.metrics import f1_score
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

from hpc_ner.config import Paper
from hpc_ner.data.store import EpisodeFile
from hpc_ner.data.tags import Sentence
from hpc_ner.report.results import read_results
from hpc_ner.run import CELL_COLUMNS, Run
from hpc_ner.storage import keyed_seed

SUPPORT_BATCH, QUERY_BATCH = 16, 32


class PlainEncoder:
    def __init__(self, folder: Path, device: str, precision: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(folder, add_prefix_space=True)
        dtype = torch.bfloat16 if precision == "bf16" else torch.float32
        self.model = AutoModel.from_pretrained(folder, dtype=dtype).to(device).eval()

    def __call__(self, sentences: list[Sentence], batch: int) -> Tensor:
        """Each word's first piece at the last layer."""
        firsts = []
        for start in range(0, len(sentences), batch):
            texts = [
                [word if self.tokenizer.tokenize(word) else self.tokenizer.unk_token for word in sentence.words]
                for sentence in sentences[start : start + batch]
            ]
            inputs = self.tokenizer(texts, is_split_into_words=True, padding=True, return_tensors="pt")
            states = self.model(**inputs.to(self.model.device)).last_hidden_state
            for row, text in enumerate(texts):
                word_of = inputs.word_ids(row)
                firsts.append(states[row, [word_of.index(word) for word in range(len(text))]].float())
        return torch.cat(firsts)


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


def run_episode(
    encoder: PlainEncoder, support: list[Sentence], query: list[Sentence], types: list[str], settings: Paper, seed: int
) -> list[list[str]]:
    with torch.no_grad():
        support_vectors, query_vectors = encoder(support, SUPPORT_BATCH), encoder(query, QUERY_BATCH)
    names = ["O", *(f"{prefix}-{name}" for name in types for prefix in "BI")]
    device = support_vectors.device
    labels = torch.tensor([names.index(tag) for sentence in support for tag in sentence.tags], device=device)
    generator = torch.Generator(device).manual_seed(seed)
    head = fresh_head(support_vectors.shape[1], len(names), generator)
    adapt_head(head, support_vectors, labels, settings, generator)
    banned = np.array([[to[0] == "I" and to[2:] != before[2:] for to in names] for before in names])
    return decode(head(query_vectors).log_softmax(dim=1), query, names, np.where(banned, -np.inf, 0))


def evaluate_plainly(run: Run, device: str, precision: str) -> Iterator[dict[str, Any]]:
    """A row for each episode of each cell of a prepared run whose protocol is `none`."""
    plan = run.read_plan()
    grid = plan.config.grid
    for task in plan.tasks:
        encoder = PlainEncoder(run.model(task.model.id), device, precision)
        for evaluation in task.evaluations:
            with EpisodeFile(run.episodes(evaluation.episodes)) as file:
                for shots, seed, index in product(grid.shots, grid.seeds, range(len(file))):
                    episode = file.episode(index)
                    support, query = (
                        list(map(file.sentence, own)) for own in (episode.support_at(shots), episode.query)
                    )
                    types, key = (
                        [file.types[number] for number in episode.types],
                        keyed_seed(seed, "head", index, shots),
                    )
                    predicted = run_episode(encoder, support, query, types, plan.config.methods.paper, key)
                    for cell in evaluation.cells:
                        if (cell.shots, cell.seed, cell.method) == (shots, seed, "paper"):
                            gold = [list(sentence.tags) for sentence in query]
                            f1 = f1_score(gold, predicted, average="macro", zero_division=0)
                            yield cell.columns | {"episode": index, "f1": float(f1), "predicted": predicted}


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


if __name__ == "__main__":
    json.dump(list(evaluate_plainly(Run.open(Path(sys.argv[1])), *sys.argv[2:])), sys.stdout)

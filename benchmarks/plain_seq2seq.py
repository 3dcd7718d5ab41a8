"""The plain loop for a T5: markers as added tokens, `labels=` for teacher forcing, and transformers' own `generate`."""

import copy
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from seqeval.metrics.sequence_labeling import get_entities
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from benchmarks.plain_loop import QUERY_BATCH, SUPPORT_BATCH, PlainEpisode, autocast, outer_loop
from hpc_ner.config import Config
from hpc_ner.data.tags import Sentence


class PlainSeq2Seq:
    def __init__(self, folder: Path, types: list[str], config: Config, device: str, precision: str) -> None:
        self.tokenizer, self.config, self.precision = AutoTokenizer.from_pretrained(folder), config, precision
        self.tokenizer.add_tokens([f"<{slash}{name}>" for name in types for slash in ("", "/")])
        self.base = AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.float32, use_kernels=False)
        if len(self.tokenizer) > self.base.config.vocab_size:
            self.base.resize_token_embeddings(len(self.tokenizer), pad_to_multiple_of=8)
        self.model = copy.deepcopy(self.base.to(device))

    def predict(self, episode: PlainEpisode) -> list[list[str]]:
        self._adapt(episode.support)
        self.model.eval()
        texts = []
        for start in range(0, len(episode.query), QUERY_BATCH):
            batch = episode.query[start : start + QUERY_BATCH]
            inputs = self._encode([" ".join(sentence.words) for sentence in batch])
            # The product's limit too: the sentence, and two markers for each word.
            limit = inputs.input_ids.shape[1] + 2 * max(len(sentence.words) for sentence in batch)
            with autocast(self.model.device, self.precision):
                written = self.model.generate(
                    **inputs, num_beams=self.config.methods.seq2seq.beams, max_new_tokens=limit
                )
            texts += [
                self.tokenizer.decode(own[own < len(self.tokenizer)], skip_special_tokens=True) for own in written
            ]
        return [_parse(text, sentence.words) for text, sentence in zip(texts, episode.query, strict=True)]

    def train(self, episodes: Sequence[PlainEpisode]) -> None:
        def add_gradient(episode: PlainEpisode, share: float) -> None:
            self._adapt(episode.support)
            self._backward(episode.query, QUERY_BATCH, share)
            for base, tuned in zip(self.base.parameters(), self.model.parameters(), strict=True):
                base.grad = tuned.grad if base.grad is None else base.grad.add_(tuned.grad)
            self.model.zero_grad()

        outer_loop(list(self.base.parameters()), episodes, self.config.train, add_gradient)

    def _adapt(self, support: list[Sentence]) -> None:
        settings = self.config.methods.seq2seq
        self.model.load_state_dict(self.base.state_dict())
        self.model.train()
        optimizer = torch.optim.AdamW(
            self.model.parameters(), settings.lr, weight_decay=settings.weight_decay, fused=True
        )
        for _ in range(settings.steps):
            self._backward(support, SUPPORT_BATCH, 1)
            optimizer.step()
            optimizer.zero_grad()

    def _backward(self, sentences: list[Sentence], size: int, share: float) -> None:
        for start in range(0, len(sentences), size):
            batch = sentences[start : start + size]
            targets = self._encode(list(map(_marked, batch)))
            labels = targets.input_ids.masked_fill(targets.attention_mask == 0, -100)
            with autocast(self.model.device, self.precision):
                loss = self.model(**self._encode([" ".join(own.words) for own in batch]), labels=labels).loss
            (loss * share * len(batch) / len(sentences)).backward()

    def _encode(self, texts: list[str]) -> Any:
        return self.tokenizer(texts, padding=True, return_tensors="pt").to(self.model.device)


def _marked(sentence: Sentence) -> str:
    words = list(sentence.words)
    for name, first, last in get_entities(list(sentence.tags)):
        words[first] = f"<{name}>{words[first]}"
        words[last] += f"</{name}>"
    return " ".join(words)


def _parse(text: str, words: tuple[str, ...]) -> list[str]:
    tags = ["O"] * len(words)
    for name, mention in re.findall(r"<([^/<>]+)>(.+?)</\1>", text):
        own = tuple(mention.split())
        for at in (at for at in range(len(words)) if own and words[at : at + len(own)] == own):
            tags[at : at + len(own)] = [f"B-{name}", *[f"I-{name}"] * (len(own) - 1)]
    return tags

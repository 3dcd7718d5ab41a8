"""What a cell's predictions show when they are laid beside the gold tags of its episode file."""

from dataclasses import dataclass

import numpy as np

from hpc_ner.config import Dataset
from hpc_ner.data.ragged import Ints, lengths_of, ranges, starts_of
from hpc_ner.data.store import EpisodeFile
from hpc_ner.data.tags import Sentence
from hpc_ner.report.metrics import ERROR_KINDS, Floats, count_errors, leave_one_out_f1, macro_f1
from hpc_ner.report.results import CellResult
from hpc_ner.report.reuse import Reuse, accuracy_influence, influence, mentions_a_type, odds, overlap

EXAMPLES = 2
EXAMPLE_WORDS = 50


@dataclass(frozen=True, kw_only=True)
class Example:
    sentence: Sentence
    predicted: list[str]


@dataclass(frozen=True)
class _Queries:
    """Those of some episodes, end to end."""

    sentences: Ints
    sizes: Ints
    sentence_lengths: Ints
    tags: Ints
    all_o_influence: Floats


class Gold:
    """An episode file's tags, read once for all its cells."""

    def __init__(self, file: EpisodeFile, sentences: dict[tuple[str, int, int], Sentence], *, augmented: bool) -> None:
        self.file, self._tags, self._lengths = file, file.tags.values[:], file.tags.lengths
        self._copies = 2 if augmented else 1
        self._queries: dict[tuple[int, ...], _Queries] = {}
        self._supports: dict[tuple[int, ...], tuple[Ints, Ints]] = {}
        self._sentences = sentences
        """Kept across files, as reading one sentence means decoding a whole vocabulary."""

    def _tags_of(self, sentences: Ints) -> Ints:
        return np.asarray(self._tags[ranges(self.file.tags.offsets[sentences], self._lengths[sentences])])

    def _queries_of(self, result: CellResult) -> _Queries:
        if (key := tuple(episode.index for episode in result.episodes)) not in self._queries:
            queries = [episode.query for episode in result.episodes]
            sentences, sizes = np.concatenate(queries), lengths_of(queries)
            lengths = self._lengths[sentences]
            all_o = accuracy_influence(self.file.outside_words[sentences], lengths, sizes)
            self._queries[key] = _Queries(sentences, sizes, lengths, self._tags_of(sentences), all_o)
        return self._queries[key]

    def _supports_of(self, result: CellResult) -> tuple[Ints, Ints]:
        """Their sentences and sizes. Each shot's sentences are followed by their augmented copies, left out here."""
        shots = result.cell.shots
        if (key := (shots, *(episode.index for episode in result.episodes))) not in self._supports:
            sentences = np.concatenate([episode.support_at(shots) for episode in result.episodes])
            added = np.diff([episode.support_sizes[:shots] for episode in result.episodes], prepend=0)
            originals = ranges(starts_of(added.ravel()), added.ravel() // self._copies)
            self._supports[key] = sentences[originals], added.sum(axis=1) // self._copies
        return self._supports[key]

    def reuse(self, result: CellResult, dataset: Dataset) -> Reuse:
        queries, (support, support_sizes) = self._queries_of(result), self._supports_of(result)
        shared = overlap(support, len(result.episodes))
        if result.unaligned.any():  # these are not stored by sentence, so their share is bounded like a support's
            shared = max(shared, overlap(queries.sentences, len(result.episodes)), key=odds)
        test_file = dataset.episodes or dataset.files.test or (dataset.preset, dataset.root, dataset.splits.test)
        return Reuse(
            corpus=repr((test_file, result.cell.language)),
            episodes_id=self.file.identity,
            query=queries.sentences,
            query_sizes=queries.sizes,
            support=support,
            support_sizes=support_sizes,
            mentions_a_type=mentions_a_type(result.counts),
            support_overlap=shared,
        )

    def influences(self, result: CellResult) -> dict[str, Floats]:
        """For each score that has an interval, the influence of each query sentence."""
        queries = self._queries_of(result)
        lengths, sizes = queries.sentence_lengths, queries.sizes

        def on_f1(counts: Ints) -> Floats:
            without = leave_one_out_f1(counts, queries.tags, result.predicted, lengths, sizes)
            return influence(macro_f1(counts), without, sizes)

        f1, correct_words = on_f1(result.counts), np.add.reduceat(queries.tags == result.predicted, starts_of(lengths))
        is_exact = (correct_words == lengths).astype(np.int64)
        return {
            "f1": f1,
            "f1_aligned": on_f1(result.aligned_counts) if result.unaligned.any() else f1,
            "accuracy": accuracy_influence(correct_words, lengths, sizes),
            "sentence_accuracy": accuracy_influence(is_exact, np.ones_like(lengths), sizes),
            "all_o_accuracy": queries.all_o_influence,
        }

    def errors(self, result: CellResult) -> Ints:
        queries = self._queries_of(result)
        errors = count_errors(queries.tags, result.predicted, queries.sentence_lengths)
        errors[ERROR_KINDS.index("spurious")] += result.unaligned.sum()
        return errors

    def short_types(self, result: CellResult) -> list[str]:
        """Those with fewer than K mentions in some support, augmented copies aside."""
        shots, types = result.cell.shots, self.file.types
        short = [episode for episode in result.episodes if episode.support_shortfall[shots - 1]]
        if not short:
            return []
        supports = [episode.support_at(shots) for episode in short]
        sentences = np.concatenate(supports)
        rows = np.repeat(np.repeat(np.arange(len(short)), lengths_of(supports)), self._lengths[sentences])
        tallies = np.zeros((len(short), 2 * len(types) + 1), dtype=np.int64)
        np.add.at(tallies, (rows, self._tags_of(sentences)), 1)
        wanted = self._copies * shots
        rare = (episode.types[row[2 * episode.types + 1] < wanted] for episode, row in zip(short, tallies, strict=True))
        return [types[kind] for kind in np.unique(np.concatenate(list(rare)))]

    def examples(self, result: CellResult) -> list[Example]:
        """The first episode's first sentences that are short enough to read: chosen blind to the predictions."""
        query, predicted = result.episodes[0].query, result.records[0].predicted
        lengths = self._lengths[query]
        found = []
        for position in np.flatnonzero(lengths <= EXAMPLE_WORDS)[:EXAMPLES].tolist():
            tags = [self.file.tag_names[tag] for tag in predicted[starts_of(lengths)[position] :][: lengths[position]]]
            if (key := (self.file.identity, result.records[0].episode, position)) not in self._sentences:
                self._sentences[key] = self.file.sentence(int(query[position]))
            found.append(Example(sentence=self._sentences[key], predicted=tags))
        return found

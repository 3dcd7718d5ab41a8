"""A dataset whose test episodes are given in a file, and used exactly as they are."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from hpc_ner.config import Dataset
from hpc_ner.data.fewnerd import GivenEpisodes, read_episodes
from hpc_ner.data.presets import CorpusFile
from hpc_ner.data.readers import Corpus, Reading
from hpc_ner.data.sampler import Draw
from hpc_ner.data.store import write_episodes
from hpc_ner.errors import InputError
from hpc_ner.identity import FIXED_VERSION
from hpc_ner.storage import digest, file_digest


@dataclass(frozen=True)
class FixedFile(CorpusFile):
    """To the splits that must lose its sentences, it is a corpus like any other."""

    def read(self) -> Corpus:
        episodes = self.given().episodes
        return Corpus(list(dict.fromkeys(own for one in episodes for own in (*one.support, *one.query))))

    def fingerprint(self) -> str:
        return digest(FIXED_VERSION, file_digest(self.path), self.reading.encoding)

    def given(self) -> GivenEpisodes:
        return _read_once(self, self.fingerprint())


@lru_cache(maxsize=1)
def _read_once(file: FixedFile, _fingerprint: str) -> GivenEpisodes:
    return read_episodes(file.path, file.reading.encoding)


def fixed_file(dataset: Dataset, language: str, shots: int) -> FixedFile:
    """Where the file would be."""
    assert dataset.episodes is not None
    path = Path(dataset.episodes.replace("{lang}", language).replace("{shots}", str(shots)))
    zipped = Path(f"{path}.gz")
    return FixedFile(
        zipped if zipped.is_file() and not path.is_file() else path, Reading(encoding=dataset.encoding), False
    )


def store_fixed(path: Path, file: FixedFile, dataset: str, count: int, shots: int) -> None:
    """The first `count` episodes, once they are known to fit the grid."""
    given, key = file.given(), f"datasets.{dataset}.episodes"
    held, fixes = len(given.episodes), []
    if given.shots != shots:
        fixes.append(f"grid.shots=[{given.shots}] (or put {{shots}} in the path, for a file each)")
    if held < count:
        fixes.append(f"episodes.test={held}")
    if fixes:
        raise InputError(
            f"{key}: {file.path} holds {held:,} {given.shots}-shot episodes, and the grid asks for {count:,} "
            f"{shots}-shot ones. Set {' and '.join(fixes)}."
        )
    used = given.episodes[:count]
    notes = {
        f"fixed {shots}-shot episodes": held,
        "left out by episodes.test": held - count,
        "query sentences also in their support": sum(len(set(one.support) & set(one.query)) for one in used),
    }
    write_episodes(path, _draws(given, count), given.types, digest(FIXED_VERSION, given), notes)


def _draws(given: GivenEpisodes, count: int) -> Iterator[Draw]:
    number = {name: at for at, name in enumerate(given.types)}
    for episode in given.episodes[:count]:
        yield Draw(
            types=[number[name] for name in episode.types],
            query=episode.query,
            # The support has no smaller versions, and only cells with its own number of shots read it.
            shots=[episode.support, *[[]] * (given.shots - 1)],
            support_shortfall=[sum(max(0, given.shots - held) for held in episode.mentions)] * given.shots,
            query_shortfall=0,
        )

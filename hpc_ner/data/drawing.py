"""Episode files on demand: a file that the run folder already holds is never drawn again."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache

from hpc_ner.config import Episodes
from hpc_ner.data.presets import CorpusFile
from hpc_ner.data.sampler import SAMPLER_VERSION, Sampler
from hpc_ner.data.splits import Split, make_pool
from hpc_ner.data.store import EpisodeFile, write_episodes
from hpc_ner.errors import InputError
from hpc_ner.run import Run
from hpc_ner.storage import digest


@dataclass(frozen=True)
class Drawn:
    name: str
    """Of the file. It follows the corpus's bytes, the number of episodes and the shots."""
    identity: str
    """Of the episodes. It follows the sentences and the sampler alone."""


class EpisodeDrawer:
    def __init__(self, run: Run, settings: Episodes) -> None:
        self._run = run
        self._settings = replace(settings, test=0, val=0)
        self._fingerprint = cache(CorpusFile.fingerprint)
        self._read = lru_cache(maxsize=3)(CorpusFile.read)  # one language's train, val and test
        self.draw = cache(self._draw)
        self.notes: dict[str, dict[str, int]] = {}

    def _draw(self, split: Split, count: int, shots: tuple[int, ...]) -> Drawn:
        """`count` episodes whose numbers of shots cycle through `shots`."""
        name = digest(SAMPLER_VERSION, split.fingerprint(self._fingerprint), self._settings, count, shots)
        path = self._run.episodes(name)
        if not path.exists():
            pool = make_pool(split, self._settings.seed, self._read)
            sampler = Sampler(pool.sentences, self._settings, split.label)
            identity = digest(SAMPLER_VERSION, pool.sentences, self._settings)
            draws = (sampler.draw(index, shots[index % len(shots)]) for index in range(count))
            write_episodes(path, draws, sampler.types, identity, pool.counts)
        with EpisodeFile(path) as file:
            if not file.fields["support_sizes"].values[:].all():
                raise InputError(f"{split.label} leaves an episode with no support sentence. Add sentences.")
            self.notes[split.label] = file.notes
            return Drawn(name, file.identity)

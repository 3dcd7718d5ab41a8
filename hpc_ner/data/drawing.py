"""Episode files on demand: a file that the run folder already holds is never drawn again."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from operator import methodcaller

from hpc_ner.config import Config
from hpc_ner.data.augment import Augmenter
from hpc_ner.data.fixed import FixedFile, store_fixed
from hpc_ner.data.presets import CorpusFile
from hpc_ner.data.sampler import Sampler
from hpc_ner.data.splits import Split, make_pool
from hpc_ner.data.store import EpisodeFile, write_episodes
from hpc_ner.data.thesaurus import Thesaurus, find_thesaurus
from hpc_ner.errors import InputError
from hpc_ner.identity import AUGMENT_VERSION, SAMPLER_VERSION, hashed_settings
from hpc_ner.run import Run
from hpc_ner.storage import digest, file_digest


@dataclass(frozen=True)
class Drawn:
    name: str
    """Of the file. It follows the corpus's bytes, the number of episodes and the shots."""
    identity: str
    """Of the episodes. It follows the sentences, the sampler and the augmentation alone."""
    types: list[str]


class EpisodeDrawer:
    def __init__(self, run: Run, config: Config) -> None:
        self._run, self._augment = run, config.augment
        self._settings = replace(config.episodes, test=0, val=0)
        self._fingerprint, self._file_digest = cache(methodcaller("fingerprint")), cache(file_digest)
        self._read = lru_cache(maxsize=3)(methodcaller("read"))  # one language's train, val and test
        self._thesaurus = cache(Thesaurus)
        self.draw, self.types_in = cache(self._draw), cache(self._types_in)
        self.notes: dict[str, dict[str, int]] = {}

    def _types_in(self, file: CorpusFile) -> set[str]:
        if isinstance(file, FixedFile):
            return set(file.given().types)
        return {name for sentence in self._read(file).sentences for name in sentence.mentions}

    def _draw(self, split: Split, count: int, shots: tuple[int, ...]) -> Drawn:
        """`count` episodes whose numbers of shots cycle through `shots`."""
        if isinstance(split.file, FixedFile):
            return self._take_fixed(split, split.file, count, *shots)
        thesaurus = find_thesaurus(split.language, self._augment.thesaurus) if self._augment.enabled else None
        augmentation = thesaurus and (AUGMENT_VERSION, self._file_digest(thesaurus), self._augment.rate)
        recipe = (SAMPLER_VERSION, hashed_settings(self._settings), augmentation)
        name = digest(recipe, split.fingerprint(self._fingerprint), count, shots)
        path = self._run.episodes(name)
        if not path.exists():
            pool = make_pool(split, self._settings.seed, self._read)
            origin = ", a tenth of train for lack of files.val," if split.share == "tenth" else ""
            # Training takes as many ways as its corpus has; only the test must have all that were asked for.
            sampler = Sampler(pool.sentences, self._settings, split.label + origin, exact_ways=split.role == "test")
            draws = (sampler.draw(index, shots[index % len(shots)]) for index in range(count))
            if thesaurus:
                augmenter = Augmenter(self._thesaurus(thesaurus), self._augment.rate, self._settings.seed)
                draws = (augmenter.augment(draw, index) for index, draw in enumerate(draws))
            write_episodes(path, draws, sampler.types, digest(recipe, pool.sentences), pool.counts)
        with EpisodeFile(path) as file:
            if not file.fields["support_sizes"].values[:].all():
                raise InputError(f"{split.label} leaves an episode with no support sentence. Add sentences.")
            self.notes[split.label] = file.notes | (_lacking(file) if split.role == "test" else {})
            return Drawn(name, file.identity, file.types)

    def _take_fixed(self, split: Split, given: FixedFile, count: int, shots: int) -> Drawn:
        name = digest(self._fingerprint(given), count, shots)
        if not self._run.episodes(name).exists():
            store_fixed(self._run.episodes(name), given, split.dataset, count, shots)
        with EpisodeFile(self._run.episodes(name)) as file:
            self.notes[f"datasets.{split.dataset} ({split.language}, {given.path.name})"] = file.notes
            return Drawn(name, file.identity, file.types)


def _lacking(file: EpisodeFile) -> dict[str, int]:
    """What the largest support lacks, to be told before any GPU time is spent on it."""
    first, lacking = file.episode(0), file.fields["support_shortfall"]
    mean = lacking.values[:][lacking.offsets[1:] - 1].mean()
    return {f"of {len(first.types) * first.max_shots:,} MISSING from a {first.max_shots}-shot support": round(mean)}

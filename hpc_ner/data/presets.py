"""The published layouts of the built-in corpora, and how a dataset entry leads to its files."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from hpc_ner.config import Dataset, Role
from hpc_ner.data.readers import Corpus, Reading, read_corpus
from hpc_ner.data.readers.schemes import types_of
from hpc_ner.data.tags import Sentence, bio_names
from hpc_ner.errors import InputError, NotDownloadedError, first_line, suggest
from hpc_ner.identity import READER_VERSION
from hpc_ner.storage import digest, file_digest


@dataclass(frozen=True, kw_only=True)
class Preset:
    hub_id: str
    layouts: tuple[str, ...]
    """The Hub's first, then others that a local copy may have."""
    languages: Mapping[str, str]
    """Each language's code, and its name in paths."""
    pieces_a_sentence: int
    """For estimates. The mean under XLM-R, mBERT and CANINE (four characters a piece), special pieces included,
    on the val files of de, en, es, fr and it; for MultiNERD, on the Italian test file."""
    split_names: Mapping[str, str] = field(default_factory=dict)
    labels: list[str] | None = None


_WIKI_LANGUAGES = {code: code for code in ("de", "en", "es", "fr", "it", "nl", "pl", "pt", "ru")}
_MULTINERD_TYPES = "PER ORG LOC ANIM BIO CEL DIS EVE FOOD INST MEDIA MYTH PLANT TIME VEHI"
_MULTICONER_FOLDERS = (
    "BN-Bangla DE-German EN-English ES-Spanish FA-Farsi FR-French "
    "HI-Hindi IT-Italian PT-Portuguese SV-Swedish UK-Ukrainian ZH-Chinese"
)
_MULTICONER_GROUPS = {
    "LOC": "Facility OtherLOC HumanSettlement Station",
    "CW": "VisualWork MusicalWork WrittenWork ArtWork Software",
    "GRP": "MusicalGRP PublicCorp PrivateCorp AerospaceManufacturer SportsGRP CarManufacturer ORG",
    "PER": "Scientist Artist Athlete Politician Cleric SportsManager OtherPER",
    "PROD": "Clothing Vehicle Food Drink OtherPROD",
    "MED": "Medication/Vaccine MedicalProcedure AnatomicalStructure Symptom Disease",
}
COARSE_TYPES = {fine: coarse for coarse, group in _MULTICONER_GROUPS.items() for fine in group.split()}

PRESETS = {
    "wikineural": Preset(
        hub_id="Babelscape/wikineural",
        layouts=(
            "data/{split}_{lang}-00000-of-00001.parquet",
            "{lang}/{split}.conllu",
            "data/wikineural/{lang}/{split}.conllu",
        ),
        languages=_WIKI_LANGUAGES,
        pieces_a_sentence=33,
        labels=bio_names(["PER", "ORG", "LOC", "MISC"]),
    ),
    "multinerd": Preset(
        hub_id="Babelscape/multinerd",
        layouts=("{split}/{split}_{lang}.jsonl",),
        languages=_WIKI_LANGUAGES | {"zh": "zh"},
        pieces_a_sentence=39,
        labels=bio_names(_MULTINERD_TYPES.split()),
    ),
    "multiconer2": Preset(
        hub_id="MultiCoNER/multiconer_v2",
        layouts=("{folder}/{lang}_{split}.conll",),
        languages={folder[:2].lower(): folder for folder in _MULTICONER_FOLDERS.split()},
        pieces_a_sentence=23,
        split_names={"val": "dev"},
    ),
}


@dataclass(frozen=True)
class CorpusFile:
    path: Path
    reading: Reading
    coarse: bool

    def read(self) -> Corpus:
        corpus = read_corpus(self.path, self.reading)
        if not self.coarse:
            return corpus
        renamed = dict(zip(bio_names(COARSE_TYPES), bio_names(COARSE_TYPES.values()), strict=True))
        try:
            sentences = [Sentence(words, tuple(renamed[tag] for tag in tags)) for words, tags in corpus.sentences]
        except KeyError as error:
            raise InputError(f"{self.path} has the tag {error}, which has no coarse type. Use types: fine.") from None
        return replace(corpus, sentences=sentences)

    def fingerprint(self) -> str:
        """Changes whenever `read` could give something else, and costs no parsing."""
        return digest(READER_VERSION, file_digest(self.path), self.reading, self.coarse)


def published_types(dataset: Dataset) -> set[str]:
    """A preset's types, whichever of them its files in one language happen to hold."""
    if dataset.preset is None or any(vars(dataset.files).values()):
        return set()
    if labels := dataset.labels or PRESETS[dataset.preset].labels:
        return set(types_of(labels).values()) - {"O"}
    return set(COARSE_TYPES.values() if dataset.types == "coarse" else COARSE_TYPES)


def find_file(name: str, dataset: Dataset, language: str, role: Role, *, download: bool = True) -> CorpusFile | None:
    """The file for a role, downloaded if need be. Only `val` may be absent."""
    key = f"datasets.{name}"
    preset = PRESETS[dataset.preset] if dataset.preset else None
    path: Path | None = None
    if (pattern := getattr(dataset.files, role)) is not None:
        wanted = Path(pattern.replace("{lang}", language))
        if (path := _existing([wanted])) is None:
            raise InputError(f"{key}.files.{role}: there is no file {wanted}. Correct the path, or the languages.")
    elif preset is not None:
        path = _preset_file(key, dataset, preset, language, role, download)
    if path is None:
        if role == "val":
            return None
        raise InputError(f"{key} has no {role} file, which the grid needs. Set {key}.files.{role}.")
    labels = dataset.labels or (preset.labels if preset else None)
    reading = Reading(
        labels=tuple(labels) if labels else None,
        word_column=dataset.word_column,
        tag_column=dataset.tag_column,
        sentence_column=dataset.sentence_column,
        encoding=dataset.encoding,
    )
    return CorpusFile(path, reading, dataset.types == "coarse")


def _existing(paths: list[Path]) -> Path | None:
    return next((found for path in paths for found in (path, Path(f"{path}.gz")) if found.is_file()), None)


def _preset_file(key: str, dataset: Dataset, preset: Preset, language: str, role: Role, download: bool) -> Path | None:
    if language not in preset.languages:
        raise InputError(f"{key} has no language '{language}'. {suggest(language, preset.languages)}")
    stand_ins = vars(dataset.splits)
    if stand_ins[role] is None and role in stand_ins.values():
        return None
    split = stand_ins[role] or role
    names = {"split": preset.split_names.get(split, split), "lang": language, "folder": preset.languages[language]}
    candidates = [layout.format(**names) for layout in preset.layouts]
    if dataset.root is None:
        return _from_hub(key, preset.hub_id, candidates[0], download)
    path = _existing([Path(dataset.root, candidate) for candidate in candidates])
    if path is None and (role != "val" or stand_ins[role]):
        raise InputError(
            f"{key}.root: {dataset.root} has no {' or '.join(candidates)}, gzipped or not. "
            f"Correct the root, or let another split stand in with {key}.splits.{role}."
        )
    return path


def _from_hub(key: str, hub_id: str, filename: str, download: bool) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(hub_id, filename, repo_type="dataset", local_files_only=not download))
    except Exception as error:  # the Hub client's errors share no base class
        raise NotDownloadedError(
            f"{key}: cannot download {filename} from {hub_id} ({first_line(error)}). "
            f"Run this where the Hub can be reached, or set {key}.root to a local copy."
        ) from error

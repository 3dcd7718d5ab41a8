"""The episodes that a grid needs: for each test, and for each lesson's training and validation."""

from collections import defaultdict
from dataclasses import dataclass, replace
from math import ceil

from hpc_ner.cluster.layout import Lesson, lesson_of
from hpc_ner.config import Config, Role
from hpc_ner.data.drawing import Drawn, EpisodeDrawer
from hpc_ner.data.held_out import divide_types
from hpc_ner.data.presets import CorpusFile, published_types
from hpc_ner.data.splits import Split, find_split
from hpc_ner.data.thesaurus import find_thesaurus
from hpc_ner.errors import InputError, suggest
from hpc_ner.run import Cell

_LESSON_ROLES: tuple[Role, ...] = ("train", "val")


@dataclass(frozen=True)
class Test:
    dataset: str
    language: str
    protocol: str
    lesson: Lesson | None


def test_of(config: Config, cell: Cell) -> Test:
    return Test(cell.dataset, cell.language, cell.protocol, lesson_of(config, cell))


@dataclass(frozen=True)
class Curriculum:
    tests: dict[Test, Drawn]
    lessons: dict[Lesson, dict[Role, list[Drawn]]]

    @property
    def files(self) -> list[str]:
        taught = (drawn for roles in self.lessons.values() for own in roles.values() for drawn in own)
        return sorted({drawn.name for drawn in (*self.tests.values(), *taught)})


def draw_curriculum(config: Config, cells: list[Cell], drawer: EpisodeDrawer) -> Curriculum:
    # Every file is found before any is read, so a wrong path is told at once.
    tests, lessons = _find_splits(config, cells)
    _hold_out_types(config, tests, lessons, drawer)
    most_shots = (max(config.grid.shots),)
    drawn = Curriculum(
        {test: drawer.draw(split, config.episodes.test, most_shots) for test, split in tests.items()}, {}
    )
    for lesson, splits in lessons.items():
        train = config.protocols[lesson.protocol].train
        counts = {"train": train.max_episodes, "val": config.episodes.val}
        drawn.lessons[lesson] = {
            role: [drawer.draw(split, ceil(counts[role] / len(own)), tuple(train.shots)) for split in own]
            for role, own in splits.items()
        }
    _check_unseen(config, drawn)
    return drawn


def _find_splits(config: Config, cells: list[Cell]) -> tuple[dict[Test, Split], dict[Lesson, dict[Role, list[Split]]]]:
    wanted = dict.fromkeys(test_of(config, cell) for cell in cells)
    if config.augment.enabled:
        for test in wanted:
            for language in (test.language, *(test.lesson.languages if test.lesson else ())):
                find_thesaurus(language, config.augment.thesaurus)
    tests = {test: find_split(config, test.dataset, test.language, "test") for test in wanted}
    served: dict[Lesson, list[CorpusFile]] = defaultdict(list)
    for test, split in tests.items():
        if test.lesson:
            served[test.lesson].append(split.file)
    lessons = {
        lesson: {
            role: [find_split(config, lesson.dataset, language, role, tuple(files)) for language in lesson.languages]
            for role in _LESSON_ROLES
        }
        for lesson, files in served.items()
    }
    return tests, lessons


def _hold_out_types(
    config: Config, tests: dict[Test, Split], lessons: dict[Lesson, dict[Role, list[Split]]], drawer: EpisodeDrawer
) -> None:
    known: dict[str, set[str]] = defaultdict(set)
    for test, split in tests.items():
        protocol = config.protocols[test.protocol]
        if protocol.kind != "unseen" and not protocol.test_types:
            continue
        # Under `unseen` from training files, so that all tests of one training hold out the same types.
        sources = lessons[test.lesson]["train"] if test.lesson and protocol.kind == "unseen" else [split]
        types = published_types(config.datasets[test.dataset])
        types = types or {kind for source in sources for kind in drawer.types_in(source.file)}
        if protocol.test_types:
            types |= drawer.types_in(split.file).intersection(protocol.test_types)
        known[test.protocol] |= types
        divided = divide_types(test.protocol, protocol, test.dataset, types, config.episodes.seed)
        tests[test] = replace(split, types=divided["test"], other_types=protocol.other_types)
        if test.lesson and protocol.kind == "unseen":
            for role, own in lessons[test.lesson].items():
                own[:] = [replace(taught, types=divided[role], other_types=protocol.other_types) for taught in own]
    for name, types in known.items():
        for key in ("test_types", "val_types"):
            for kind in getattr(config.protocols[name], key) or ():
                if kind not in types:
                    raise InputError(f"protocols.{name}.{key} holds '{kind}'. {suggest(kind, sorted(types))}")


def _check_unseen(config: Config, curriculum: Curriculum) -> None:
    """From the files that tasks will read, not from the settings that made them."""
    for test, drawn in curriculum.tests.items():
        if test.lesson and config.protocols[test.protocol].kind == "unseen":
            taught = {kind for own in curriculum.lessons[test.lesson].values() for file in own for kind in file.types}
            if leaked := sorted(taught.intersection(drawn.types)):
                raise InputError(f"protocols.{test.protocol}: training labels the test types {', '.join(leaked)}.")

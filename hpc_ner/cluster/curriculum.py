"""The episodes that a grid needs: for each test, and for each lesson's training and validation."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path

from hpc_ner.cluster.layout import Lesson, lesson_of
from hpc_ner.config import Config, Protocol, Role
from hpc_ner.data.drawing import Drawn, EpisodeDrawer
from hpc_ner.data.fixed import fixed_file
from hpc_ner.data.held_out import divide_types
from hpc_ner.data.presets import CorpusFile, find_file, published_types
from hpc_ner.data.splits import Split, find_split
from hpc_ner.data.thesaurus import find_thesaurus
from hpc_ner.errors import InputError, NotDownloadedError, suggest
from hpc_ner.run import Cell

_LESSON_ROLES: tuple[Role, ...] = ("train", "val")


@dataclass(frozen=True)
class Test:
    dataset: str
    language: str
    protocol: str
    lesson: Lesson | None
    shots: int | None
    """Only of fixed episodes: drawn ones serve every number of shots."""


def test_of(config: Config, cell: Cell) -> Test:
    shots = None if config.datasets[cell.dataset].episodes is None else cell.shots
    return Test(cell.dataset, cell.language, cell.protocol, lesson_of(config, cell), shots)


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
    drawn = Curriculum({}, {})
    for test, split in tests.items():
        drawn.tests[test] = drawer.draw(split, config.episodes.test, (test.shots or max(config.grid.shots),))
    for lesson, splits in lessons.items():
        train = config.protocols[lesson.protocol].train
        counts = {"train": train.max_episodes, "val": config.episodes.val}
        drawn.lessons[lesson] = {
            role: [drawer.draw(split, ceil(counts[role] / len(own)), tuple(train.shots)) for split in own]
            for role, own in splits.items()
        }
    _check_unseen(config, drawn)
    return drawn


def corpus_files(config: Config, cells: list[Cell], download: bool = False) -> dict[str, Iterator[Path]]:
    """For each dataset, the files that the grid reads. Each is looked for, and may fail, only as it is taken."""
    tests = dict.fromkeys(test_of(config, cell) for cell in cells)
    lessons = dict.fromkeys(test.lesson for test in tests if test.lesson)

    def files(name: str) -> Iterator[CorpusFile | None]:
        yield from (_test_file(config, test, download) for test in tests if test.dataset == name)
        for language in sorted({own for lesson in lessons if lesson.dataset == name for own in lesson.languages}):
            for role in _LESSON_ROLES:
                yield find_file(name, config.datasets[name], language, role, download=download)
            yield from _own_tests(config, name, language, download)

    def paths(name: str) -> Iterator[Path]:
        yield from dict.fromkeys(file.path for file in files(name) if file)

    return {name: paths(name) for name in config.datasets}


def _test_file(config: Config, test: Test, download: bool = True) -> CorpusFile:
    dataset = config.datasets[test.dataset]
    if test.shots is None:
        file = find_file(test.dataset, dataset, test.language, "test", download=download)
        assert file is not None
    elif not (file := fixed_file(dataset, test.language, test.shots)).path.is_file():
        raise InputError(
            f"datasets.{test.dataset}.episodes: there is no file {file.path}. "
            "Correct the path, the languages or grid.shots."
        )
    return file


def _own_tests(config: Config, name: str, language: str, download: bool = True) -> Iterator[CorpusFile]:
    """The test data of a language that is trained on, whether or not this grid tests it."""
    dataset = config.datasets[name]
    if dataset.episodes is not None:
        fixed = (fixed_file(dataset, language, shots) for shots in config.grid.shots)
        yield from (file for file in fixed if file.path.is_file())
    try:
        yield from filter(None, [find_file(name, dataset, language, "test", download=download)])
    except NotDownloadedError:
        raise
    except InputError:  # a language that is only trained on needs none
        return


def _find_splits(config: Config, cells: list[Cell]) -> tuple[dict[Test, Split], dict[Lesson, dict[Role, list[Split]]]]:
    wanted = dict.fromkeys(test_of(config, cell) for cell in cells)
    if config.augment.enabled:
        for test in wanted:
            drawn = [test.language] if test.shots is None else []
            for language in (*drawn, *(test.lesson.languages if test.lesson else ())):
                find_thesaurus(language, config.augment.thesaurus)
    tests = {
        test: Split(dataset=test.dataset, language=test.language, role="test", file=_test_file(config, test))
        for test in wanted
    }
    served: dict[Lesson, list[CorpusFile]] = defaultdict(list)
    for test, split in tests.items():
        if test.lesson:
            served[test.lesson].append(split.file)

    def taught(lesson: Lesson, language: str, role: Role) -> Split:
        without = (*served[lesson], *_own_tests(config, lesson.dataset, language))
        return find_split(config, lesson.dataset, language, role, without)

    return tests, {
        lesson: {role: [taught(lesson, language, role) for language in lesson.languages] for role in _LESSON_ROLES}
        for lesson in served
    }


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
        if test.shots is not None:
            peers = (
                own for other, own in tests.items() if other.lesson == test.lesson and other.dataset == test.dataset
            )
            fixed = {kind for own in peers for kind in drawer.types_in(own.file)}
            val = lessons[test.lesson]["val"] if test.lesson and protocol.kind == "unseen" else []
            only_val = {kind for own in val for kind in drawer.types_in(own.file)} - types - fixed
            protocol = _with_fixed_types(test, protocol, fixed, only_val)
            types |= fixed | only_val
        elif protocol.test_types:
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


def _with_fixed_types(test: Test, protocol: Protocol, fixed: set[str], only_val: set[str]) -> Protocol:
    """Fixed episodes bring their own test types, and Few-NERD's val files their own as well."""
    barred = fixed.difference(protocol.test_types or fixed) | fixed.intersection(protocol.val_types or ())
    if barred:
        raise InputError(
            f"datasets.{test.dataset}.episodes test {', '.join(sorted(barred))}, which protocols.{test.protocol} "
            "does not allow, and fixed episodes are never changed. Remove its test_types and val_types."
        )
    return replace(
        protocol, test_types=protocol.test_types or sorted(fixed), val_types=protocol.val_types or sorted(only_val)
    )


def _check_unseen(config: Config, curriculum: Curriculum) -> None:
    """From the files that tasks will read, not from the settings that made them."""
    for test, drawn in curriculum.tests.items():
        if test.lesson and config.protocols[test.protocol].kind == "unseen":
            taught = {kind for own in curriculum.lessons[test.lesson].values() for file in own for kind in file.types}
            if leaked := sorted(taught.intersection(drawn.types)):
                raise InputError(f"protocols.{test.protocol}: training labels the test types {', '.join(leaked)}.")

"""`grid --dry-run`: what a grid covers, with nothing downloaded, parsed or written."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from hpc_ner import console
from hpc_ner.cluster.layout import describe_ranks, lesson_of, list_cells, task_name
from hpc_ner.config import Config, Role
from hpc_ner.data.presets import find_file
from hpc_ner.data.staging import files_at_hand
from hpc_ner.data.thesaurus import find_thesaurus
from hpc_ner.errors import InputError, NotDownloadedError
from hpc_ner.run import CELL_COLUMNS


def preview(config: Config) -> None:
    cells = list(list_cells(config))
    needed: dict[str, set[tuple[str, Role]]] = {name: set() for name in config.datasets}
    tasks = set()
    for cell in cells:
        tasks.add(task_name(cell, lesson := lesson_of(config, cell)))
        needed[cell.dataset].add((cell.language, "test"))
        for language in lesson.languages if lesson else ():
            assert lesson is not None
            needed[lesson.dataset] |= {(language, "train"), (language, "val")}
    sizes = [(f"dataset {name}", _size(_corpus_files(config, name, own))) for name, own in needed.items()]
    sizes += [(f"model {name}", _size(files_at_hand(source))) for name, source in config.models.items()]

    console.show_table(CELL_COLUMNS, (list(cell.columns.values()) for cell in cells))
    console.say("")
    console.show_table(("input", "size"), sizes)
    for line in describe_ranks(config):
        console.say(line)
    for language in sorted({language for own in needed.values() for language, _ in own if config.augment.enabled}):
        try:
            find_thesaurus(language, config.augment.thesaurus)
        except InputError as error:
            console.say(f"Still needed: {error}")
    size = f"{console.count(len(cells), 'cell')} in {console.count(len(tasks), 'task')}"
    console.say(f"{size}, {config.episodes.test} episodes a cell, into {config.output}.")


def _corpus_files(config: Config, name: str, needed: set[tuple[str, Role]]) -> Iterator[Path]:
    for language, role in sorted(needed):
        if file := find_file(name, config.datasets[name], language, role, download=False):
            yield file.path


def _size(files: Iterable[Path]) -> str:
    try:
        return f"{sum(path.stat().st_size for path in set(files)) / 1e6:,.1f} MB"
    except NotDownloadedError:
        return "unknown (not downloaded yet)"

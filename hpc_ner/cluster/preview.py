"""`grid --dry-run`: what a grid covers and costs, with nothing downloaded, parsed or written."""

from collections.abc import Iterable
from concurrent.futures import Future
from pathlib import Path

from hpc_ner import console
from hpc_ner.cluster.curriculum import corpus_files
from hpc_ner.cluster.estimate import ASSUMED_TYPES, Estimator
from hpc_ner.cluster.layout import describe_ranks, lesson_of
from hpc_ner.cluster.limits import UNLIMITED, Limits, read_limits_meanwhile
from hpc_ner.config import Config
from hpc_ner.data.presets import published_types
from hpc_ner.data.staging import files_at_hand
from hpc_ner.data.thesaurus import find_thesaurus
from hpc_ner.errors import InputError, NotDownloadedError, WorkError
from hpc_ner.run import CELL_COLUMNS, Cell, Run

USUAL_ARRAY_SIZE = 1001


def preview(config: Config) -> None:
    limits = read_limits_meanwhile(config.cluster) if config.cluster.backend == "slurm" else None
    estimator = Estimator(config)
    cells = [cell for own in estimator.tasks.values() for cell in own]
    sizes = [(f"dataset {name}", _size(files)) for name, files in corpus_files(config, cells).items()]
    sizes += [(f"model {name}", _size(files_at_hand(source))) for name, source in config.models.items()]
    hours = {name: estimator.seconds(own) / 3600 for name, own in estimator.tasks.items()}
    unit = "GPU-hours" if estimator.device == "cuda" else "hours"

    console.show_table(CELL_COLUMNS, (list(cell.columns.values()) for cell in cells))
    console.say("")
    longest_first = sorted(hours, key=lambda name: -hours[name])
    rows = [(name, len(estimator.tasks[name]), _rounded(hours[name])) for name in longest_first]
    console.show_table(("task", "cells", unit), rows)
    console.say("")
    console.show_table(("input", "size"), sizes)
    if limits:
        _show_scripts(config, len(hours), limits)
    console.say("")
    for line in [*describe_ranks(config), *_missing_thesauri(config, cells)]:
        console.say(line)
    size, disk = f"{console.count(len(cells), 'cell')} in {console.count(len(hours), 'task')}", estimator.disk()
    console.say(f"{size}, {config.episodes.test} episodes a cell, into {config.output}.")
    console.say(f"Disk: about {console.size(disk.lasting)} at the end, and {console.size(disk.peak)} at the peak.")
    is_guessed = config.episodes.ways == "all" and not all(map(published_types, config.datasets.values()))
    guess = f" Your own corpora are taken to have {ASSUMED_TYPES} types." if is_guessed else ""
    console.say(
        f"Time: {_rounded(sum(hours.values()))} {unit}, if nothing is done yet and no training stops early. "
        f"Basis: the models' operations on sentences of typical length, at {estimator.rates.basis}.{guess}"
    )
    console.say(
        "No corpus or model was read. `prepare` does that and queues nothing; `status` then shows what is left."
    )


def _show_scripts(config: Config, tasks: int, asked: Future[Limits]) -> None:
    from hpc_ner.cluster.scripts import reducer_script, task_script

    try:
        limits = asked.result()
    except (WorkError, FileNotFoundError):
        limits = Limits(USUAL_ARRAY_SIZE, config.cluster.max_jobs or UNLIMITED)
        console.say("\nSlurm gives no answer here, so the site's limits are not known.")
    run = Run(Path(config.output))
    jobs = max(1, min(tasks, limits.room - 1))
    arrays = console.count(-(-jobs // limits.array_size), "array")
    console.say(f"\nThe tasks would be {console.count(jobs, 'job')} in {arrays}. The first script:\n")
    console.say(task_script(run, config.cluster).text(min(jobs, limits.array_size)))
    console.say("The reducer's, where ARRAYS stands for their job numbers:\n")
    console.say(reducer_script(run, config.cluster, ["ARRAYS"]).text())


def _missing_thesauri(config: Config, cells: list[Cell]) -> Iterable[str]:
    lessons = {lesson for cell in cells if (lesson := lesson_of(config, cell))}
    languages = {cell.language for cell in cells}.union(*(lesson.languages for lesson in lessons))
    for language in sorted(languages) if config.augment.enabled else ():
        try:
            find_thesaurus(language, config.augment.thesaurus)
        except InputError as error:
            yield f"Still needed: {error}"


def _rounded(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 10 else f"{hours:.2g}" if hours >= 0.01 else "under 0.01"


def _size(files: Iterable[Path]) -> str:
    try:
        return console.size(sum(path.stat().st_size for path in set(files)))
    except NotDownloadedError:
        return "unknown (not downloaded yet)"

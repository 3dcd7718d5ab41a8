"""`score`: another system's predictions become cells of a run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hpc_ner import console
from hpc_ner.errors import InputError
from hpc_ner.locks import lock_at
from hpc_ner.report.outside_reading import read_predictions
from hpc_ner.report.outside_store import Answers, answers_path, path_safe, read_answers, write_answers
from hpc_ner.run import Run

MAX_NAME_BYTES = 200
SHOWN_FAULTS = 8


def score(run: Run, paths: Sequence[Path], name: str, *, overwrite: bool = False) -> None:
    """Nothing is stored unless all the files are in order."""
    plan = run.read_plan()
    if not name.strip() or not name.isprintable() or len(path_safe(name).encode()) > MAX_NAME_BYTES:
        raise InputError("--name is empty, too long or not printable. Give a short name, such as my-llm.")
    if name.strip().casefold() in (own.casefold() for own in (*plan.config.grid.models, *plan.config.grid.methods)):
        raise InputError(f"--name {name} is already a model or method of this run. Choose another name.")
    cells, faults = read_predictions(run, plan, paths, name.strip())
    with lock_at(run.root / ".score.lock"):
        if not overwrite:
            cells = [_with_stored(run, answers) for answers in cells]
        for answers in cells:
            write_answers(run, answers)

    planned = plan.config.episodes.test
    answered = sum(index < planned for answers in cells for index in answers.episodes)
    console.say(
        f"Scored {name}: {answered:,} of {planned * len(cells):,} episodes in {console.count(len(cells), 'cell')}."
    )
    found = (+faults).most_common()
    for fault, count in found[:SHOWN_FAULTS]:
        console.say(f"  {fault}: {count:,}")
    if rest := sum(count for _, count in found[SHOWN_FAULTS:]):
        console.say(f"  rarer faults: {rest:,}")


def _with_stored(run: Run, answers: Answers) -> Answers:
    """A later file may add episodes to a cell, but not change them."""
    if not (path := answers_path(run, answers.cell, answers.identity)).exists():
        return answers
    stored, cell = read_answers(path).episodes, answers.cell
    for index, answer in answers.episodes.items():
        if stored.get(index, answer) != answer:
            raise InputError(
                f"{cell.model} already has other predictions for episode {index} of {cell.dataset} {cell.language} "
                f"{cell.shots}-shot. Choose another --name, or add --replace."
            )
    return replace(answers, episodes=stored | answers.episodes)

"""Which weights a tagger uses. Everything is checked here, before torch is loaded."""

from pathlib import Path

from hpc_ner.config import MODEL_ALIASES
from hpc_ner.data.staging import Staged, find_model
from hpc_ner.errors import InputError, NotDownloadedError
from hpc_ner.run import Plan, Run, Task

DEFAULT_MODEL = "xlm-r"


def choose_model(name: str) -> tuple[Path, Staged]:
    """The Hub is asked only for what its cache lacks."""
    path = Path(name).expanduser()
    is_folder = path.is_dir() or name.startswith((".", "~", "/"))
    source = MODEL_ALIASES.get(name) or (str(path.resolve()) if is_folder else name)
    try:
        try:
            folder, revision = find_model(source, download=False)
        except NotDownloadedError:
            folder, revision = find_model(source, download=True)
    except InputError as error:
        raise InputError(str(error).replace("grid.models", "--model", 1)) from error
    return folder, Staged(source, source, revision)


def choose_task(run: Run, plan: Plan, index: int | None, model: str | None) -> Task:
    """With no index, the run's one training, or its one training of `model`."""
    fitting = {
        number: task
        for number, task in enumerate(plan.tasks)
        if (number == index or (index is None and task.training))
        and model in (None, *(cell.model for evaluation in task.evaluations for cell in evaluation.cells))
    }
    if len(fitting) != 1:
        listed = "".join(
            f"\n  {number}: {task.name}" for number, task in (fitting or dict(enumerate(plan.tasks))).items()
        )
        found = "several trainings" if fitting else "no such training"
        raise InputError(f"{run.root} has {found}. Choose its weights with --task:{listed}")
    (task,) = fitting.values()
    if task.training and not run.weights(task).exists():
        raise InputError(
            f"'{task.name}' has no trained weights in {run.root}. "
            "Let grid finish it; or, if they were not kept, train again with train.keep_weights=true."
        )
    return task

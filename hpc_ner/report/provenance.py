"""What the scores rest on: models, data, trainings, software and hardware."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from hpc_ner import __version__
from hpc_ner.data.store import EpisodeFile
from hpc_ner.report.collect import Scored
from hpc_ner.report.model_notes import MODEL_FACTS, describe_vectors
from hpc_ner.report.records import read_provenance
from hpc_ner.report.settings import without_folders
from hpc_ner.report.table import Line, Table
from hpc_ner.report.trainings import read_trainings
from hpc_ner.report.wording import listed
from hpc_ner.run import Run

Software = dict[Run, list[dict[str, str]]]
"""The hardware and versions that each run's tasks recorded."""


def read_software(cells: Sequence[Scored]) -> Software:
    software: Software = {own.run: [] for own in cells}
    for (run, _), task in {(own.run, own.task.id): own.task for own in cells if own.task}.items():
        for evaluation in task.evaluations:
            software[run] += read_provenance(run.records(evaluation))
    return software


def model_notes(cells: Sequence[Scored]) -> list[str]:
    """From the first records of each model that hold the facts."""
    by_model: dict[tuple[str, str], list[Scored]] = defaultdict(list)
    for scored in cells:
        if scored.task and scored.columns:
            by_model[scored.cell.model, scored.task.model.id].append(scored)
    notes: list[str] = []
    for (name, _), members in by_model.items():
        tasks = {(scored.run, scored.task.id): scored.task for scored in members if scored.task}
        folders = (run.records(evaluation) for (run, _), task in tasks.items() for evaluation in task.evaluations)
        facts = (origin for folder in folders for origin in read_provenance(folder) if origin.keys() >= {*MODEL_FACTS})
        methods = dict.fromkeys(scored.cell.method for scored in members)
        notes += describe_vectors(name, next(facts, {}), methods, members[0].config)
    return notes


def provenance_tables(cells: Sequence[Scored], software: Software) -> list[Table]:
    tables = (_software(cells, software), _models(cells), _test_data(cells), _training_data(cells), _trainings(cells))
    return [table for table in tables if table.lines]


def _table(title: str, caption: str, keys: Sequence[str], rows: Sequence[Sequence[object]]) -> Table:
    distinct = dict.fromkeys(tuple(map(str, row)) for row in rows)
    return Table(title=title, caption=caption, keys=keys, lines=list(map(Line, distinct)))


def _software(cells: Sequence[Scored], software: Software) -> Table:
    found: dict[str, set[Any]] = defaultdict(set)
    for key, value in (pair for origins in software.values() for own in origins for pair in own.items()):
        if key not in MODEL_FACTS:
            found[key].add(value)
    found["precision"] = {own.summary.get("precision") for own in cells} - {None, ""}
    found["seeds"] = {own.cell.seed for own in cells}
    found["episode seed"] = {own.config.episodes.seed for own in cells}
    rows = [(key, ", ".join(map(str, sorted(values)))) for key, values in found.items() if values]
    caption = f"As the tasks recorded them. This report is by hpc_ner {__version__}."
    return _table("Hardware, software and seeds", caption, ("Item", "Value"), rows)


def _models(cells: Sequence[Scored]) -> Table:
    models = {(own.cell.model, own.task.model.id): own.task.model for own in cells if own.task}
    rows = [
        (name, without_folders(own.source), own.revision or "local folder", own.id) for (name, _), own in models.items()
    ]
    rows += [(own.cell.model, "predictions given to score", "", "") for own in cells if not own.task]
    return _table("Models", "", ("Model", "Source", "Revision", "Hash of its files"), rows)


def _notes(notes: dict[str, int]) -> str:
    return ", ".join(f"{number:,} {what}" for what, number in notes.items() if number)


def _test_data(cells: Sequence[Scored]) -> Table:
    sets = defaultdict(list)
    for own in cells:
        sets[own.cell.dataset, own.cell.language, own.summary["episodes_id"]].append(own)
    rows = []
    for (dataset, language, identity), members in sets.items():
        fullest = max(members, key=lambda own: (own.task is not None, own.summary["episodes"], own.cell.shots))
        summary = fullest.summary
        short = [
            f"{summary[key]:.3g} from the {part}"
            for key, part in (("support_shortfall", f"{fullest.cell.shots}-shot support"), ("query_shortfall", "query"))
            if summary.get(key)
        ]
        short += [f"types {listed(fullest.short_types, 40)}"] * bool(fullest.short_types)
        size = (len(fullest.types), f"{summary.get('distinct_query_sentences', 0):,}")
        rows.append((dataset, language, identity, *size, _notes(fullest.notes), "; ".join(short)))
    keys = ("Dataset", "Language", "Episodes hash", "Types", "Distinct queries", "Read, repaired and removed", "Short")
    caption = (
        "The hash covers the file's sentences and how episodes were drawn from them. Entities opened by I- were "
        "repaired to B-. Short: what an episode lacks on average, and the types with under K mentions in a support."
    )
    return _table("Test data", caption, keys, rows)


def _training_data(cells: Sequence[Scored]) -> Table:
    files = {}
    for own in cells:
        if training := own.task and own.task.training:
            languages = own.config.training_languages(own.cell.protocol, own.cell.language)
            for role, names in (("train", training.train), ("val", training.val)):
                for language, name in zip(languages, names, strict=True):
                    files[own.training_dataset, language, role, name] = own.run
    rows = []
    for (*place, name), run in files.items():
        with EpisodeFile(run.episodes(name)) as file:
            rows.append((*place, file.identity, _notes(file.notes)))
    return _table(
        "Training data", "", ("Dataset", "Language", "Role", "Episodes hash", "Read, repaired and removed"), rows
    )


def _trainings(cells: Sequence[Scored]) -> Table:
    rows = []
    for own in read_trainings(cells):
        history = own.history
        course = (f"{history.validations[-1].episode:,}", f"{history.best.episode:,}", f"{history.best.f1:.3f}")
        minutes = f"{history.seconds / 60:.1f}" if history.seconds else "unknown"
        rows.append((own.model, own.protocol, own.dataset, own.languages, own.seed, *course, minutes))
    keys = ("Model", "Protocol", "Dataset", "Languages", "Seed", "Episodes", "Best at", "Validation F1", "Minutes")
    return _table("Trainings", "The weights with the best validation F1 were tested.", keys, rows)

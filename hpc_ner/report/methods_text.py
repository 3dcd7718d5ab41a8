"""A paper's methods paragraph, from the settings and episodes that a run really used."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from hpc_ner.config import ON_RIDGE, Config
from hpc_ner.console import count
from hpc_ner.data.store import EpisodeFile
from hpc_ner.report.boards import Board, Trial
from hpc_ner.report.collect import Scored
from hpc_ner.report.provenance import Software, model_notes
from hpc_ner.report.settings import without_folders
from hpc_ner.report.shortfalls import describe_shortfalls
from hpc_ner.report.wording import listed, span

_MOST = 40
_OBJECTIVES = {"maml": "first-order MAML", "prototypical": "a prototypical loss", "supervised": "supervised learning"}
_METHODS = {
    "paper": "gradient steps on the support; Bouabdallaoui et al., 2025",
    "ridge": "closed-form regression on frozen word vectors",
    "proto": "ProtoBERT's nearest prototype",
    "nnshot": "NNShot's nearest neighbour",
    "structshot": "StructShot's nearest neighbour with Viterbi decoding",
}


def methods_paragraphs(cells: Sequence[Scored], boards: Sequence[Board], software: Software) -> list[str]:
    """One for each run."""
    by_run = defaultdict(list)
    for own in cells:
        by_run[own.run].append(own)
    paragraphs = []
    for run, own_cells in by_run.items():
        config, ours = own_cells[0].config, [own for own in own_cells if own.task]
        systems = _systems(own_cells, sorted({own["hpc_ner"] for own in software[run] if "hpc_ner" in own}))
        its_boards = [board for board in boards if any(scored.run == run for scored in board.cells)]
        parts = (
            systems,
            _episodes(config, own_cells),
            _datasets(config, own_cells),
            _protocols(ours),
            _scoring(own_cells, its_boards),
        )
        paragraphs.append(" ".join(sentence for part in parts for sentence in part))
    return list(dict.fromkeys(paragraphs))


def _systems(cells: Sequence[Scored], versions: list[str]) -> Iterator[str]:
    models = {own.cell.model: own.task.model for own in cells if own.task}
    sources = (f"{name} ({without_folders(own.source)})".removesuffix(f" ({name})") for name, own in models.items())
    languages = defaultdict(list)
    for own in cells:
        languages[own.cell.dataset].append(own.cell.language)
    corpora = listed((f"{name} ({listed(own, _MOST)})" for name, own in languages.items()), _MOST)
    if models:
        tool = f"hpc_ner {listed(versions)}".strip()
        yield f"We evaluated {listed(sources, _MOST)} on {corpora}, with {tool}."
    variants: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for own in (own for own in cells if own.task):
        prefix = f"methods.{own.cell.method}."
        settings = (
            f"{key.removeprefix(prefix)} = {value}" for key, value in own.settings.items() if key.startswith(prefix)
        )
        variants[own.cell.method, ", ".join(settings)][own.cell.model] = None
    for (method, text), users in variants.items():
        whose = f", for {listed(users)}," if len(users) < len(models) else ""
        rule = method.removesuffix(ON_RIDGE)
        meaning = f" ({_METHODS[rule]}{', on the vectors of ridge' * (rule != method)})" if rule in _METHODS else ""
        yield f"The method {method}{meaning} used{whose} {text or 'no settings'}."
    yield from model_notes(cells)
    if outside := [own.cell.model for own in cells if not own.task]:
        yield f"The predictions of {listed(outside)} were made elsewhere, and scored on the same episodes."


def _episodes(config: Config, cells: Sequence[Scored]) -> Iterator[str]:
    settings, datasets = config.episodes, {own.cell.dataset: config.datasets[own.cell.dataset] for own in cells}
    planned = span(own.summary["planned_episodes"] for own in cells)
    sets = {(Trial.of(scored.cell), scored.summary["episodes_id"]) for scored in cells}
    scope = " under one protocol" * (len(sets) > len(dict(sets)))
    yield f"Each cell has {planned} test episodes, the same for all models and methods{scope}."
    if fixed := [name for name, own in datasets.items() if own.episodes]:
        yield f"Those of {listed(fixed)} were taken as given from a file."
    if drawn := [own for own in cells if own.columns and own.cell.dataset not in fixed]:
        ways = span(own.summary["ways"] for own in drawn)
        ways = f"all the test's types ({ways})" if settings.ways == "all" else f"{ways} random types"
        queries = span(size for own in drawn for size in set(own.columns["query_sentences"].tolist()))
        unit = "K sentences" if settings.support_sampler == "sentences" else "K to 2K mentions"
        yield (
            f"{'Any other' if fixed else 'An'} episode (seed {settings.seed}) has {ways}, "
            f"a {settings.query_sampler} query of {queries} sentences and a disjoint support of {unit} a type, "
            f"for K = {listed(sorted({own.cell.shots for own in drawn}), _MOST)}."
        )
        if config.augment.enabled:
            yield (
                "Each support sentence got one augmented copy, by synonym replacement, word deletion or insertion "
                f"(rate {config.augment.rate:g})."
            )
    yield from filter(None, [describe_shortfalls(cells)])


def _datasets(config: Config, cells: Sequence[Scored]) -> Iterator[str]:
    roles: dict[str, set[str]] = defaultdict(set)
    for scored in cells:
        roles[scored.cell.dataset].add("test")
        if scored.task and scored.task.training:
            roles[scored.training_dataset].update(("train", "val"))
    for name, used in roles.items():
        dataset = config.datasets[name]
        if dataset.types == "coarse":
            yield f"{name} was used with its coarse types."
        splits = {
            role: split for role, split in vars(dataset.splits).items() if role in used and split not in (None, role)
        }
        if splits:
            yield f"For {name}, {listed(f'its {split} split served as {role}' for role, split in splits.items())}."


def _protocols(cells: Sequence[Scored]) -> Iterator[str]:
    by_protocol = defaultdict(list)
    for scored in cells:
        by_protocol[scored.cell.protocol].append(scored)
    for name, members in by_protocol.items():
        if members[0].is_trained:
            yield from _training(name, members)
        else:
            yield f"Under protocol {name}, the models were tested as they were loaded, with no meta-training."
        if members[0].is_trained or members[0].config.protocols[name].test_types:
            yield from _types(members)


def _training(protocol: str, cells: Sequence[Scored]) -> Iterator[str]:
    run, config = cells[0].run, cells[0].config
    trainings = [scored.task for scored in cells if scored.task]
    train = config.protocols[protocol].train
    languages = listed(config.training_languages(protocol, "the test's language"), _MOST)
    rates = f"{train.encoder_lr:g} for the model"
    if any(task.model.family == "seq2seq" for task in trainings):
        rates += f" and {train.head_lr:g} for a head or markers"
    elif train.objective == "supervised" or any(task.training and task.training.keeps_head for task in trainings):
        rates += f" and {train.head_lr:g} for a head"
    datasets = dict.fromkeys(scored.training_dataset for scored in cells)
    clipping = f"clipping at {train.clip:g}" if train.clip else "no clipping"
    yield (
        f"Under protocol {protocol}, each model was first trained on {listed(datasets, _MOST)}"
        f"{', a training for each' * (len(datasets) > 1)}, in {languages}, by "
        f"{_OBJECTIVES[train.objective]}: at most {train.max_episodes:,} episodes (K = {listed(train.shots, _MOST)}) "
        f"in steps of {train.episodes_per_step}, under AdamW (learning rate {rates}, weight decay "
        f"{train.weight_decay:g}, {100 * train.warmup:g}% warm-up, {clipping})."
    )

    def episodes_in(name: str) -> int:
        with EpisodeFile(run.episodes(name)) as file:
            return len(file)

    validations = {tuple(task.training.val) for task in trainings if task.training}
    yield (
        f"It was validated with the method paper on {span(sum(map(episodes_in, names)) for names in validations)} "
        f"episodes after every {min(train.validate_every, train.max_episodes):,}, with patience {train.patience}, "
        "and its best weights were tested."
    )


def _types(cells: Sequence[Scored]) -> Iterator[str]:
    """From the episode files, as a protocol's kind does not say which types its corpora hold."""
    languages = defaultdict(list)
    for scored in cells:
        languages[scored.cell.dataset, tuple(scored.types), scored.new_types].append(scored.cell.language)
    for (dataset, types, new), tested in languages.items():
        where = f"{dataset} ({listed(tested, _MOST)})"
        if not cells[0].is_trained:
            yield f"The test types of {where} were {listed(types, _MOST)}."
        elif not new:
            yield f"Every test type of {where} occurred in training."
        elif cells[0].config.protocols[cells[0].cell.protocol].source:
            yield (
                f"No training type had the name of {listed(new, _MOST)}, among the test types of {where}, though "
                "some may overlap in meaning."
            )
        else:
            number = count(len(types), "test type")
            yield f"Of the {number} of {where}, {listed(new, _MOST)} never occurred in training."


def _scoring(cells: Sequence[Scored], boards: Sequence[Board]) -> Iterator[str]:
    seeds = sorted({scored.cell.seed for scored in cells if scored.task})
    has_seeds = any(board.has_seeds for board in boards)
    if precisions := sorted(filter(None, {scored.summary.get("precision") for scored in cells})):
        yield f"Models ran in {listed(precisions)}, with seed{'s' * (len(seeds) > 1)} {listed(seeds, _MOST)}."
    yield (
        "We report exact-match entity F1, macro-averaged over the types in an episode's gold tags or predictions, and "
        "then averaged over episodes."
    )
    if any(scored.summary.get("unaligned_entities") for scored in cells):
        yield "A generated entity that matches no words counts as a false positive."
    if any(scored.summary["episodes"] > 1 for scored in cells):
        yield (
            f"95% intervals allow for the variation between episodes{' and between seeds' * has_seeds}, and "
            "for the episodes' sharing of sentences, by a jackknife over query sentences and a bound on the overlap "
            "of supports."
        )
    if any(board.ranking.is_tested for board in boards):
        yield "Systems are compared by the same interval for their paired differences, with Holm's correction."
    if any(pair.p is None for board in boards for pair in board.ranking.pairs):
        yield "Differences that involve a system trained with one seed are reported without a test."
    if holes := sum(not scored.is_complete for scored in cells):
        others = ", with their other seeds" * has_seeds
        yield f"Of {len(cells):,} cells, {holes:,} did not finish and are left out{others}."

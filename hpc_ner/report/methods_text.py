"""A paper's methods paragraph, from the settings and episodes that a run really used."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from hpc_ner.config import ON_RIDGE, Config
from hpc_ner.report.collect import Scored
from hpc_ner.report.provenance import Software, model_notes
from hpc_ner.report.settings import without_folders
from hpc_ner.report.shortfalls import describe_shortfalls
from hpc_ner.report.wording import listed, span

_MOST = 40
_OBJECTIVES = {"maml": "first-order MAML", "prototypical": "a prototypical loss", "supervised": "supervised learning"}
_METHODS = {
    "paper": "a few gradient steps on the support; Bouabdallaoui et al., 2025",
    "ridge": "closed-form regression on frozen word vectors",
    "proto": "ProtoBERT's nearest prototype",
    "nnshot": "NNShot's nearest neighbour",
    "structshot": "StructShot's nearest neighbour with Viterbi decoding",
}
_TRAINED_ON = {
    "seen": "the training split, with the test's types",
    "unseen": "other types of the same corpus than those validated and tested",
    "transfer": "another corpus",
}


def methods_paragraphs(cells: Sequence[Scored], software: Software) -> list[str]:
    """One for each run."""
    by_run = defaultdict(list)
    for own in cells:
        by_run[own.run].append(own)
    paragraphs = []
    for run, own_cells in by_run.items():
        config, ours = own_cells[0].config, [own for own in own_cells if own.task]
        systems = _systems(own_cells, sorted({own["hpc_ner"] for own in software[run] if "hpc_ner" in own}))
        parts = (systems, _episodes(config, own_cells), _protocols(config, ours), _scoring(own_cells))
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
    yield f"Each cell has {planned} test episodes, the same for all models and methods."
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
    for name, own in datasets.items():
        if own.types == "coarse":
            yield f"{name} was used with its coarse types."
        if stand_ins := [
            f"its {split} split served as {role}"
            for role, split in vars(own.splits).items()
            if split not in (None, role)
        ]:
            yield f"For {name}, {listed(stand_ins)}."


def _protocols(config: Config, cells: Sequence[Scored]) -> Iterator[str]:
    for name in dict.fromkeys(own.cell.protocol for own in cells):
        protocol, train = config.protocols[name], config.protocols[name].train
        if protocol.kind == "none":
            yield f"Under protocol {name}, the models had only their pre-training."
        else:
            source = f" ({protocol.source})" if protocol.source else ""
            languages = listed(config.training_languages(name, "the test's language"), _MOST)
            yield (
                f"Under protocol {name}, each model was first trained on {_TRAINED_ON[protocol.kind]}{source}, in "
                f"{languages}, by {_OBJECTIVES[train.objective]}: at most {train.max_episodes:,} episodes (K = "
                f"{listed(train.shots, _MOST)}) in steps of {train.episodes_per_step}, under AdamW (learning rate "
                f"{train.encoder_lr:g} for the encoder and {train.head_lr:g} for a head, weight decay "
                f"{train.weight_decay:g}, {100 * train.warmup:g}% warm-up, clipping at {train.clip:g}). It was "
                f"validated on {config.episodes.val} episodes after every {train.validate_every:,}, with patience "
                f"{train.patience}, and its best weights were tested."
            )
        if protocol.test_types:
            yield f"Its test types were {listed(protocol.test_types, _MOST)}."


def _scoring(cells: Sequence[Scored]) -> Iterator[str]:
    seeds = sorted({own.cell.seed for own in cells})
    if precisions := sorted(filter(None, {own.summary.get("precision") for own in cells})):
        yield f"Models ran in {listed(precisions)}, with seed{'s' * (len(seeds) > 1)} {listed(seeds, _MOST)}."
    yield "We report exact-match entity F1, macro-averaged over an episode's types and then averaged over episodes."
    sources = "episodes and over seeds, added in squares" if len(seeds) > 1 else "episodes"
    yield (
        f"Intervals are Student's 95% intervals over {sources}. Systems are compared by the same interval for their "
        "paired differences, with Holm's correction over all pairs."
    )
    if holes := sum(not own.is_complete for own in cells):
        yield f"Of {len(cells):,} cells, {holes:,} did not finish and are left out."

"""A run's test episodes as another system meets them: with no model, method or seed."""

from dataclasses import dataclass, field, replace

from hpc_ner.data.store import EpisodeFile
from hpc_ner.run import Plan, Run


@dataclass(frozen=True, kw_only=True)
class EpisodeSet:
    dataset: str
    language: str
    shots: int
    identity: str
    file: str = field(compare=False)
    protocols: tuple[str, ...] = field(default=(), compare=False)
    """Those that test on it."""
    held_out_by: tuple[str, ...] = field(default=(), compare=False)
    """One of them, if all test on a part of the types: it tells this set from the dataset's others."""

    @property
    def label(self) -> str:
        return f"{self.dataset} {self.language} {self.shots}-shot"


def list_episode_sets(run: Run, plan: Plan) -> list[EpisodeSet]:
    sets: dict[EpisodeSet, set[str]] = {}
    identities: dict[str, str] = {}
    for evaluation in (own for task in plan.tasks for own in task.evaluations):
        if (name := evaluation.episodes) not in identities:
            with EpisodeFile(run.episodes(name)) as file:
                identities[name] = file.identity
        for cell in evaluation.cells:
            found = EpisodeSet(
                dataset=cell.dataset, language=cell.language, shots=cell.shots, identity=identities[name], file=name
            )
            sets.setdefault(found, set()).add(cell.protocol)
    narrow = {name for name, own in plan.config.protocols.items() if own.kind == "unseen" or own.test_types}
    named = (
        replace(found, protocols=tuple(sorted(own)), held_out_by=(min(own),) if own <= narrow else ())
        for found, own in sets.items()
    )
    return sorted(named, key=lambda found: (found.dataset, found.language, found.shots, found.held_out_by))

"""A run's test episodes as another system meets them: with no model, method or seed."""

from dataclasses import dataclass, field

from hpc_ner.data.store import EpisodeFile
from hpc_ner.run import Plan, Run


@dataclass(frozen=True, kw_only=True)
class EpisodeSet:
    dataset: str
    language: str
    shots: int
    identity: str
    file: str = field(compare=False)
    protocols: list[str] = field(default_factory=list, compare=False)
    """Those that test on it: `none` first, then in the grid's order."""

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
    for found, protocols in sets.items():
        found.protocols.extend(sorted(protocols, key=["none", *plan.config.grid.protocols].index))
    return sorted(sets, key=lambda found: (found.dataset, found.language, found.shots, found.protocols))

"""Supports that rare types or a small file could not fill, so that no table passes them off as K-shot."""

from collections import defaultdict
from collections.abc import Iterable

from hpc_ner.report.collect import Scored
from hpc_ner.report.wording import listed

MARKED_BELOW = 0.9
DAGGER = "\N{DAGGER}"


def filled_share(own: Scored) -> float:
    """Of the K sentences or mentions a type that were asked for, on average."""
    if not own.columns:
        return 1.0
    return float(1 - own.summary["support_shortfall"] / (own.summary["ways"] * own.cell.shots))


def is_marked(cells: Iterable[Scored]) -> bool:
    return any(filled_share(own) < MARKED_BELOW for own in cells)


def describe_shortfalls(cells: Iterable[Scored], below: float = 1.0) -> str:
    """Empty where all supports are full. The worst come first."""
    shares: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for own in sorted(cells, key=filled_share):
        if (share := filled_share(own)) < below:
            shares[own.cell.dataset, own.cell.language].setdefault(own.cell.shots, share)
    files = [
        f"{dataset} {language} ({', '.join(f'{min(own[k], 0.99):.0%} at K = {k}' for k in sorted(own))})"
        for (dataset, language), own in shares.items()
    ]
    return f"For lack of sentences, supports hold only a part of their K a type in {listed(files)}." if files else ""

"""Which entity types each split may show, when some are held out from training."""

from collections.abc import Collection, Sequence

from hpc_ner.config import Protocol, Role
from hpc_ner.errors import InputError
from hpc_ner.storage import keyed_seed


def divide_types(
    name: str, protocol: Protocol, dataset: str, types: Collection[str], seed: int
) -> dict[Role, tuple[str, ...]]:
    """Disjoint types for the three roles. What the protocol does not name is a seeded quarter of them."""
    left = sorted(types, key=lambda kind: keyed_seed(seed, "held out", kind))
    named = {*(protocol.test_types or ()), *(protocol.val_types or ())}
    quarter = max(1, round(len(left) / 4))

    def take(wanted: Sequence[str] | None) -> tuple[str, ...]:
        taken = [kind for kind in left if kind in wanted] if wanted else [k for k in left if k not in named][:quarter]
        left[:] = [kind for kind in left if kind not in taken]
        return tuple(sorted(taken))

    divided: dict[Role, tuple[str, ...]] = {"test": take(protocol.test_types), "val": take(protocol.val_types)}
    divided["train"] = tuple(sorted(left))
    for role, own in divided.items():
        if not own and (role == "test" or protocol.kind == "unseen"):
            raise InputError(
                f"protocols.{name} leaves datasets.{dataset} no {role} type; its types are {', '.join(sorted(types))}. "
                "Change test_types and val_types, so that each split has one."
            )
    return divided

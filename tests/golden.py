"""The identities, predictions and training losses of tiny models, which golden.json pins beside the versions.

    python -m tests.golden

writes that file again. It refuses to change a result whose identity is the same, as stored work would then be stale.
The models and the corpus come from an archive, since an identity hashes their bytes.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pytest

from hpc_ner import identity
from hpc_ner.config import BUILT_IN_METHODS
from hpc_ner.report.results import read_results
from tests.builders import Study

EXPECTED = Path(__file__).with_name("golden.json")
VERSIONS = {name: value for name, value in vars(identity).items() if name.endswith(("_VERSION", "_VERSIONS"))}

_TRAINED = ["grid.protocols=[seen]", "grid.methods=[paper,structshot]"]
_CONSTRAINED = "methods.seq2seq.decoding=constrained"
CASES = {
    "bert": [f"grid.methods=[{','.join(BUILT_IN_METHODS)},vote]"],
    "bert maml": _TRAINED,
    "bert prototypical": [*_TRAINED, "train.objective=prototypical"],
    "bert supervised": [*_TRAINED, "train.objective=supervised"],
    "bert unseen": ["grid.protocols=[unseen]"],
    "bert other samplers": ["episodes.ways=2", "episodes.support_sampler=mentions", "episodes.query_sampler=random"],
    "xlm-roberta": [],
    "xlm-roberta maml": [*_TRAINED, "methods.paper.later_pieces=continuation"],
    "canine": [],
    "canine maml": _TRAINED,
    "mt5": [],
    "mt5 maml": [*_TRAINED, _CONSTRAINED],
    "mt5 supervised": [*_TRAINED, _CONSTRAINED, "train.objective=supervised"],
}
"""The overrides of each case, whose first word is its model."""


def open_study(folder):
    study = Study(folder, "bert")
    with tarfile.open(Path(__file__).with_name("golden-study.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return study


def overrides(study, case):
    return [f"models.tiny={study.folder / case.split()[0]}", f"output={study.folder / 'runs' / case}", *CASES[case]]


def compute(study, case):
    run, plan = study.complete(*overrides(study, case))
    (task,) = plan.tasks
    found = {"task": {"id": task.id}}
    if task.training:
        history = json.loads((run.training(task) / "history.json").read_text())
        found["task"]["losses"] = [validation["loss"] for validation in history["validations"]]
    for result in read_results(run):
        found[result.cell.method] = {
            "id": result.cell.id,
            "tags": "".join(map(str, np.concatenate([record.predicted for record in result.records]))),
            "unaligned": int(sum(record.unaligned.sum() for record in result.records)),
        }
    return found


def same_result(found, expected):
    """Another processor rounds differently, which may turn a near tie."""
    if "tags" not in expected:
        return found.get("losses", []) == pytest.approx(expected.get("losses", []), rel=1e-4)
    changed_tags = sum(tag != pinned for tag, pinned in zip(found["tags"], expected["tags"], strict=True))
    return changed_tags <= 1 and found["unaligned"] == expected["unaligned"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        study = open_study(Path(name).resolve())
        cases = {case: compute(study, case) for case in CASES}
    for case, parts in json.loads(EXPECTED.read_text())["cases"].items():
        for part, pinned in parts.items():
            found = cases.get(case, {}).get(part)
            if found and found["id"] == pinned["id"] and not same_result(found, pinned):
                sys.exit(f"'{case}' has a new result for {part}. Raise the version of what changed in identity.py.")
    EXPECTED.write_text(json.dumps({"versions": VERSIONS, "cases": cases}, indent=1) + "\n")

import dataclasses
import json

import pytest

from hpc_ner.cluster.grid import prepared
from tests import golden

PINNED = json.loads(golden.EXPECTED.read_text())


def test_the_pinned_results_are_those_of_these_versions():
    assert PINNED["versions"] == golden.VERSIONS, "run python -m tests.golden"


@pytest.mark.parametrize("case", golden.CASES)
def test_identities_predictions_and_losses_are_the_pinned_ones(tmp_path, case):
    found, expected = golden.compute(golden.open_study(tmp_path), case), PINNED["cases"][case]
    assert {part: found[part]["id"] for part in found} == {part: expected[part]["id"] for part in expected}
    assert {part: found[part] for part in found if not golden.same_result(found[part], expected[part])} == {}


def cell_ids(config):
    with prepared(config) as (_, plan):
        return {cell.id for task in plan.tasks for evaluation in task.evaluations for cell in evaluation.cells}


@pytest.mark.parametrize(
    "section",
    [
        lambda config: (vars(config), "episodes"),
        lambda config: (vars(config.protocols["seen"]), "train"),
        lambda config: (vars(config.methods), "paper"),
        lambda config: (vars(config.methods), "ridge"),
        lambda config: (vars(config.methods), "structshot"),
        lambda config: (config.methods.custom, "vote"),
    ],
)
def test_a_new_setting_changes_identities_only_away_from_its_default(tmp_path, section):
    study = golden.open_study(tmp_path)
    config = study.load("grid.protocols=[seen]", "grid.methods=[paper,ridge,structshot,vote]")
    released = cell_ids(config)
    parent, key = section(config)
    settings = parent[key]
    extended = dataclasses.make_dataclass(type(settings).__name__, [("added", int, 0)], bases=(type(settings),))
    parent[key] = extended(**vars(settings))
    assert cell_ids(config) == released
    parent[key] = extended(**vars(settings), added=1)
    assert cell_ids(config) != released

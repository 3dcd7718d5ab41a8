import re
from pathlib import Path

import pytest
import torch

from hpc_ner.config import Custom
from hpc_ner.engine.task import run_task
from hpc_ner.errors import InputError, WorkError
from hpc_ner.methods.custom import CustomMethod
from hpc_ner.report.merge import merge
from tests.builders import outcome, read_csv
from tests.test_methods import make_problem

PAGE = (Path(__file__).parent.parent / "docs" / "custom-methods.md").read_text(encoding="utf-8")
NOTHING = "def predict(problem):\n    return [0] * len(problem.query.vectors)\n"


def plug_in(study, text, source="mine.py"):
    """A second config, so that the source is relative to a file."""
    (study.folder / "mine.py").write_text(text, encoding="utf-8")
    config = study.folder / "mine.yaml"
    config.write_text(f"methods: {{custom: {{mine: {{source: '{source}'}}}}}}\ngrid: {{methods: [ridge, mine]}}")
    return str(config)


def test_the_example_in_the_docs_runs_and_learns(study):
    code, config = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)
    (study.folder / "vote.py").write_text(code)
    (study.folder / "vote.yaml").write_text(config)
    run, _ = study.complete(str(study.folder / "vote.yaml"), "grid.shots=[5]")
    scores = {row["method"]: float(row["f1"]) for row in read_csv(run.report / "summary.csv")}
    assert scores.keys() == {"ridge", "vote"}
    assert scores["vote"] > 0.1


def test_queued_work_runs_the_planned_text_and_an_edit_renames_only_its_cells(study):
    marker = study.folder / "ran"
    config = plug_in(study, f"open({str(marker)!r}, 'w').close()  # ${{ is no interpolation\n{NOTHING}")
    run, _ = study.prepare(config)
    assert not marker.exists()
    plug_in(study, "def predict(problem):\n    raise ValueError\n")
    plan = run.read_plan()
    run_task(run, plan.config, plan.tasks[0])
    marker.unlink()
    merge([run])
    outcome(run.root)
    assert not marker.exists()
    before, after = (own.tasks[0].evaluations[0].cells for own in (plan, study.prepare(config)[1]))
    assert {old.method for old, new in zip(before, after, strict=True) if old.id != new.id} == {"mine"}


def test_a_module_is_found_without_importing_its_package(study):
    (study.folder / "lab").mkdir()
    (study.folder / "lab" / "__init__.py").write_text("raise SystemExit")
    (study.folder / "lab" / "idea.py").write_bytes(NOTHING.replace("\n", "\r\n").encode("utf-8-sig"))
    assert study.load(plug_in(study, "", "lab.idea")).methods.custom["mine"].text == NOTHING


@pytest.mark.parametrize(
    ("text", "override", "told"),
    [
        ("def predict(:", "", "line 1"),
        ("def tag(problem): ...", "", "must define predict"),
        ("def predict(problem, k): ...", "", "settings.k"),
        ("def predict(problem, *, size=1): ...", "methods.custom.mine.settings.sise=2", "'size'"),
        ("import no_such_package\n" + NOTHING, "", "not installed"),
        ("from . import helpers\n" + NOTHING, "", "own project"),
        ("def predict(problem):\n    import mine", "", "own project"),
        (NOTHING, "methods.custom.mine.source=absent.py", "neither a .py file nor a module"),
        (NOTHING, "methods.custom.mine.source=absent.module", "neither a .py file nor a module"),
        (NOTHING, "methods.custom.mine.source=null", "methods.custom.mine.source"),
        (NOTHING, "methods.custom.mine.text=x", "Unknown key"),
        (NOTHING, "methods.custom.proto.source=mine.py", "built-in"),
    ],
)
def test_faults_are_found_before_anything_runs(study, text, override, told):
    with pytest.raises(InputError, match=told):
        study.load(plug_in(study, text), *override.split())


@pytest.mark.parametrize(
    ("returned", "told"),
    [
        ("None", "NoneType"),
        ("[0, 0]", "3 whole numbers"),
        ("[[0], [0, 0]]", "flat"),
        ("['O', 'O', 'O']", "whole numbers"),
        ("[0.0, 1.0, 0.0]", "float64"),
        ("[0, 5, 0]", "from 0 to 4"),
        ("[0, -1, 0]", "gave -1"),
        ("[1, 4, 0]", "word 1 an I- tag"),
        ("[0, 1, 2]", "word 2 an I- tag"),
        ("1 / 0", "raised ZeroDivisionError"),
    ],
)
def test_malformed_tags_are_named(returned, told):
    method = CustomMethod("mine", Custom(source="mine.py", text=f"def predict(problem):\n    return {returned}"))
    with pytest.raises(WorkError, match=f"'mine'.*{told}"):
        method.predict([make_problem([[1, 0, 3]], [[0, 0], [0]])])


def test_a_method_cannot_spoil_the_vectors_of_others():
    problem = make_problem([[1, 0, 3]], [[0]])
    before = problem.query.vectors.clone()
    CustomMethod("mine", Custom(text="def predict(p):\n    p.query.vectors.zero_()\n    return [0]")).predict([problem])
    assert torch.equal(problem.query.vectors, before)

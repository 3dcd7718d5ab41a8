import ast
from pathlib import Path

import pytest
import typer

import hpc_ner
from hpc_ner.cli import app

PACKAGE = Path(hpc_ner.__file__).parent
HEAVY = ("torch", "deepspeed", "hpc_ner.models", "hpc_ner.tagger")
SLURM = ("submitit", "hpc_ner.cluster")
NEVER_IMPORTS = {
    "data": (*HEAVY, *SLURM, "hpc_ner.engine", "hpc_ner.methods", "hpc_ner.report"),
    "report": (*HEAVY, *SLURM, "hpc_ner.engine", "hpc_ner.methods"),
    "models": (*SLURM, "hpc_ner.engine", "hpc_ner.methods"),
    "methods": (*SLURM, "hpc_ner.engine"),
    "engine": SLURM,
    "cluster": HEAVY,
}


@pytest.mark.parametrize("part", NEVER_IMPORTS)
def test_imports_point_one_way(part):
    for path in (PACKAGE / part).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                assert not any((prefix + own.name).startswith(NEVER_IMPORTS[part]) for own in node.names), path


def test_every_verb_has_an_example():
    for name, verb in typer.main.get_command(app).commands.items():
        assert f"hpc-ner {name}" in verb.help

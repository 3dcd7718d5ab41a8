"""A copy of this package in the run folder. Tasks run it, so an edit or upgrade never reaches one that waits."""

import shutil
from functools import cache
from pathlib import Path

from hpc_ner.run import Run
from hpc_ner.storage import digest, file_digest

PACKAGE = Path(__file__).parent.parent


def snapshot_in(run: Run) -> Path:
    return run.code.with_name(_package_digest())


@cache
def _package_digest() -> str:
    files = (path for path in PACKAGE.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return digest({str(path.relative_to(PACKAGE)): file_digest(path) for path in files})


def snapshot_package(run: Run) -> None:
    """Only under the run's `grid` lock."""
    target = snapshot_in(run)
    aside = run.code.with_name(".unfinished")
    if not target.exists():
        shutil.rmtree(aside, ignore_errors=True)
        shutil.copytree(PACKAGE, aside / PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__"))
        aside.rename(target)
    link = run.code.with_name(".link")
    link.unlink(missing_ok=True)
    link.symlink_to(target.name)
    link.replace(run.code)

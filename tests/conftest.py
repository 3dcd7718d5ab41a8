import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import pytest
from hypothesis import settings

from tests import builders
from tests.sandbox import sandbox

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def corpora():
    folder = Path(os.environ.get("HPC_NER_DATA", "/nonexistent"))
    if not folder.is_dir():
        unavailable("HPC_NER_DATA does not name the folder of real corpora (docs/development.md)")
    return folder.resolve()


@pytest.fixture(scope="module")
def slurm(request):
    """A real two-node Slurm cluster on this machine, with the test module's SANDBOX settings."""
    with ExitStack() as stack:
        try:
            stack.enter_context(sandbox(**getattr(request.module, "SANDBOX", {})))
        except subprocess.CalledProcessError as error:
            unavailable(f"Slurm cannot start here: {error.stderr[-300:]}")
        yield


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Gives the folder of a small random model of an architecture."""
    root = tmp_path_factory.mktemp("models")
    return lambda kind: root / kind if (root / kind).exists() else builders.save_tiny_model(kind, root / kind)


@pytest.fixture
def study(tmp_path, tiny_models):
    return builders.Study(tmp_path, tiny_models("bert"))

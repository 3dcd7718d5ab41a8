"""A Slurm cluster of a test's own."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from hpc_ner.cluster.jobs import in_flight
from tests.builders import wait_for

SCRIPT = Path(__file__).parent.parent / "slurm" / "slurm-sandbox"


@contextmanager
def sandbox(**settings):
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as folder:
        subprocess.run([SCRIPT, "up", folder], capture_output=True, text=True, check=True, env=os.environ | settings)
        try:
            with mock.patch.dict(os.environ, SLURM_CONF=f"{folder}/slurm.conf"):
                yield
        finally:
            subprocess.run([SCRIPT, "down", folder], check=True)


def slurm_says(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True, **options).stdout.strip()


def drain(run):
    wait_for(lambda: not in_flight(run), pause=0.3)


@contextmanager
def nothing_starts():
    slurm_says("scontrol", "update", "PartitionName=a100", "State=DOWN")
    try:
        yield
    finally:
        slurm_says("scontrol", "update", "PartitionName=a100", "State=UP")

"""The batch scripts: what submitit is told, and the text that it makes of that."""

import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import submitit

from hpc_ner.cluster.jobs import SETUP_FAILED, job_name, reducer_name
from hpc_ner.cluster.options import reducer_options, task_options
from hpc_ner.cluster.snapshot import PACKAGE, snapshot_in
from hpc_ner.config import Cluster
from hpc_ner.run import Run

TEMPLATES = PACKAGE / "slurm"
_REQUEUE_OPENS = "# Requeue after"


@dataclass(frozen=True)
class Script:
    folder: Path
    """One for each submission: submitit would take a recycled job number's old files for its own."""
    python: str
    options: dict[str, Any]

    def executor(self) -> submitit.SlurmExecutor:
        executor = submitit.SlurmExecutor(self.folder, python=self.python)
        executor.update_parameters(**self.options)
        return executor

    def text(self, jobs: int = 1) -> str:
        """submitit has no public way to it. The import is here, so that submitting never depends on it."""
        from submitit.slurm.slurm import _make_sbatch_string

        command = f"{self.python} -u -m submitit.core._submit {shlex.quote(str(self.folder))}"
        return _make_sbatch_string(command, self.folder, map_count=jobs if jobs > 1 else None, **self.options)


def task_script(run: Run, cluster: Cluster, after: Sequence[str] = ()) -> Script:
    # The template's own lines, in the shell and not in Python: a container has no scontrol.
    template = (TEMPLATES / "task.sbatch").read_text()
    requeue = template[template.index(_REQUEUE_OPENS) :]
    options = {"job_name": job_name(run), "array_parallelism": cluster.max_parallel or sys.maxsize}
    shell = {"setup": _setup(cluster, on_failure="exit 1; "), "teardown": [requeue]}
    return _script(run, cluster, "tasks", after, task_options(cluster) | options | shell)


def reducer_script(run: Run, cluster: Cluster, after: Sequence[str] = ()) -> Script:
    # It goes on: its node may lack a module that only the GPU's work needs.
    options = {"job_name": reducer_name(run), "setup": _setup(cluster, on_failure="")}
    return _script(run, cluster, "merge", after, reducer_options(cluster) | options)


def _setup(cluster: Cluster, *, on_failure: str) -> list[str]:
    entries = enumerate(cluster.setup, 1)
    lines = [f"{{ {line}\n}} || {{ echo 'Entry {at} {SETUP_FAILED}'; {on_failure}}}" for at, line in entries]
    return [*lines, "set +eu"] if lines else []


def _script(run: Run, cluster: Cluster, stem: str, after: Sequence[str], options: dict[str, Any]) -> Script:
    taken = [int(number) for path in run.logs.glob(f"{stem}-*") if (number := path.name.split("-")[-1]).isdecimal()]
    # After the container, whose image may set its own path. -P keeps the working folder off it.
    path = f'PYTHONPATH={shlex.quote(str(snapshot_in(run)))}"${{PYTHONPATH:+:$PYTHONPATH}}"'
    prefix = shlex.join([*shlex.split(cluster.container or ""), "env"])
    python = f"{prefix} {path} {shlex.quote(cluster.python or sys.executable)} -P"
    shared = {"dependency": f"afterany:{':'.join(after)}" if after else None, "stderr_to_stdout": True, "wckey": None}
    return Script(run.logs / f"{stem}-{max(taken, default=0) + 1}", python, options | shared)


@contextmanager
def clean_environment(cluster: Cluster) -> Iterator[None]:
    """Keeps out SBATCH_* variables that would beat the config, and those of a job that this runs inside."""
    harmless = ["SLURM_CONF", "SLURM_CONF_SERVER"]
    stated = {"account": cluster.account, "qos": cluster.qos}
    stated |= {name: cluster.sbatch.get(name) for name in ("reservation", "wckey")}
    harmless += [f"SBATCH_{name.upper()}" for name, value in stated.items() if not value]
    kept = {name: os.environ[name] for name in harmless if name in os.environ}
    with submitit.helpers.clean_env():
        os.environ.update(kept)
        yield

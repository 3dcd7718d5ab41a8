"""Which Slurm jobs a run has submitted, and which of them are still in flight."""

import os
import subprocess
from dataclasses import dataclass, field

from hpc_ner.errors import WorkError
from hpc_ner.run import Run
from hpc_ner.storage import digest, read_json, write_json

SQUEUE_TIMEOUT_S = 120


@dataclass(frozen=True, kw_only=True)
class Job:
    id: str
    work: str
    """Hashes the cells that the task had when this was submitted."""
    log: str
    """Relative to the run folder."""


@dataclass(kw_only=True)
class Jobs:
    tasks: dict[str, Job] = field(default_factory=dict)
    """The latest job of each task, by its id."""
    reducer: str | None = None


def read_jobs(run: Run) -> Jobs:
    return read_json(run.root / "jobs.json", Jobs) if (run.root / "jobs.json").exists() else Jobs()


def write_jobs(run: Run, jobs: Jobs) -> None:
    write_json(run.root / "jobs.json", jobs)


def job_name(run: Run) -> str:
    """Job numbers come round again, so a run knows its jobs by name too."""
    return f"hpc_ner-{digest(run.root)[:8]}"


def in_flight(run: Run) -> dict[str, str]:
    """The state of each of the run's jobs that Slurm has not finished, from one call to the controller."""
    command = ["squeue", "--noheader", "--array", "--all", f"--name={job_name(run)}", "--format=%i %T"]
    # SQUEUE_STATES and its like would hide jobs.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=SQUEUE_TIMEOUT_S, env=environment)
    except FileNotFoundError:
        return {}  # a run folder that was copied off the cluster
    except subprocess.TimeoutExpired as error:
        raise WorkError(f"squeue gave no answer in {SQUEUE_TIMEOUT_S} s. Try again later.") from error
    if answer.returncode:
        raise WorkError(f"squeue failed: {' '.join(answer.stderr.split())}")
    return dict(map(str.split, answer.stdout.splitlines()))

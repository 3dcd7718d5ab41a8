"""Which Slurm jobs a run has submitted, and which of them are still in flight."""

import os
import shutil
import subprocess
from dataclasses import dataclass, field

from hpc_ner.errors import WorkError
from hpc_ner.run import Run
from hpc_ner.storage import digest, read_json, write_json

ANSWER_TIMEOUT_S = 120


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
    if not shutil.which("squeue"):
        return {}  # a run folder that was copied off the cluster
    listing = ask_slurm("squeue", "--noheader", "--array", "--all", f"--name={job_name(run)}", "--format=%i %T")
    return dict(map(str.split, listing.splitlines()))


def ask_slurm(*command: str) -> str:
    # SQUEUE_STATES and its like would hide jobs.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=ANSWER_TIMEOUT_S, env=environment)
    except subprocess.TimeoutExpired as error:
        raise WorkError(f"{command[0]} gave no answer in {ANSWER_TIMEOUT_S} s. Try again later.") from error
    if answer.returncode:
        raise WorkError(f"{command[0]} failed: {' '.join(answer.stderr.split())}")
    return answer.stdout

"""Which Slurm jobs a run has submitted, and which of them are still in flight."""

import os
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from hpc_ner.errors import WorkError
from hpc_ner.run import Run
from hpc_ner.storage import digest, read_json, write_json

ANSWER_TIMEOUT_S = 120
SETUP_FAILED = "of cluster.setup failed."
_LONGEST_LINE = 1000


@dataclass(frozen=True, kw_only=True)
class Job:
    id: str
    work: str = ""
    """Hashes the cells that the task had when this was submitted."""
    log: str
    """Slurm's own, relative to the run folder."""
    follows: list[str] = field(default_factory=list)
    """The task's jobs that were still in flight then."""


@dataclass(kw_only=True)
class Jobs:
    tasks: dict[str, Job] = field(default_factory=dict)
    """The latest job of each task, by its id."""
    reducer: Job | None = None


@dataclass(frozen=True)
class Flight:
    """What the controller says of a job that it has not finished."""

    state: str
    reason: str
    is_reducer: bool

    @property
    def will_work(self) -> bool:
        return self.state != "COMPLETING"


def read_jobs(run: Run) -> Jobs:
    return read_json(run.root / "jobs.json", Jobs) if (run.root / "jobs.json").exists() else Jobs()


def write_jobs(run: Run, jobs: Jobs) -> None:
    write_json(run.root / "jobs.json", jobs)


def job_name(run: Run) -> str:
    """Job numbers come round again, so a run knows its jobs by name too."""
    return f"hpc_ner-{digest(run.root)[:8]}"


def reducer_name(run: Run) -> str:
    return f"{job_name(run)}-merge"


def array_of(job_id: str) -> str:
    return job_id.partition("_")[0]


def in_flight(run: Run) -> dict[str, Flight]:
    """By job id, from one call to the controller."""
    if not shutil.which("squeue") or not any(run.logs.glob("tasks-*")):
        return {}  # a run folder that was copied off the cluster, or never on one
    names = f"--name={job_name(run)},{reducer_name(run)}"
    rows = ask_table("squeue", "--noheader", "--array", "--all", names, "--format=%i|%T|%j|%r")
    return {job: Flight(state, reason, name == reducer_name(run)) for job, state, name, reason, *_ in rows}


def last_lines(log: Path, count: int) -> list[str]:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - count * _LONGEST_LINE))
        return file.read().decode(errors="replace").rstrip().splitlines()[-count:]


def ask_table(*command: str) -> list[list[str]]:
    return [line.split("|") for line in ask_slurm(*command).splitlines()]


def ask_slurm(*command: str, stdin: str = "") -> str:
    # SQUEUE_STATES and its like would hide jobs.
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_", "SINFO_"))
    }
    try:
        answer = subprocess.run(
            command, input=stdin, capture_output=True, text=True, timeout=ANSWER_TIMEOUT_S, env=environment
        )
    except subprocess.TimeoutExpired as error:
        raise WorkError(f"{command[0]} gave no answer in {ANSWER_TIMEOUT_S} s. Try again later.") from error
    if answer.returncode:
        raise WorkError(f"{command[0]} failed: {' '.join(answer.stderr.split())}")
    return answer.stdout

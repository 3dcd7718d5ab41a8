import os
import subprocess

import pytest

from hpc_ner.cluster.jobs import in_flight, read_jobs
from hpc_ner.run import Run
from tests.builders import cli, outcome, read_csv, wait_for

pytestmark = pytest.mark.usefixtures("slurm")


def shown(job):
    return subprocess.run(["scontrol", "show", "job", job], capture_output=True, text=True, check=True).stdout


def test_an_array_and_its_reducer_write_the_report_after_grid_has_returned(study):
    arguments = ["grid", study.config, "sites/sandbox", "grid.protocols=[none,seen]"]
    cli(*arguments, env=os.environ | {"SBATCH_PARTITION": "urgent"})
    run = Run.open(study.output)
    jobs = read_jobs(run)
    assert {job.id.partition("_")[2] for job in jobs.tasks.values()} == {"0", "1"}
    assert all("Partition=a100" in shown(job.id) for job in jobs.tasks.values())
    assert "Dependency=afterany:" in shown(jobs.reducer)
    cli(*arguments)
    assert read_jobs(run) == jobs

    wait_for(lambda: not in_flight(run))
    local, _ = study.complete("grid.protocols=[none,seen]", f"output={study.folder / 'local'}")
    assert outcome(run.root) == outcome(local.root)


def test_a_failed_task_gives_its_reason_a_report_with_holes_and_a_second_chance(study):
    done = cli("grid", study.config, "sites/sandbox", "device=auto", "--wait", status=1)
    assert "was given a GPU" in done.stderr
    assert {row["episodes"] for row in read_csv(study.output / "report" / "summary.csv")} == {"0"}
    cli("grid", study.config, "sites/sandbox", "--wait")
    assert [(task["state"], task["restarts"]) for task in study.status()] == [("done", 1)]


def test_a_wrong_partition_is_bad_input(study):
    done = cli("grid", study.config, "sites/sandbox", "cluster.partition=a1000", status=2)
    assert "partition" in done.stderr
    assert "Traceback" not in done.stderr
    assert not in_flight(Run.open(study.output))

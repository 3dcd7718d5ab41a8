import getpass
import os
import subprocess
from collections import Counter

import pytest
import torch
from safetensors.torch import load_file

from hpc_ner.cluster.jobs import in_flight, job_name, read_jobs
from hpc_ner.run import Run
from tests.builders import cli, outcome, read_csv, wait_for

pytestmark = pytest.mark.usefixtures("slurm")


def shown(job):
    return subprocess.run(["scontrol", "show", "job", job], capture_output=True, text=True, check=True).stdout


def test_an_array_and_its_reducer_write_the_report_after_grid_has_returned(study):
    arguments = ["grid", study.config, "sites/sandbox", "grid.protocols=[none,seen]"]
    for entry in (["account", "ours"], ["user", getpass.getuser(), "account=ours"]):
        subprocess.run(["sacctmgr", "--immediate", "add", *entry], check=True)
    cli(*arguments, env=os.environ | {"SBATCH_PARTITION": "urgent", "SBATCH_ACCOUNT": "ours"})
    run = Run.open(study.output)
    jobs = read_jobs(run)
    assert {job.id.partition("_")[2] for job in jobs.tasks.values()} == {"0", "1"}
    assert all("Partition=a100" in shown(job.id) for job in jobs.tasks.values())
    assert "Account=ours" in shown(jobs.reducer)
    assert "Dependency=afterany:" in shown(jobs.reducer)
    cli(*arguments)
    assert read_jobs(run) == jobs

    wait_for(lambda: not in_flight(run), pause=0.3)
    local, _ = study.complete("grid.protocols=[none,seen]", f"output={study.folder / 'local'}")
    assert outcome(run.root) == outcome(local.root)


def test_a_failed_task_gives_its_reason_a_report_with_holes_and_a_second_chance(study):
    done = cli("grid", study.config, "cluster.backend=slurm", "device=auto", "--wait", status=1)
    assert "was given a GPU" in done.stderr
    assert {row["episodes"] for row in read_csv(study.output / "report" / "summary.csv")} == {"0"}
    cli("grid", study.config, "sites/sandbox", "--wait")
    assert [(task["state"], task["restarts"]) for task in study.status()] == [("done", 1)]


@pytest.mark.parametrize("stage", [0, 1, 2])
def test_two_ranks_take_the_steps_that_one_takes(study, stage):
    settings = ["grid.protocols=[seen]", "train.episodes_per_step=3", "train.max_episodes=7", "train.eps=1e-4"]
    settings += ["episodes.test=45", f"train.deepspeed.zero_optimization.stage={stage}"]
    done = cli("grid", study.config, "sites/sandbox", "cluster.gpus_per_task=2", *settings, "--wait")
    assert "2 ranks share the same 3 episodes a step" in done.stdout
    single, plan = study.complete(*settings, f"output={study.folder / 'single'}")
    weights = [load_file(run.weights(plan.tasks[0])) for run in (single, Run.open(study.output))]
    torch.testing.assert_close(*([own[name] for name in sorted(own) if "pooler" not in name] for own in weights))
    assert len(read_csv(study.output / "report" / "episodes.csv")) == 4 * 45


def test_two_ranks_under_zero_resume_exactly_after_a_kill(study):
    settings = ["grid.protocols=[seen]", "train.max_episodes=200", "train.validate_every=40", "sites/sandbox"]
    settings += ["cluster.gpus_per_task=2", "train.deepspeed.zero_optimization.stage=2"]
    cli("grid", study.config, *settings, "train.checkpoint_every_s=0.3")
    run = Run.open(study.output)
    (task,) = run.read_plan().tasks
    wait_for((run.training(task) / "checkpoint.json").exists)
    subprocess.run(["scancel", "--signal=KILL", read_jobs(run).tasks[task.id].id], check=True)
    wait_for(lambda: not in_flight(run), pause=0.3)
    assert not run.weights(task).exists()
    cli("grid", study.config, *settings, "--wait")
    assert study.status()[0]["resumed_from"] > 0
    cli("grid", study.config, *settings, "--wait", f"output={study.folder / 'calm'}")
    assert outcome(run.root) == outcome(study.folder / "calm")


def test_the_time_limits_warning_requeues_the_task_and_it_resumes(study):
    settings = ["grid.protocols=[seen]", "train.max_episodes=300", "train.validate_every=300"]
    cli("grid", study.config, "sites/sandbox", *settings, "train.checkpoint_every_s=0.3")
    run = Run.open(study.output)
    (task,) = run.read_plan().tasks
    wait_for((run.training(task) / "checkpoint.json").exists)
    subprocess.run(["scancel", "--signal=USR2", read_jobs(run).tasks[task.id].id], check=True)
    wait_for(lambda: not in_flight(run), pause=0.3)
    (status,) = study.status()
    assert (status["state"], status["restarts"], status["resumed_from"] > 0) == ("done", 1, True)
    assert {row["episodes"] for row in read_csv(run.report / "summary.csv")} == {"4"}


def test_more_tasks_than_an_array_may_hold_are_split(study):
    subprocess.run(["scontrol", "update", "PartitionName=a100", "State=DOWN"], check=True)  # queue, but never start
    try:
        cli("grid", study.config, "sites/sandbox", "grid.protocols=[seen]", f"grid.seeds={list(range(13))}")
        run = Run.open(study.output)
        jobs = read_jobs(run)
        arrays = Counter(job.id.partition("_")[0] for job in jobs.tasks.values())
        assert list(arrays.values()) == [11, 2]
        assert all(f"afterany:{array}" in shown(jobs.reducer) for array in arrays)
        assert {task["state"] for task in study.status()} == {"queued"}
    finally:
        subprocess.run(["scancel", f"--name={job_name(Run.open(study.output))}"], check=True)
        subprocess.run(["scontrol", "update", "PartitionName=a100", "State=UP"], check=True)


def test_a_wrong_partition_is_bad_input(study):
    done = cli("grid", study.config, "sites/sandbox", "cluster.partition=a1000", status=2)
    assert "partition" in done.stderr
    assert "Traceback" not in done.stderr
    assert not in_flight(Run.open(study.output))

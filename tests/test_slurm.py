import getpass
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import hpc_ner
from hpc_ner.cluster.grid import run_grid
from hpc_ner.cluster.jobs import in_flight, read_jobs
from hpc_ner.cluster.scripts import TEMPLATES
from hpc_ner.run import Run, checkpoints_in
from tests.builders import activated, cli, command, outcome, read_csv, wait_for
from tests.sandbox import drain, nothing_starts, slurm_says

pytestmark = pytest.mark.usefixtures("slurm")

SANDBOX = {"SANDBOX_CONF": "AccountingStorageEnforce=limits,qos"}
LONG_TRAINING = ["grid.protocols=[seen]", "train.max_episodes=500", "train.validate_every=500"]


def shown(job):
    return slurm_says("scontrol", "show", "job", job)


def arrays_of(run):
    arrays = {}
    for job in read_jobs(run).tasks.values():
        arrays.setdefault(job.id.partition("_")[0], set()).add(job.id)
    return arrays


def test_an_array_and_its_reducer_write_the_report_after_grid_has_returned(study):
    arguments = ["grid", study.config, "sites/sandbox", "grid.protocols=[none,seen]", "cluster.sbatch.exclusive=true"]
    for entry in (["account", "ours"], ["user", getpass.getuser(), "account=ours"]):
        subprocess.run(["sacctmgr", "--immediate", "add", *entry], check=True)
    with nothing_starts():
        cli(
            *arguments,
            env=os.environ | {"SBATCH_PARTITION": "urgent", "SBATCH_ACCOUNT": "ours", "HF_TOKEN": "hf_hush1234"},
        )
        run = Run.open(study.output)
        jobs = read_jobs(run)
        assert {job.id.partition("_")[2] for job in jobs.tasks.values()} == {"0", "1"}
        assert all("Partition=a100" in shown(job.id) for job in jobs.tasks.values())
        assert "Account=ours" in shown(jobs.reducer.id)
        assert "Dependency=afterany:" in shown(jobs.reducer.id)
        cli(*arguments)
        assert read_jobs(run) == jobs

    drain(run)
    local, _ = study.complete("grid.protocols=[none,seen]", f"output={study.folder / 'local'}")
    assert outcome(run.root) == outcome(local.root)
    assert not [path for path in run.root.rglob("*") if path.is_file() and b"hf_hush1234" in path.read_bytes()]
    assert cli("logs", run.root, 0).stdout.count("is done") == 1
    assert "Wrote the report" in cli("logs", run.root, "merge").stdout


def test_a_failed_task_gives_its_reason_a_report_with_holes_and_a_second_chance(study):
    done = cli("grid", study.config, "sites/sandbox", "device=auto", "--wait", status=1)
    assert "was given a GPU" in done.stderr
    assert {row["episodes"] for row in read_csv(study.output / "report" / "summary.csv")} == {"0"}
    cli("grid", study.config, "sites/sandbox", "--wait")
    assert [(task["state"], task["restarts"]) for task in study.status()] == [("done", 1)]


def test_the_templates_run_a_grid_and_save_and_resume_at_the_time_limits_warning(study):
    def sbatch(*arguments):
        return slurm_says("sbatch", "--parsable", "-c1", *arguments, cwd=study.folder, env=activated())

    prepare = sbatch(TEMPLATES / "prepare.sbatch", study.config, *LONG_TRAINING)
    array = sbatch("--array=0-0", f"--dependency=afterok:{prepare}", TEMPLATES / "task.sbatch", study.output)
    merge = sbatch(f"--dependency=afterany:{array}", TEMPLATES / "merge.sbatch", study.output)
    wait_for((study.output / "plan.json").exists)
    run = Run.open(study.output)
    (task,) = run.read_plan().tasks
    wait_for(lambda: run.read_progress(task).train_episode)
    assert not checkpoints_in(run.training(task))
    slurm_says("scancel", "--signal=USR2", array)
    wait_for(lambda: "JobState=COMPLETED" in shown(merge), pause=0.3)
    (status,) = study.status()
    assert (status["state"], status["restarts"], status["job"]) == ("done", 1, f"{array}_0")
    assert f"Saved at episode {status['resumed_from']}," in cli("logs", run.root, 0).stdout
    assert {row["episodes"] for row in read_csv(run.report / "summary.csv")} == {"4"}


def test_the_commands_of_the_cluster_page_run(tmp_path, tiny_models):
    page = (Path(__file__).parent.parent / "docs" / "cluster.md").read_text()
    first, *rest = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    site = {"device": "cpu", "models": {"distilbert": str(tiny_models("bert"))}, "train": {"max_episodes": 2}}
    site |= {
        "cluster": {"backend": "slurm", "cpus_per_task": 1, "mem_gb": 1},
        "grid": {"languages": ["en"], "shots": [1]},
    }
    script = "".join([first, f"echo '{json.dumps(site)}' > site.yaml\n", *rest])
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=activated(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "trained distilbert for one DeepSpeed step, then tested" in done.stdout
    assert outcome(tmp_path / "my-study/results/demo") == outcome(tmp_path / "my-study/results/plain")


def test_a_preemption_with_a_grace_time_comes_back_but_scancel_stays_cancelled(study):
    cli("grid", study.config, "sites/sandbox", *LONG_TRAINING, "train.max_episodes=3000")
    run = Run.open(study.output)
    (task,) = run.read_plan().tasks
    wait_for(lambda: run.read_progress(task).train_episode)
    slurm_says("scontrol", "update", "PartitionName=a100", "GraceTime=600")
    slurm_says("sbatch", "-p", "urgent", "-N2", "--exclusive", "-o", os.devnull, "--wrap", "true")
    resumed_from = wait_for(lambda: run.read_progress(task).resumed_from)
    wait_for(lambda: run.read_progress(task).train_episode > resumed_from)
    slurm_says("scancel", read_jobs(run).tasks[task.id].id)
    drain(run)
    (status,) = study.status()
    assert (status["state"], max(checkpoints_in(run.training(task)))) == ("cancelled", status["train_episode"])
    assert {row["episodes"] for row in read_csv(run.report / "summary.csv")} == {"0"}


def test_two_shells_at_once_submit_thirty_tasks_once_in_arrays_that_fit(study):
    arguments = ["grid", study.config, "sites/sandbox", "grid.protocols=[seen]", f"grid.seeds={list(range(30))}"]
    with nothing_starts():
        shells = [subprocess.Popen(command(*arguments, "cluster.max_parallel=3")) for _ in range(2)]
        assert [shell.wait() for shell in shells] == [0, 0]
        run = Run.open(study.output)
        arrays = arrays_of(run)
        assert (list(map(len, arrays.values())), len(in_flight(run))) == ([11, 11, 8], 31)
        first, second, _ = arrays
        assert "ArrayTaskThrottle=3" in shown(first)
        assert f"afterany:{first}" in shown(second)
        assert all(f"afterany:{array}" in shown(read_jobs(run).reducer.id) for array in arrays)
        assert {task["state"] for task in study.status()} == {"queued"}

        assert "Cancelled 28 waiting jobs" in cli(*arguments, "grid.seeds=[0,1]").stdout
        assert "Cancelled 3 jobs" in cli("cancel", run.root).stdout
    assert not in_flight(run)
    assert {task["state"] for task in study.status()} == {"cancelled"}


def test_a_changed_grid_keeps_a_tasks_place_and_leaves_no_needless_job(study):
    def queued_after(*settings):
        run_grid(study.load("sites/sandbox", *settings), wait=False)
        return sorted(int(job) for job, flight in in_flight(run).items() if not flight.is_reducer)

    run, _ = study.complete("episodes.test=1")
    with nothing_starts():
        (first,) = queued_after()
        _, wider = queued_after("episodes.test=5")
        oldest, widest = queued_after("episodes.test=6")
        assert first == oldest < wider < widest
        assert f"Dependency=afterany:{first}(" in shown(widest)
        assert queued_after("episodes.test=6") == [first, widest]
        assert len(queued_after("grid.protocols=[seen]")) == 1
        assert queued_after("episodes.test=1") == []
        cli("cancel", run.root)


@pytest.mark.parametrize(
    ("entity", "limit"),
    [(f"user {getpass.getuser()}", "MaxSubmitJobs"), ("qos normal", "MaxSubmitJobsPerUser")],
    ids=["user", "qos"],
)
def test_tasks_are_packed_under_the_sites_submit_limit(study, entity, limit):
    slurm_says("sacctmgr", "--immediate", "modify", *entity.split(), "set", f"{limit}=6")
    try:
        with nothing_starts():
            other = slurm_says("sbatch", "--parsable", "--wrap", "true", "-o", os.devnull)
            cli("grid", study.config, "sites/sandbox", "grid.protocols=[seen]", f"grid.seeds={list(range(30))}")
            run = Run.open(study.output)
            assert (len(read_jobs(run).tasks), len(in_flight(run))) == (30, 5)
            cli("cancel", run.root)
            slurm_says("scancel", other)
    finally:
        slurm_says("sacctmgr", "--immediate", "modify", *entity.split(), "set", f"{limit}=-1")


def test_a_packed_job_outlives_a_failed_task_and_an_edit_of_the_package(study, tiny_models):
    deeper = shutil.copytree(tiny_models("bert"), study.folder / "deeper")
    described = json.loads((deeper / "config.json").read_text())
    (deeper / "config.json").write_text(json.dumps(described | {"num_hidden_layers": 3}))
    package = shutil.copytree(Path(hpc_ner.__file__).parent, study.folder / "hpc_ner")
    settings = ["sites/sandbox", f"models.bad={deeper}", "grid.models=[tiny,bad]", "cluster.max_jobs=2"]
    with nothing_starts():
        assert "packed into 1" in cli("grid", study.config, *settings, cwd=study.folder).stdout
        (package / "__init__.py").write_text("raise SystemExit('edited')")
    drain(Run.open(study.output))
    bad, good = study.status()
    assert (bad["state"], good["state"]) == ("failed", "done")
    assert "has no weights for" in bad["error"]
    assert "has no weights for" in cli("logs", study.output).stdout
    rows = read_csv(study.output / "report" / "summary.csv")
    assert {(row["model"], row["episodes"]) for row in rows} == {("bad", "0"), ("tiny", "4")}


def test_the_dry_run_shows_the_very_script_and_only_setup_is_shell(study):
    odd = "a b;$(touch run1)`touch run2`#"
    cluster = {"setup": ["echo set up # a comment", "no-such-module load"], "container": "env 'X=$(touch run3)'"}
    cluster |= {"gres": "gpu:a100:{gpus}", "qos": "normal", "sbatch": {"comment": odd, "exclusive": False}}
    (study.folder / "site.yaml").write_text(json.dumps({"output": odd, "cluster": cluster}))
    arguments = ["grid", study.config, "sites/sandbox", study.folder / "site.yaml", "grid.protocols=[none,seen]"]
    planned = cli(*arguments, "--dry-run").stdout
    done = cli(*arguments, "--wait", cwd=study.folder, status=1)
    assert re.search("before the task began: .*no-such-module.*Entry 2 of cluster.setup failed", done.stderr)
    run = Run.open(study.folder / odd)
    (script,) = run.logs.glob("tasks-1/*_submission.sh")
    assert script.read_text() in planned
    assert f"Comment={odd}" in shown(next(iter(arrays_of(run))))
    assert not list(study.folder.rglob("run[123]"))


def test_doctor_names_each_fault_of_a_site(study):
    faults = ["cluster.gres=gpu:h100:1", "cluster.merge_partition=cpu"]
    found = cli("doctor", study.config, "sites/sandbox", *faults, status=1)
    assert "would fail on: task job, reducer job." in found.stderr
    assert "gpu:a100:2" in found.stdout
    for fault, told in (
        ("partition=gpu", "one of: a100, urgent"),
        ("mem_gb=32", "Lower cluster.mem_gb"),
        ("constraint=ib", "Check cluster.constraint"),
    ):
        found = cli("doctor", "sites/sandbox", f"cluster.{fault}", status=1).stdout
        assert (told in found, found.count("FAIL")) == (True, 1)
    assert not list(study.folder.glob(".doctor*"))


def test_the_test_job_trains_and_tests_every_model_and_names_one_that_fails(study, tiny_models):
    broken = shutil.copytree(tiny_models("bert"), study.folder / "broken")
    (broken / "config.json").write_text(
        json.dumps(json.loads((broken / "config.json").read_text()) | {"num_hidden_layers": 3})
    )
    arguments = ["doctor", study.config, "sites/sandbox", "--test-job", f"models.t5={tiny_models('mt5')}"]
    passed = cli(*arguments, "grid.models=[tiny,t5]", "methods.seq2seq.steps=1")
    assert "trained tiny and t5 for one DeepSpeed step, then tested" in passed.stdout
    failed = cli(*arguments, f"models.tiny={broken}", status=1)
    assert re.search("FAIL  test job: .*broken failed: .* has no weights for", failed.stdout)
    assert not list(study.folder.glob(".doctor*"))


def test_a_refused_grid_names_the_key_that_no_node_meets(study, monkeypatch):
    monkeypatch.setenv("SBATCH_PARTITION", "urgent")
    refused = cli("grid", study.config, "cluster.backend=slurm", "cluster.mem_gb=32", status=2)
    assert "Lower cluster.mem_gb: no node of urgent" in refused.stderr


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


def test_the_shells_partition_serves_where_the_config_is_silent(study):
    settings = ["sites/sandbox", "cluster.partition=null", "cluster.merge_partition=a100", "cluster.sbatch.hold=true"]
    cli("grid", study.config, *settings, env=os.environ | {"SBATCH_PARTITION": "urgent"})
    jobs = read_jobs(Run.open(study.output))
    described = [shown(job.id) for job in (*jobs.tasks.values(), jobs.reducer)]
    cli("cancel", study.output)
    assert [re.search(r"Partition=(\w+)", own)[1] for own in described] == ["urgent", "a100"]


def test_a_wrong_partition_is_bad_input(study):
    done = cli("grid", study.config, "sites/sandbox", "cluster.partition=a1000", status=2)
    assert "partition" in done.stderr
    assert "Traceback" not in done.stderr
    assert not in_flight(Run.open(study.output))

"""Faults that need no cluster."""

import errno
import os
import resource
import signal
import subprocess
from contextlib import contextmanager

import psutil
import pytest
import torch
from safetensors.torch import load_file

from hpc_ner import locks
from hpc_ner.cluster.limits import pack
from hpc_ner.engine import signals, task, train, workers
from hpc_ner.engine.checkpoints import save_checkpoint
from hpc_ner.engine.task import run_task
from hpc_ner.engine.workers import Trouble
from hpc_ner.errors import InputError, WorkError
from hpc_ner.models import memory
from hpc_ner.models.encoder import Encoder
from hpc_ner.run import checkpoints_in
from tests.builders import cli, command, outcome, read_csv, wait_for, without_dropout

SEEN = ["grid.protocols=[seen]", "train.checkpoint_every_s=0"]


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    monkeypatch.setattr(task, "RETRY_PAUSE_S", 0)
    monkeypatch.setattr(memory, "_halvings", 0)
    monkeypatch.setattr(signals, "_received", set())


@contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_keeps_the_last_checkpoint_and_a_torn_one_gives_way_to_the_one_before(study, monkeypatch):
    calm, _ = study.complete(*SEEN, f"output={study.folder / 'calm'}")

    def save_until_full(folder, engine, state, *rest):
        if state.episode < 6:
            return save_checkpoint(folder, engine, state, *rest)
        with full_disk():
            return save_checkpoint(folder, engine, state, *rest)

    with monkeypatch.context() as patch, pytest.raises(WorkError, match=r"5 starts in a row.*disk full"):
        patch.setattr(train, "save_checkpoint", save_until_full)
        study.complete(*SEEN)
    run, plan = study.prepare(*SEEN)
    folder = run.training(plan.tasks[0])
    assert [path.name for path in folder.iterdir()] == ["episode-4"]

    def save_and_tear(folder, engine, state, *rest):
        save_checkpoint(folder, engine, state, *rest)
        if state.episode == 6:
            os.truncate(checkpoints_in(folder)[6] / "best.safetensors", 9)
            monkeypatch.setattr(train, "save_checkpoint", save_checkpoint)
            raise OSError("the file server went away")

    monkeypatch.setattr(train, "save_checkpoint", save_and_tear)
    study.complete(*SEEN)
    assert run.read_progress(plan.tasks[0]).resumed_from == 4
    assert outcome(run.root) == outcome(calm.root)


def test_a_signal_in_validation_loses_no_step(study, monkeypatch):
    from hpc_ner.engine.learner import Learner

    settings, validate = ["grid.protocols=[seen]"], Learner.validate
    calm, _ = study.complete(*settings, f"output={study.folder / 'calm'}")
    with monkeypatch.context() as patch, pytest.raises(signals.Interrupted) as stopped:
        patch.setattr(Learner, "validate", lambda *given: signal.raise_signal(signal.SIGUSR2) or validate(*given))
        study.complete(*settings)
    assert stopped.value.exit_status == signals.REQUEUE_STATUS
    signals._received.clear()
    run, plan = study.complete(*settings)
    assert run.read_progress(plan.tasks[0]).resumed_from == 4
    assert outcome(run.root) == outcome(calm.root)


def test_a_task_that_never_gets_anywhere_stops_with_its_reason_but_preemptions_do_not_count(study):
    run, plan = study.prepare()

    def start(number):
        with pytest.raises(signals.Interrupted):
            run_task(run, plan.config, plan.tasks[0], lambda *_: signal.raise_signal(number))
        signals._received.clear()

    for number in [signal.SIGTERM] * 9 + [signal.SIGUSR2] * 5:
        start(number)
    with pytest.raises(WorkError, match=r"5 starts in a row saved nothing.*cluster.timeout_min"):
        run_task(run, plan.config, plan.tasks[0], lambda *_: Trouble("unreached"))
    assert "timeout_min" in study.status()[0]["error"]
    study.complete()
    assert study.status()[0]["state"] == "done"


def test_a_rank_that_gives_no_sign_of_life_is_ended(study, monkeypatch):
    run, plan = study.prepare()
    monkeypatch.setattr(workers, "STALL_S", 0)
    assert "no sign of life" in workers.work_in_processes(run, plan.config, plan.tasks[0]).cause


@pytest.mark.parametrize("kind", ["bert", "mt5"])
def test_out_of_memory_shrinks_the_batches_and_leaves_the_mathematics(study, monkeypatch, kind):
    model = without_dropout(study.folder, kind)
    settings = [f"models.tiny={model}", "grid.protocols=[seen]", "methods.paper.dropout=0", "train.eps=1e-4"]
    settings += ["methods.seq2seq.steps=1", "train.max_episodes=2", "episodes.test=2", "episodes.val=1"]
    roomy, plan = study.complete(*settings, f"output={study.folder / 'roomy'}")
    arithmetic, passes = Encoder.arithmetic, iter(range(10**9))

    def cramped(self):
        if next(passes) in (1, 3, 5, 7):
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return arithmetic(self)

    monkeypatch.setattr(Encoder, "arithmetic", cramped)
    run, _ = study.complete(*settings)
    assert (memory.fit(32), run.read_progress(plan.tasks[0]).restarts) == (2, 0)
    torch.testing.assert_close(*(load_file(own.weights(plan.tasks[0])) for own in (run, roomy)), atol=1e-4, rtol=0)
    assert outcome(run.root) == outcome(roomy.root)


def test_out_of_memory_at_the_smallest_batch_is_final():
    def never_fits():
        raise torch.OutOfMemoryError("CUDA out of memory.")

    with pytest.raises(WorkError, match="smallest micro-batches"):
        memory.within_memory(never_fits)


def test_weights_need_not_be_kept(study):
    run, plan = study.complete("grid.protocols=[seen]", "train.keep_weights=false", "episodes.test=45")
    (own,) = plan.tasks
    assert [path.name for path in run.training(own).iterdir()] == ["history.json"]
    assert len(list(run.records(own.evaluations[0]).iterdir())) == 1
    study.complete("grid.protocols=[seen]", "episodes.test=46")
    assert {row["episodes"] for row in read_csv(run.report / "summary.csv")} == {"46"}


@pytest.mark.parametrize(("later", "is_kept"), [("episodes.test=5", False), ("train.keep_weights=true", True)])
def test_a_task_leaves_its_weights_to_a_grid_that_came_while_it_waited(study, later, is_kept):
    settings = ["grid.protocols=[seen]", "train.keep_weights=false", "train.max_episodes=2", "grid.methods=[ridge]"]
    run, queued = study.prepare(*settings)
    _, latest = study.prepare(*settings, later)
    run_task(run, queued.config, queued.tasks[0], workers.work_here)
    assert run.weights(latest.tasks[0]).exists()
    run_task(run, latest.config, latest.tasks[0], workers.work_here)
    assert run.weights(latest.tasks[0]).exists() == is_kept


def test_a_local_grid_restarts_a_killed_task_and_obeys_cancel(study):
    settings = ["grid.protocols=[seen]", "grid.seeds=[0,1]", "train.max_episodes=5000", "train.patience=9999"]
    run, plan = study.prepare(*settings)
    with subprocess.Popen(command("grid", study.config, *settings), stderr=subprocess.DEVNULL) as grid:
        try:
            psutil.Process(wait_for(lambda: run.read_progress(plan.tasks[0]).pid)).kill()
            wait_for(lambda: run.read_progress(plan.tasks[0]).train_episode)
        finally:
            cli("cancel", run.root)
    assert grid.returncode == 1
    assert [(own["state"], own["restarts"]) for own in study.status()] == [("cancelled", 1), ("pending", 0)]
    assert checkpoints_in(run.training(plan.tasks[0]))
    assert "1 cancelled, 1 pending" in cli("status", run.root, "--watch", status=1).stdout


def test_a_file_system_without_locks_still_keeps_a_second_holder_out(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "_probe", lambda path: errno.ENOSYS)
    path = tmp_path / "task.lock"
    with locks.lock_at(path):
        assert locks.is_held(path)
        with pytest.raises(TimeoutError):
            locks.lock_at(path).acquire(timeout=0)
    assert not locks.is_held(path)


def test_packs_are_balanced_and_start_with_the_longest():
    assert pack("abcdef", [1, 9, 2, 4, 3, 1], 2) == [["b", "a"], ["d", "e", "c", "f"]]


@pytest.mark.parametrize(
    ("setting", "told"),
    [
        ('cluster.qos="a\\n#SBATCH --wrap=x"', "line break"),
        ("cluster.sbatch.wrap=reboot", "relies on its own"),
        ("cluster.sbatch.time=5", "cluster.timeout_min"),
        ("cluster.sbatch={'a b': c}", "not an sbatch option"),
        ("cluster.gres=gpu:a100:4", "disagree"),
        ("cluster.sbatch.comment=${oc.env:HF_TOKEN}", "value of HF_TOKEN"),
    ],
)
def test_a_bad_site_setting_is_refused(study, monkeypatch, setting, told):
    monkeypatch.setenv("HF_TOKEN", "hf_hush1234")
    with pytest.raises(InputError, match=told):
        study.load("cluster.backend=slurm", setting)

"""Inject faults into grids on a Slurm sandbox, and check that they end exactly as an undisturbed one does.

    python -m tests.chaos --faults 50 --seed 0

The seed fixes the order of the faults and their delays; where in the work each lands depends on the machine.
"""

import argparse
import itertools
import os
import random
import resource
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from hpc_ner.cluster.jobs import in_flight
from hpc_ner.cluster.status import read_status
from hpc_ner.engine.task import saved_work
from hpc_ner.run import Run, checkpoints_in
from tests.builders import Study, cli, outcome, save_tiny_model, wait_for
from tests.sandbox import drain, sandbox, slurm_says

FAULTS = ("time_limit", "kill_rank", "preemption", "torn_checkpoint", "kill_task", "full_disk", "dead_node")
FAULTS += ("requeue", "cancel")


class Chaos:
    """One grid, and the ways to disturb one of its tasks."""

    def __init__(self, arguments, output):
        self.grid = [*arguments, f"output={output}"]
        cli(*self.grid)
        self.run = Run.open(output)
        self.plan = self.run.read_plan()

    def time_limit(self, task, started):
        slurm_says("scancel", "--signal=USR2", started.job)

    def requeue(self, task, started):
        slurm_says("scontrol", "requeue", started.job)

    def preemption(self, task, started):
        node = self._node(started)
        slurm_says("sbatch", "-p", "urgent", "-w", node, "--exclusive", "-o", os.devnull, "--wrap", "true")

    def dead_node(self, task, started):
        node = self._node(started)
        slurm_says("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=chaos")
        with suppress(psutil.Error):
            for process in [*self._ranks(started), psutil.Process(started.pid)]:
                process.kill()  # on a dead node nothing gets to save
        time.sleep(2)
        slurm_says("scontrol", "update", f"NodeName={node}", "State=RESUME")

    def kill_task(self, task, started):
        os.kill(started.pid, signal.SIGKILL)

    def kill_rank(self, task, started):
        self._ranks(started)[-1].kill()

    def full_disk(self, task, started):
        """Every write past the first kilobyte of a file fails, until the next start."""
        for rank in self._ranks(started):
            rank.rlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    def torn_checkpoint(self, task, started):
        for rank in self._ranks(started):
            rank.suspend()
        finished = checkpoints_in(self.run.training(task))
        if finished:
            os.truncate(next(finished[max(finished)].glob("*model_states.pt")), 100)
        self.kill_rank(task, started)
        if not finished:
            raise LookupError("there is no checkpoint to tear")

    def cancel(self, task, started):
        cli("cancel", self.run.root)
        drain(self.run)
        assert {own.state for own in read_status(self.run, self.plan)} <= {"cancelled", "done"}
        cli(*self.grid)

    def _node(self, started):
        return slurm_says("squeue", "-h", "-j", started.job, "-t", "RUNNING", "-o", "%N").split()[0]

    def _ranks(self, started):
        return [child for child in psutil.Process(started.pid).children() if "spawn_main" in " ".join(child.cmdline())]

    def _saved(self, task):
        return saved_work(self.run, self.plan.config, task)

    def inject(self, fault, rng):
        """What landed where, or None once the grid has ended."""
        while running := wait_for(self._running_or_ended, pause=0.3)[0]:
            task = rng.choice(running)
            started = self.run.read_progress(task)

            def has_changed(task=task, started=started):
                now = self.run.read_progress(task)
                return (now.state, now.restarts) != ("running", started.restarts)

            # Some faults land in the start-up, but never so many in a row that the task rightly gives up.
            if rng.random() < 0.8 or started.idle_starts > 1 or fault == "torn_checkpoint":
                wait_for(lambda task=task, at=started.saved: self._saved(task) > at or has_changed(), pause=0.1)
            time.sleep(rng.uniform(0, 0.7))
            if has_changed():
                continue
            phase = "evaluation" if self.run.weights(task).exists() else "training"
            try:
                getattr(self, fault)(task, started)
            except (psutil.Error, OSError, LookupError, subprocess.CalledProcessError):
                if fault == "torn_checkpoint" and phase == "evaluation":
                    return "kill_rank", phase
                continue  # it ended meanwhile
            wait_for(has_changed, pause=0.1)
            return fault, phase
        return None

    def _running_or_ended(self):
        running = [self.plan.tasks[own.index] for own in read_status(self.run, self.plan) if own.pid]
        running = [task for task in running if psutil.pid_exists(self.run.read_progress(task).pid)]
        return [running] if running or not in_flight(self.run) else None


def unleash(study, faults, seed, variants):
    """Grids of each variant of settings in turn, until `faults` have been injected. Returns what landed where."""
    rng, landed, calm = random.Random(seed), Counter(), {}
    waiting = [fault for _ in range(faults) for fault in rng.sample(FAULTS, len(FAULTS))][:faults][::-1]
    for number, variant in enumerate(itertools.cycle(variants)):
        arguments = ["grid", study.config, "sites/sandbox", "grid.protocols=[seen]", *variant]
        if variant not in calm:
            cli(*arguments, f"output={study.folder / f'calm-{number}'}", "--wait")
            calm[variant] = outcome(study.folder / f"calm-{number}")
        chaos = Chaos([*arguments, "train.checkpoint_every_s=0.3"], study.folder / f"chaos-{number}")
        while waiting and (hit := chaos.inject(waiting[-1], rng)):
            landed[hit] += 1
            print(landed.total(), *hit, flush=True)
            waiting.pop()
        drain(chaos.run)
        assert {task.state for task in read_status(chaos.run, chaos.plan)} == {"done"}
        assert outcome(chaos.run.root) == calm[variant]
        print("Equal to the undisturbed run:", *variant, flush=True)
        if not waiting:
            return landed
    raise AssertionError("no variants")


WORK = ("train.max_episodes=300", "train.validate_every=40", "train.patience=99", "episodes.test=600")
TWO_RANKS = ("cluster.gpus_per_task=2", "train.deepspeed.zero_optimization.stage=2")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    folder = Path(tempfile.mkdtemp(prefix="chaos-"))
    print("Working in", folder)
    with sandbox():
        study = Study(folder, save_tiny_model("bert", folder / "model"))
        landed = unleash(study, given.faults, given.seed, [(*WORK, *TWO_RANKS), (*WORK, "grid.seeds=[0,1]")])
    for (fault, phase), count in sorted(landed.items()):
        print(f"{count:3} {fault} in {phase}")

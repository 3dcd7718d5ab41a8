"""Tasks as processes on this machine, a bounded number at once."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from hpc_ner import console
from hpc_ner.config import Config
from hpc_ner.engine.signals import REQUEUE_STATUS, STOPPED_STATUS
from hpc_ner.report.records import count_recorded
from hpc_ner.run import Plan, Run, Task

POLL_S = 0.5


def run_locally(run: Run, plan: Plan, tasks: Sequence[Task]) -> None:
    free, waiting = _slots(plan.config, len(tasks)), sorted(tasks, key=lambda task: -task.cost)
    index_of = {task.id: index for index, task in enumerate(plan.tasks)}
    running: dict[subprocess.Popen[bytes], tuple[Task, dict[str, str]]] = {}
    text = [TextColumn(template, markup=False) for template in ("{task.description}", "{task.fields[phase]}")]
    columns = (*text, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console.out, disable=not console.out.is_terminal, transient=True) as bars:
        bar_of = {}
        try:
            while waiting or running:
                while waiting and free:
                    task, slot = waiting.pop(0), free.pop()
                    running[_start(run, index_of[task.id], task, slot)] = task, slot
                    bar_of[task.id] = bars.add_task(task.name, phase="starting")
                    if bars.disable:
                        console.say(f"Started {task.name}")
                time.sleep(POLL_S)
                for process, (task, slot) in list(running.items()):
                    if not bars.disable:
                        phase, done, total = _phase(run, plan.config, task)
                        bars.update(bar_of[task.id], phase=phase, completed=done, total=total)
                    if process.poll() is not None:
                        del running[process]
                        free.append(slot)
                        bars.remove_task(bar_of[task.id])
                        console.say(f"{_ending(process.returncode)} {task.name}")
                        if process.returncode in (-signal.SIGKILL, REQUEUE_STATUS):
                            waiting.insert(0, task)  # the task itself gives up if it gets nowhere
                        elif process.returncode in (-signal.SIGTERM, STOPPED_STATUS):
                            waiting.clear()
        finally:
            for process in running:
                process.terminate()
            if running:
                console.say("Saving the work so far.")
            for process in running:
                process.wait()


def _start(run: Run, index: int, task: Task, slot: dict[str, str]) -> subprocess.Popen[bytes]:
    run.logs.mkdir(exist_ok=True)
    command = [sys.executable, "-P", "-m", "hpc_ner", "task", str(run.root), str(index)]
    path = {"PYTHONPATH": os.pathsep.join(filter(None, [str(run.code.resolve()), os.environ.get("PYTHONPATH")]))}
    with run.log(task).open("ab") as log:
        return subprocess.Popen(command, env=os.environ | slot | path, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def _ending(status: int) -> str:
    return "Finished" if status == 0 else "Failed" if status in (1, 2) else "Stopped"


def _phase(run: Run, config: Config, task: Task) -> tuple[str, int, int]:
    if task.training and not run.weights(task).exists():
        return "training", run.read_progress(task).train_episode, task.training.settings.max_episodes
    return "evaluating", *count_recorded(run, task, config.episodes.test)


def _slots(config: Config, tasks: int) -> list[dict[str, str]]:
    """The environment of each task that may run at once: by default as many as the GPUs allow, or one."""
    gpus = visible_gpus() if config.device != "cpu" and config.cluster.gpus_per_task else []
    each = max(1, config.cluster.gpus_per_task)
    shares = [",".join(gpus[at : at + each]) for at in range(0, max(1, len(gpus) - each + 1), each)]
    count = min(tasks, config.cluster.max_parallel or len(shares))
    slots = [{"CUDA_VISIBLE_DEVICES": shares[at % len(shares)]} for at in range(count)]
    # From the setting, not the tasks left: the number of threads changes rounding, and a resume must not.
    if (sharers := config.cluster.max_parallel or 1) > 1 and "OMP_NUM_THREADS" not in os.environ:
        cores = len(os.sched_getaffinity(0))
        return [slot | {"OMP_NUM_THREADS": str(max(1, cores // sharers))} for slot in slots]
    return slots


def visible_gpus() -> list[str]:
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in listed.split(",") if gpu not in ("", "-1")]
    if not shutil.which("nvidia-smi"):
        return []
    query = subprocess.run(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True)
    return query.stdout.split() if query.returncode == 0 else []

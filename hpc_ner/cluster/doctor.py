"""`doctor`: all that can be found wrong with a site before a job has waited for it."""

import re
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from hpc_ner import console
from hpc_ner.cluster import slurm
from hpc_ner.cluster.estimate import Estimator
from hpc_ner.cluster.jobs import ask_slurm
from hpc_ner.cluster.limits import UNLIMITED, Limits, find_partition, name_misfit, node_kinds, read_limits_meanwhile
from hpc_ner.cluster.scripts import Script, clean_environment, reducer_script, task_script
from hpc_ner.config import MODEL_ALIASES, Cluster, Config
from hpc_ner.data.staging import files_at_hand
from hpc_ner.errors import InputError, NotDownloadedError, WorkError, suggest
from hpc_ner.locks import lock_at
from hpc_ner.run import Run

_NODES_OWN = ("/tmp", "/var/tmp", "/dev/shm")


class _Doubt(Exception):
    """Worth knowing, but no reason to stop."""


def examine(config: Config, *, test_job: bool) -> None:
    cluster, run = config.cluster, Run(Path(config.output))
    checks: dict[str, Callable[[], str]] = {"folder": partial(_folder, config)}
    checks |= {f"model {name}": partial(_model, run, source) for name, source in config.models.items()}
    if cluster.backend == "slurm":
        slurm.require_slurm()
        checks["partition"] = partial(_partition, cluster)
    if cluster.backend == "slurm" and find_partition(cluster.partition):
        checks |= {
            "GPUs": partial(_gpus, cluster),
            "limits": partial(_limits, read_limits_meanwhile(cluster)),
            "task job": partial(_accepted, cluster, task_script(run, cluster), name_misfit),
            "reducer job": partial(
                _accepted, cluster, reducer_script(run, cluster), lambda _: "Check cluster.merge_partition."
            ),
        }
    if cluster.backend == "local" and test_job:
        raise InputError("--test-job needs Slurm. Add a site profile, or set cluster.backend=slurm.")
    faults = [name for name, check in checks.items() if not _passes(name, check)]
    if test_job and not faults and not _passes("test job", partial(_trial, config)):
        faults.append("test job")
    if faults:
        raise WorkError(f"A grid would fail on: {', '.join(faults)}.")
    if cluster.backend == "local":
        console.say("cluster.backend is local, so Slurm was not checked.")


def _passes(name: str, check: Callable[[], str]) -> bool:
    try:
        verdict, finding = "ok", check()
    except _Doubt as doubt:
        verdict, finding = "note", str(doubt)
    except (InputError, WorkError, OSError) as error:
        verdict, finding = "FAIL", str(error)
    console.say(f"{verdict:4}  {name}: {finding}")
    return verdict != "FAIL"


def _nearest_folder(config: Config) -> Path:
    output = Path(config.output)
    return next(path for path in (output, *output.parents) if path.exists())


def _folder(config: Config) -> str:
    folder = _nearest_folder(config)
    with tempfile.TemporaryDirectory(prefix=".doctor-", dir=folder) as trial, lock_at(Path(trial, "trial.lock")):
        free, needed = shutil.disk_usage(folder).free, Estimator(config).disk().peak
    need = f"; a new run needs about {console.size(needed)}" if needed else ""
    finding = f"{folder} is writable, with {console.size(free)} free before any quota{need}."
    if free < needed:
        raise _Doubt(f"{finding} Choose another output, or set train.keep_weights=false.")
    if config.cluster.backend == "slurm" and any(map(folder.is_relative_to, _NODES_OWN)):
        raise _Doubt(f"{finding} Compute nodes seldom share this folder; --test-job finds out.")
    return finding


def _model(run: Run, source: str) -> str:
    for task in run.read_plan().tasks if run.plan.exists() else ():
        if task.model.source == source and (run.model(task.model.id) / "config.json").exists():
            return "staged in the run folder."
    try:
        return f"{console.size(sum(path.stat().st_size for path in files_at_hand(source)))} on this machine."
    except NotDownloadedError:
        advice = "" if "/" in source else f" If it is no Hub id: {suggest(source, MODEL_ALIASES)}"
        raise _Doubt(f"not downloaded yet, so grid must be run where the Hub can be reached.{advice}") from None


def _partition(cluster: Cluster) -> str:
    if not (partition := find_partition(cluster.partition)):
        known = ", ".join(dict.fromkeys(ask_slurm("sinfo", "--noheader", "--format=%R").split()))
        raise WorkError(f"there is no {cluster.partition or 'default one'}. Set cluster.partition to one of: {known}.")
    name, longest = partition["PartitionName"], partition["MaxTime"]
    if limit := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):\d+", longest):
        days, hours, minutes = (int(part or 0) for part in limit.groups())
        if (allowed := (24 * days + hours) * 60 + minutes) < cluster.timeout_min:
            raise WorkError(f"{name} allows {allowed} minutes. Set cluster.timeout_min={allowed}; tasks are requeued.")
    if partition["State"] != "UP":
        raise _Doubt(f"{name} is {partition['State']}, so no job starts now.")
    return f"{name} is up; time limit {longest}, preemption {partition.get('PreemptMode', 'OFF')}."


def _gpus(cluster: Cluster) -> str:
    name, kinds = node_kinds(cluster, "%G")
    offered = sorted({own for kind in kinds for own in re.findall(r"gpu[^,(\s]*", kind[0])})
    if cluster.gpus_per_task and cluster.gres and not offered:
        raise WorkError(f"{name} has none. Choose another cluster.partition, or set cluster.gpus_per_task=0.")
    return f"a task asks for {cluster.gpus_per_task}; nodes have {', '.join(offered) or 'none'}."


def _limits(asked: Future[Limits]) -> str:
    limits = asked.result()
    room = "no submit limit was found" if limits.room == UNLIMITED else f"{limits.room} more jobs may be queued"
    return f"an array holds {limits.array_size:,} jobs, and {room}."


def _accepted(cluster: Cluster, script: Script, advise: Callable[[Cluster], str]) -> str:
    try:
        with clean_environment(cluster):
            ask_slurm("sbatch", "--test-only", stdin=script.text())
    except WorkError as error:
        raise WorkError(f"{error}. {advise(cluster)}") from error
    return "Slurm would accept it."


def _trial(config: Config) -> str:
    from hpc_ner.cluster.trial import run_trial  # planning is slow to import, and doctor should answer at once

    with tempfile.TemporaryDirectory(prefix=".doctor-", dir=_nearest_folder(config)) as folder:
        return run_trial(config, Path(folder))

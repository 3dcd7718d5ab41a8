"""A site's limits on nodes, arrays and queued jobs, and tasks arranged to keep them."""

import getpass
import heapq
import os
import re
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from hpc_ner.cluster.jobs import ask_slurm, ask_table
from hpc_ner.config import Cluster
from hpc_ner.errors import WorkError

UNLIMITED = sys.maxsize


@dataclass(frozen=True)
class Limits:
    array_size: int
    room: int
    """How many more jobs this user may queue."""


def read_limits(cluster: Cluster, own_jobs: int = 0) -> Limits:
    room = cluster.max_jobs - own_jobs if cluster.max_jobs else UNLIMITED
    settings = ask_slurm("scontrol", "show", "config")
    sizes = re.findall(r"(?:MaxArraySize\s*= |max_array_tasks=)(\d+)", settings)
    if re.search(r"AccountingStorageEnforce\s*=.*limits", settings):
        # Not every site lets users read its accounts. Then sbatch will say if there is no room.
        with suppress(WorkError, FileNotFoundError):
            room = min([room, *_rooms(cluster)])
    return Limits(max(1, min(map(int, sizes), default=1)), room)


def read_limits_meanwhile(cluster: Cluster) -> Future[Limits]:
    return ThreadPoolExecutor(1).submit(read_limits, cluster)


def find_partition(name: str | None) -> dict[str, str]:
    """Its settings; without a name, the default one's. Empty if there is none."""
    wanted = (name or "").partition(",")[0]
    for line in ask_slurm("scontrol", "--oneliner", "--all", "show", "partition").splitlines():
        settings = dict(re.findall(r"(\w+)=(\S*)", line))
        if settings.get("PartitionName") == wanted if wanted else settings.get("Default") == "YES":
            return settings
    return {}


def node_kinds(cluster: Cluster, columns: str) -> tuple[str, list[list[str]]]:
    name = cluster.partition or find_partition(None)["PartitionName"]
    return name, ask_table("sinfo", "--noheader", "--exact", f"--partition={name}", f"--format={columns}")


def name_misfit(cluster: Cluster) -> str:
    """sbatch does not say which of its options no node meets."""
    name, kinds = node_kinds(cluster, "%c|%m|%f")
    cores, megabytes = (max((int(kind[at]) for kind in kinds), default=0) for at in (0, 1))
    for key, most in (("cpus_per_task", cores), ("mem_gb", megabytes >> 10)):
        if (getattr(cluster, key) or 0) > most:
            return f"Lower cluster.{key}: no node of {name} has over {most}."
    features = {own for kind in kinds for own in kind[2].split(",")} - {"(null)"}
    if cluster.constraint and cluster.constraint not in features:
        return f"Check cluster.constraint: the features of {name} are {', '.join(sorted(features)) or 'none'}."
    return "Check the keys under cluster."


def _rooms(cluster: Cluster) -> Iterator[int]:
    """Under each limit that applies: the association's, the job's QoS's and the partition's QoS's."""
    user, partition = getpass.getuser(), find_partition(cluster.partition)

    def accounting(question: tuple[str, ...]) -> list[list[str]]:
        return ask_table("sacctmgr", "--noheader", "--parsable2", "show", *question)

    questions = [
        ("user", user, "format=defaultaccount"),
        ("assoc", f"user={user}", "format=account,partition,defaultqos,maxsubmit"),
        ("qos", "format=name,maxsubmitjobsperuser,maxsubmitjobsperaccount"),
    ]
    with ThreadPoolExecutor() as pool:  # each answer takes tenths of a second
        defaults, associations, qualities = pool.map(accounting, questions)
    account = (cluster.account or os.environ.get("SBATCH_ACCOUNT") or (defaults[0][0] if defaults else "")).lower()
    qos = cluster.qos or os.environ.get("SBATCH_QOS")
    queued = ask_table("squeue", "--noheader", "--array", "--all", f"--user={user}", "--format=%a|%q|%P")
    rows = [row for own, *row in associations if own == account]
    # An association for this very partition beats the general one.
    for only, default_qos, limit in sorted(row for row in rows if row[0] in ("", partition.get("PartitionName")))[-1:]:
        qos = qos or default_qos
        if limit:
            yield int(limit) - sum(job[0] == account and only in ("", job[2]) for job in queued)
    qos = qos or "normal"
    for name, *limits in qualities:
        if name in (qos, partition.get("QoS")):
            counted = sum(job[1] == name if name == qos else job[2] == partition["PartitionName"] for job in queued)
            yield from (int(limit) - counted for limit in limits if limit)


def pack[T](tasks: Sequence[T], costs: Sequence[float], jobs: int) -> list[list[T]]:
    """At most `jobs` jobs of about equal length: each task, longest first, joins the shortest so far."""
    packs: list[list[T]] = [[] for _ in range(min(jobs, len(tasks)))]
    loads = [(0.0, 0, at) for at in range(len(packs))]
    for cost, task in sorted(zip(costs, tasks, strict=True), key=lambda pair: -pair[0]):
        load, count, at = loads[0]
        packs[at].append(task)
        heapq.heapreplace(loads, (load + cost, count + 1, at))
    return packs

"""From the `cluster` settings to sbatch options. All but `cluster.setup` reach Slurm and the shell as text."""

import os
import re
import shlex
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

from hpc_ner.config import Cluster, Config
from hpc_ner.errors import InputError

_SET_BY_GRID = (
    *("array", "dependency", "job-name", "output", "error", "open-mode", "signal", "requeue", "no-requeue", "wrap"),
    *("nodes", "ntasks", "ntasks-per-node", "ntasks-per-gpu", "wait", "test-only", "clusters"),
)
_OWN_KEYS = {
    **{name: name for name in ("partition", "account", "qos", "constraint", "gres")},
    "time": "timeout_min",
    "mem": "mem_gb",
    "cpus-per-task": "cpus_per_task",
}
_SRUN_ARGS = ["--export=ALL", "--ntasks=1"]  # where a job is given a whole node, srun would start one for each core
_SECRET_NAME = re.compile("TOKEN$|SECRET|PASSWORD|API_?KEY")
_SHORTEST_SECRET = 8


def task_options(cluster: Cluster) -> dict[str, Any]:
    """In submitit's words."""
    gpus = cluster.gpus_per_task
    return {
        "partition": cluster.partition,
        "account": cluster.account,
        "qos": cluster.qos,
        "constraint": cluster.constraint,
        "gres": cluster.gres.replace("{gpus}", str(gpus)) if gpus and cluster.gres else None,
        "cpus_per_task": cluster.cpus_per_task,
        "mem": f"{cluster.mem_gb}G" if cluster.mem_gb else None,
        "time": cluster.timeout_min,
        # Time to save a large model. The warning can come a minute early, which must not be at once for a short job.
        "signal_delay_s": min(300, 5 * cluster.timeout_min),
        "srun_args": [*_SRUN_ARGS, f"--cpus-per-task={cluster.cpus_per_task}"],
        "additional_parameters": _further(cluster.sbatch),
    }


def reducer_options(cluster: Cluster) -> dict[str, Any]:
    return {
        "partition": cluster.merge_partition or cluster.partition,
        "account": cluster.account,
        "qos": None if cluster.merge_partition else cluster.qos,  # a GPU partition's seldom serves on another
        "cpus_per_task": 1,
        "mem": "4G",
        "time": 30,
        "srun_args": _SRUN_ARGS,
        "additional_parameters": _further(cluster.merge_sbatch),
    }


def _further(options: Mapping[str, str]) -> dict[str, str | bool]:
    given = {name.lstrip("-").replace("-", "_"): value for name, value in options.items() if value.lower() != "false"}
    return {"requeue": True} | {name: value.lower() in ("true", "") or value for name, value in given.items()}


def check_cluster(config: Config) -> None:
    _check_secrets(config)
    cluster = config.cluster
    if cluster.backend != "slurm":
        return
    keys = ("partition", "merge_partition", "account", "qos", "constraint", "gres")
    texts = {key: getattr(cluster, key) or "" for key in keys}
    for section in ("sbatch", "merge_sbatch"):
        for name, value in getattr(cluster, section).items():
            _check_option(section, name)
            texts[f"{section}.{name}"] = value
    for key, text in texts.items():
        if not text.isprintable() or set("'\"\\") & set(text):
            raise InputError(f"cluster.{key} holds a quote, backslash, line break or control character. Remove it.")
    if not config.output.isprintable() or set("%\\'") & set(config.output):
        raise InputError(f"output is {config.output!r}, but Slurm misreads % \\ ' and line breaks. Choose another.")
    if config.device == "cuda" and not cluster.gpus_per_task:
        raise InputError("device is cuda, but cluster.gpus_per_task is 0. Ask for a GPU, or set device=cpu.")
    if cluster.gpus_per_task and cluster.gres and "{gpus}" not in cluster.gres:
        count = cluster.gres.rpartition(":")[2]
        if (int(count) if count.isdecimal() else 1) != cluster.gpus_per_task:
            raise InputError("cluster.gres and gpus_per_task disagree. Write the number as {gpus}: gpu:a100:{gpus}.")
    try:
        shlex.split(cluster.container or "")
    except ValueError as error:
        raise InputError(f"cluster.container cannot be split into words ({error}). Correct its quotes.") from error


def _check_option(section: str, name: str) -> None:
    key, option = f"cluster.{section}.{name}", name.lstrip("-").replace("_", "-")
    if not re.fullmatch("[a-z][a-z0-9-]+", option):
        raise InputError(f"{key!r} is not an sbatch option. Give its long name, as in mail-type.")
    if option in _SET_BY_GRID:
        raise InputError(f"{key} cannot be set, as grid relies on its own value. Remove it.")
    if section == "sbatch" and option in _OWN_KEYS:
        raise InputError(f"{key} has a key of its own. Set cluster.{_OWN_KEYS[option]}.")


def _check_secrets(config: Config) -> None:
    """The config is stored in the run folder, which people share."""
    text = to_json(config)
    for name, value in os.environ.items():
        is_secret = _SECRET_NAME.search(name.upper()) and len(value) >= _SHORTEST_SECRET and not value.startswith("/")
        if is_secret and to_json(value.encode(errors="replace").decode())[1:-1] in text:
            raise InputError(
                f"The config holds the value of {name}, which would be stored in the run folder. "
                f"Remove it: jobs inherit your environment, and a line of cluster.setup can say ${name}."
            )

"""From the `cluster` settings to sbatch options."""

from hpc_ner.config import Config
from hpc_ner.errors import InputError


def check_cluster(config: Config) -> None:
    cluster = config.cluster
    if cluster.backend != "slurm":
        return
    for key in ("partition", "merge_partition", "account"):
        if not (getattr(cluster, key) or "").isprintable():
            raise InputError(f"cluster.{key} holds a line break or control character. Remove it.")
    if not config.output.isprintable() or set("%\\'") & set(config.output):
        raise InputError(f"output is {config.output!r}, but Slurm misreads % \\ ' and line breaks. Choose another.")
    if config.device == "cuda" and not cluster.gpus_per_task:
        raise InputError("device is cuda, but cluster.gpus_per_task is 0. Ask for a GPU, or set device=cpu.")

"""How fast each kind of work goes: from `python -m benchmarks.speed --save` where that has been run."""

from dataclasses import dataclass
from pathlib import Path

from hpc_ner.cluster.workload import Kind
from hpc_ner.storage import read_json


@dataclass(frozen=True)
class Rates:
    basis: str
    operations_per_s: dict[Kind, float]


_BUILT_IN = {
    "cpu": Rates(
        "rates measured on 2 AMD EPYC cores in fp32",
        {"encoder test": 93e9, "encoder training": 105e9, "seq2seq test": 57e9, "seq2seq training": 83e9},
    ),
    "cuda": Rates(
        "3 to 10% of an A100's bf16 peak, which is assumed and was never measured",
        {"encoder test": 31e12, "encoder training": 31e12, "seq2seq test": 9e12, "seq2seq training": 31e12},
    ),
}


def saved_rates(device: str) -> Path:
    return Path.home() / ".cache" / "hpc_ner" / f"rates-{device}.json"


def read_rates(device: str) -> Rates:
    return read_json(saved_rates(device), Rates) if saved_rates(device).exists() else _BUILT_IN[device]

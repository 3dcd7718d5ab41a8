"""Time each kind of work against the plain loop, on the same episodes and in the same precision.

    HPC_NER_DATA=corpora python -m benchmarks.speed [--save] [CASE ...] [key=value ...]

It uses a GPU if there is one. The product's side is `grid` itself, and each side is a process of its own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import torch

from benchmarks.cases import CASES, Case, count_operations
from benchmarks.plain_loop import agreement
from hpc_ner import console
from hpc_ner.cluster.estimate import Estimator
from hpc_ner.cluster.rates import Rates, saved_rates
from hpc_ner.cluster.workload import Kind
from hpc_ner.config_loading import load_config
from hpc_ner.engine.hardware import Hardware, choose_hardware
from hpc_ner.engine.ranks import Ranks
from hpc_ner.run import Run
from hpc_ner.storage import read_json, write_json


@dataclass(frozen=True)
class Timing:
    hardware: Hardware
    operations: float
    plain_s: float
    own_s: float
    """Both after loading."""
    whole_ratio: float | None
    agreeing: float | None


def timed(*arguments: object) -> tuple[float, str]:
    start, command = time.perf_counter(), [sys.executable, "-m", *map(str, arguments)]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return time.perf_counter() - start, output


def measure(case: Case, overrides: list[str], on_gpu: bool, folder: Path) -> Timing:
    own_whole_s, _ = timed("hpc_ner", "grid", *case.arguments(folder, on_gpu), *overrides)
    run = Run.open(folder / "run")
    plan = run.read_plan()
    (task,), hardware = plan.tasks, choose_hardware(run, plan.config, Ranks())
    episodes = task.training.settings.max_episodes if task.training else plan.config.episodes.test
    # Every episode costs the plain loop the same, so on a CPU it runs only the first few and is scaled.
    tried = episodes if on_gpu or task.training else min(episodes, case.plain_episodes or episodes)
    whole_s, output = timed("benchmarks.baseline", run.root, hardware.device.type, hardware.precision, tried)
    plain = json.loads(output)
    plain_s, operations = plain["seconds"] * episodes / tried, count_operations(run, plan)
    if task.training:
        own_s = read_json(run.training(task) / "history.json", dict)["seconds"]
        return Timing(hardware, operations, plain_s, own_s, None, None)
    whole_ratio = (whole_s - plain["seconds"] + plain_s) / own_whole_s
    # A T5's markers start at random, and CANINE's output follows its padding, so only subword encoders can agree.
    agreeing = agreement(run, plain["rows"]) if task.model.family == "subword" else None
    return Timing(hardware, operations, plain_s, run.read_progress(task).evaluation_s, whole_ratio, agreeing)


def peak_operations_per_s(hardware: Hardware) -> float:
    size = 8192 if hardware.device.type == "cuda" else 2048
    matrix, times = torch.randn(size, size, device=hardware.device, dtype=hardware.dtype), []
    for _ in range(10):
        start = time.perf_counter()
        float((matrix @ matrix)[0, 0])
        times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times)


def project_paper_grid(plain: dict[Kind, float], own: dict[Kind, float]) -> str:
    """From operations a second, for each kind of work."""
    estimator, counts = Estimator(load_config(["paper"])), defaultdict[Kind, float](float)
    for cells in estimator.tasks.values():
        for kind, count in estimator.operations(cells).items():
            counts[kind] += count
    plain_h, own_h = (sum(count / rates[kind] for kind, count in counts.items()) / 3600 for rates in (plain, own))
    shares = ", ".join(f"{kind} {count / sum(counts.values()):.1%}" for kind, count in counts.items())
    hours = f"{plain_h:,.0f} h plain, {own_h:,.0f} h here, ratio {plain_h / own_h:.2f}"
    return f"The paper's grid: {hours}. Its operations: {shares}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", metavar="CASE or key=value", help=f"Cases: {', '.join(CASES)}")
    parser.add_argument("--save", action="store_true", help="Let grid --dry-run estimate from these rates.")
    given = parser.parse_args()
    names, overrides = ([word for word in given.words if ("=" in word) == wanted] for wanted in (False, True))
    if "HPC_NER_DATA" not in os.environ or not CASES.keys() >= set(names):
        parser.error(f"Set HPC_NER_DATA to the folder of corpora, and choose cases from: {', '.join(CASES)}.")
    on_gpu, timings = torch.cuda.is_available() and "device=cpu" not in overrides, {}
    for name in names or CASES:
        with tempfile.TemporaryDirectory() as folder:
            timings[name] = own = measure(CASES[name], overrides, on_gpu, Path(folder))
        console.complain(f"{name}: {own.plain_s:.1f} s plain, {own.own_s:.1f} s here")
    hardware = own.hardware
    peak = peak_operations_per_s(hardware)
    console.show_table(
        ("case", "plain loop", "hpc_ner", "ratio", "whole process", "of peak", "tags agree"),
        [
            (
                *(name, f"{own.plain_s:.1f} s", f"{own.own_s:.1f} s", f"{own.plain_s / own.own_s:.2f}"),
                f"{own.whole_ratio:.2f}" if own.whole_ratio else "",
                f"{own.operations / own.own_s / peak:.0%}",
                "" if own.agreeing is None else f"{own.agreeing:.2%}",
            )
            for name, own in timings.items()
        ],
    )
    described = f"{hardware.name} in {hardware.precision}, {torch.get_num_threads()} threads"
    console.say(f"On {described}; matrix products peak at {peak / 1e9:,.0f} GFLOP/s.")
    by_kind: dict[Kind, list[Timing]] = defaultdict(list)
    for name, own in timings.items():
        if CASES[name].is_like_the_paper:
            by_kind[CASES[name].kind].append(own)
    if len(by_kind) == 4:
        plain = {kind: fmean(own.operations / own.plain_s for own in owns) for kind, owns in by_kind.items()}
        rates = {kind: fmean(own.operations / own.own_s for own in owns) for kind, owns in by_kind.items()}
        console.say(project_paper_grid(plain, rates))
        console.say("GFLOP/s here: " + ", ".join(f"{kind} {rate / 1e9:,.0f}" for kind, rate in rates.items()))
        if given.save:
            write_json(saved_rates(hardware.device.type), Rates(f"rates measured on {described}", rates))
    elif given.save:
        parser.error("Nothing was saved: --save needs a case of each kind of work.")


if __name__ == "__main__":
    main()

"""Time evaluation against the plain loop, each as a whole process, on the same episodes and in the same precision.

    python -m benchmarks.evaluation CONFIG [key=value ...]

The product's time is all of `grid`: reading the corpus, drawing, tokenizing, evaluating and merging.
The plain loop is handed the episodes for free.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from benchmarks.plain_loop import agreement
from hpc_ner import console
from hpc_ner.engine.hardware import choose_hardware
from hpc_ner.engine.ranks import Ranks
from hpc_ner.report.metrics import macro_f1
from hpc_ner.report.results import read_results
from hpc_ner.run import Run


def timed(*arguments: str) -> tuple[float, str]:
    start = time.perf_counter()
    output = subprocess.run([sys.executable, "-m", *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout
    return time.perf_counter() - start, output


def main(settings: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        fixed = [f"output={folder}", "grid.protocols=[none]", "cluster.backend=local"]
        fast_s, _ = timed("hpc_ner", "grid", *settings, *fixed)
        run = Run.open(Path(folder))
        hardware = choose_hardware(run, run.read_plan().config, Ranks())
        plain_s, output = timed("benchmarks.plain_loop", folder, hardware.device.type, hardware.precision)
        rows = json.loads(output)
        f1 = fmean(macro_f1(record.counts) for result in read_results(run) for record in result.records)
        figures = {
            "hardware": f"{hardware.name}, {hardware.precision}",
            "episodes": len(rows),
            "plain loop": f"{plain_s:.1f} s",
            "hpc_ner": f"{fast_s:.1f} s",
            "ratio": f"{plain_s / fast_s:.2f}",
            "tags agree": f"{agreement(run, rows):.4%}",
            "F1 difference": f"{f1 - fmean(row['f1'] for row in rows):+.5f}",
        }
    console.show_table(list(figures), [list(figures.values())])


if __name__ == "__main__":
    main(sys.argv[1:])

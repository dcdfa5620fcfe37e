"""Times `vtgbench report` as a whole process over 1,000 generated runs, each of 3 splits x 3,000 queries.

python benchmarks/report.py    # writes about 1.6 GB to the temporary folder
"""

import itertools
import resource
import sys
import tempfile
from pathlib import Path

from commands import REPEATS, measure

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from report_case import write_run

RUNS, QUERIES = 1000, 3000
BACKBONES = ("swin-t", "swin-b", "protege (swin-t)", "protege (swin-b)")
HEADS = ("2d-tan", "vslnet", "emb", "gprank", "moment-detr")
# Datasets, seeds; the rest of the runs are variants.
CASES = {"10 datasets, 5 seeds": (10, 5), "one dataset, 5 seeds": (1, 5), "one dataset, one seed": (1, 1)}


def write_runs(folder: Path, datasets: int, seeds: int) -> None:
    cells = itertools.product(range(RUNS), range(datasets), BACKBONES, HEADS, range(seeds))
    for variant, dataset, backbone, head, seed in itertools.islice(cells, RUNS):
        overrides = {"head.option0": variant} if variant else {}
        error = 5 - 0.3 * BACKBONES.index(backbone) - 0.2 * HEADS.index(head)
        write_run(folder, backbone, head, seed, error=error, data=f"data{dataset}", size=QUERIES, overrides=overrides)


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main() -> None:
    print("| 1,000 runs | Seconds | CPU seconds | Peak MB | Page MB |\n|---|--:|--:|--:|--:|")
    for name, shape in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            write_runs(Path(folder), *shape)
            before = cpu_seconds()
            seconds, peak = measure(["report", folder], REPEATS)
            cpu, page = (cpu_seconds() - before) / REPEATS, Path(folder, "leaderboard.html").stat().st_size / 2**20
            print(f"| {name} | {seconds:.1f} | {cpu:.1f} | {peak:,.0f} | {page:.1f} |", flush=True)


if __name__ == "__main__":
    main()

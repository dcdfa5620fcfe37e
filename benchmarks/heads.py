"""Times each head's training step and prediction at its recipe's full size, with the peak memory.

python benchmarks/heads.py [SETTING ...]    # such as head=emb,cpl data=charades-cg device=cuda train.graph=false

The input is generated, with 1024-d features. Small is Charades' sizes and recipe; large is ActivityNet's. Each case has
a process of its own. The steps are one whole epoch, with any capture of graphs.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

HEADS = "2d-tan,cnm,cpl,emb,gprank,moment-detr,psvl,vslnet"
SIZES = {"charades-cg": (30, 7), "activitynet-cg": (120, 15)}  # mean seconds of a video, and words of a sentence
ROWS_PER_SECOND, VIDEOS, WORDS = 3, 256, 1200
CPU_STEPS, CPU_QUERIES, GPU_STEPS, GPU_QUERIES = 3, 64, 500, 3720


def write_dataset(data: str, training: int, test: int) -> None:
    rng, (seconds, words) = np.random.default_rng(0), SIZES[data]
    vocabulary = [f"w{number}" for number in range(WORDS)]
    Path("v.txt").write_text("".join(f"{w} {' '.join(map(str, rng.normal(size=300).round(3)))}\n" for w in vocabulary))
    Path("features").mkdir()
    Path(data).mkdir()
    labels = []
    for split, count in {"train": training, "test_trivial": test, "novel_composition": 1, "novel_word": 1}.items():
        records: dict[str, dict] = {}
        for number in range(count):
            if (video := f"{split}{number % VIDEOS}") not in records:
                records[video] = {"duration": seconds * rng.uniform(0.6, 1.4), "timestamps": [], "sentences": []}
                rows = round(records[video]["duration"] * ROWS_PER_SECOND)
                np.save(f"features/{video}.npy", rng.standard_normal((rows, 1024), np.float32))
            span, tokens = np.sort(rng.random(2)), rng.choice(vocabulary, 2 + rng.poisson(words - 2)).tolist()
            records[video]["timestamps"].append((span * records[video]["duration"]).tolist())
            records[video]["sentences"].append(" ".join(tokens))
            labels.append({"vid": video, "timestamp": span.tolist(), "tokens": tokens})
        Path(data, f"{split}.json").write_text(json.dumps(records))
    Path("labels.json").write_text(json.dumps(labels))


def measure(head: str, data: str, settings: list[str]) -> None:
    import torch

    from vtgbench.configs.grid import single
    from vtgbench.configs.settings import Settings
    from vtgbench.configs.sources import read_arguments
    from vtgbench.harness.data.plugin_cache import PluginCache
    from vtgbench.harness.evaluate.predictor import HeadPredictor
    from vtgbench.harness.runtime import Runtime
    from vtgbench.harness.train.spec import make_spec
    from vtgbench.harness.train.training import training_table
    from vtgbench.registry import Catalog

    own = {"psvl": ["head.labels=labels.json"], "gprank": [], "moment-detr": []}.get(head, ["text.vectors=v.txt"])
    usual = [f"head={head}", f"data={data}", f"data.root={data}", "backbone=features", "backbone.path=features", *own]
    entries = read_arguments([*usual, "train.epochs=1", "train.select=last"]) | read_arguments(settings)
    config = single(entries, Catalog(), Settings)
    on_gpu = Runtime.choose(config.settings.device).on_gpu
    steps, queries = (GPU_STEPS, GPU_QUERIES) if on_gpu else (CPU_STEPS, CPU_QUERIES)
    write_dataset(data, steps * config.settings.train.batch_size, queries)
    spec = make_spec(config, PluginCache(Catalog()))
    table = training_table(spec, [spec.data.train, *spec.data.tests])[1]
    fitted = spec.factory.build(spec.data.train, table, spec.runtime)
    step = fitted.trainer().fit().seconds / steps
    predictor, test = (
        HeadPredictor(fitted.model, lambda _: table, spec.runtime, spec.settings.predict),
        spec.data.tests[0],
    )
    dataset, started = predictor.dataset(test), time.perf_counter()
    predictor.answer(dataset, test.task)
    query = (time.perf_counter() - started) / queries
    peak = torch.cuda.max_memory_allocated() if on_gpu else 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    size = spec.settings.train.batch_size
    print(f"| `{head}` | {data} | {size} | {1000 * step:,.1f} | {1000 * query:,.2f} | {peak / 2**20:,.0f} |")


def main() -> None:
    if sys.argv[1:2] == ["--one"]:
        measure(sys.argv[2], sys.argv[3], sys.argv[4:])
        return
    settings = dict(argument.split("=", 1) for argument in sys.argv[1:])
    heads, datasets = settings.pop("head", HEADS).split(","), settings.pop("data", ",".join(SIZES)).split(",")
    print("| Head | Sizes of | Batch | ms a step | ms a query | Peak MB |\n|---|---|--:|--:|--:|--:|", flush=True)
    for head, data in ((head, data) for head in heads for data in datasets):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, Path(__file__).resolve(), "--one", head, data, *map("=".join, settings.items())]
            subprocess.run(command, cwd=folder, env=os.environ | {"VTGBENCH_CACHE": f"{folder}/cache"}, check=True)


if __name__ == "__main__":
    main()

"""Extraction against decoding alone and the network alone, in clips a second; and bf16 against fp32.

    python benchmarks/extraction.py backbone=swin-t backbone.weights=imagenet videos=FOLDER

It takes the settings of `vtgbench extract`, and leaves the cache alone. With --stand-in, a sleep as long as the
decoding replaces the network. That is the hardest case for the overlap, and needs no GPU.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable

import numpy as np
import psutil
import torch

from vtgbench.api import Video
from vtgbench.api.backbone import ClipBackbone
from vtgbench.configs.grid import single
from vtgbench.configs.sources import read_arguments
from vtgbench.configs.video import Extract
from vtgbench.harness.data.extraction import extract, usual_sizes
from vtgbench.harness.data.pipeline import decoded
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.launch.extract import video_files
from vtgbench.harness.runtime import Runtime
from vtgbench.registry import Catalog

NETWORK_SECONDS = 10
COMPARED_CLIPS = 4


def timed(work: Callable[[], int]) -> dict[str, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    clips = work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return {"clips": clips, "clips_per_s": round(clips / wall, 3), "cpu_s_per_clip": round(cpu / clips, 4)}


def repeat(network: Callable[[torch.Tensor], torch.Tensor], batch: torch.Tensor) -> int:
    clips, deadline = 0, time.perf_counter() + NETWORK_SECONDS
    while time.perf_counter() < deadline:
        output = network(batch)
        clips += len(batch)
    output.cpu()  # waits for the device
    return clips


def least_cosine(backbone: ClipBackbone, videos: list[Video], device: torch.device) -> float:
    clips = torch.from_numpy(np.stack([next(backbone.decode(v.path)) for v in videos[:COMPARED_CLIPS] if v.path]))
    with torch.inference_mode():
        rows = [backbone.load(device, dtype)(clips.to(device)).float() for dtype in (torch.float32, torch.bfloat16)]
    return round(float(torch.cosine_similarity(*rows).min()), 5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("settings", nargs="+")
    parser.add_argument("--stand-in", action="store_true")
    options, catalog = parser.parse_args(), Catalog()
    settings = single(read_arguments(options.settings), catalog, Extract).settings
    source, runtime = PluginCache(catalog).reader(settings.backbone), Runtime.choose(settings.device)
    backbone = source.backbone
    if settings.videos is None or not isinstance(backbone, ClipBackbone):
        parser.error("name videos=FOLDER, and a backbone with a network")
    videos = video_files(settings.videos)
    workers, size = usual_sizes(backbone, runtime)
    workers, size = settings.workers or workers, settings.batch_size or size
    runtime.activate()
    _ = source.cache

    def decode() -> int:
        items = decoded(backbone, videos, lambda video: True, workers, 2 * size)
        return sum(isinstance(item, np.ndarray) for _, item in items)

    def sleep(batch: torch.Tensor) -> torch.Tensor:
        time.sleep(len(batch) / decoding["clips_per_s"])
        return torch.ones(len(batch), 768)

    def both() -> int:
        counts: list[int] = []
        extract(
            source, videos, runtime, workers=workers, batch_size=size, stored=lambda _, x: counts.append(len(x.values))
        ).check()
        return sum(counts)

    decoding = timed(decode)
    network = sleep if options.stand_in else backbone.network(runtime.device)
    backbone.network = lambda device: network  # loading the weights is no part of a rate
    batch = torch.from_numpy(np.stack([next(backbone.decode(videos[0].path))] * size)).to(runtime.device)
    network(batch).cpu()
    alone, together = timed(lambda: repeat(network, batch)), timed(both)
    report = {"backbone": source.label, "device": runtime.describe(), "workers": workers, "batch_size": size}
    report |= {"decoding": decoding, "network": alone, "extraction": together}
    report["share_of_the_slower"] = round(together["clips_per_s"] / min(x["clips_per_s"] for x in (decoding, alone)), 3)
    report["memory_mb"] = round(psutil.Process().memory_info().rss / 2**20)
    report["bf16_cosine"] = None if options.stand_in else least_cosine(backbone, videos, runtime.device)
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["VTGBENCH_CACHE"] = cache
        main()

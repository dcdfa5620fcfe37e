"""Probes: small inputs that are stored with a model's output for them, so that changed code cannot go unnoticed."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from vtgbench.api import Clips, Query, Video
from vtgbench.configs.settings import FeatureSettings
from vtgbench.harness.data.extraction import extract_uncached, tolerance
from vtgbench.harness.data.feature_cache import agree
from vtgbench.harness.data.feature_table import FeatureTable, Scaler
from vtgbench.harness.data.features import Extracted, Reader, Source
from vtgbench.harness.model.dataset import TensorDataset
from vtgbench.harness.model.module import Model, Tensors
from vtgbench.harness.runtime import Runtime, seeded
from vtgbench.io.cache import cache_path, cached_json
from vtgbench.io.files import replacing

log = logging.getLogger(__name__)

SAMPLE_ROWS = 24
PROBE_ROWS = (17, 150)  # one video is padded, and one is longer than most heads' limits
SENTENCE = "A person opens the door, then doesn't sit down."
MAP_STRIDE = 7
WIDTH, HEIGHT, FPS, SECONDS = 64, 48, 8, 2


def sample_rows(clips: Clips) -> Tensor:
    """Return a few rows from all over a video's features, for `probe_outputs`."""
    places = np.linspace(0, len(clips.values) - 1, SAMPLE_ROWS).round().astype(int)
    return torch.from_numpy(clips.values[places].astype(np.float32))


@torch.no_grad()
def probe_outputs(
    model: Model,
    sentences: Sequence[str],
    features: tuple[Tensor, Source, Scaler, FeatureSettings] | None,
    runtime: Runtime,
) -> dict[str, Tensor]:
    """Run two queries through all that lies between a reader's `sample_rows` and the head's prediction."""
    videos, table = [Video(str(count), float(count)) for count in PROBE_ROWS], None
    with seeded(0):
        if features is not None:
            rows, source, scaler, settings = features
            repeated = (Clips.evenly(rows.numpy()[np.arange(n) % len(rows)], n) for n in PROBE_ROWS)
            table = FeatureTable.build(videos, map(source.transform, repeated, videos), scaler, settings, runtime)
        queries = [Query(video.id, video.id, text) for video, text in zip(videos, sentences, strict=True)]
        dataset = TensorDataset(queries, {video.id: video for video in videos}, table, model.eval(), runtime)
        [tensors] = dataset.batches([np.arange(len(queries))])
        prediction = model.head.predict(model.batch(tensors))
    outputs = {name: value.float().cpu() for name, value in vars(prediction).items() if value is not None}
    # Sorted, since rounding can swap spans of nearly equal score. The best span keeps its place.
    spans = outputs["spans"].masked_fill(outputs["scores"][..., None] == -torch.inf, 0)
    outputs |= {"best": spans[:, 0], "spans": spans.sort(1).values}
    if "map" in outputs:
        outputs["map"] = outputs["map"].flatten()[::MAP_STRIDE]
    return {name: value.clone(memory_format=torch.contiguous_format) for name, value in outputs.items()}


def same_outputs(now: Tensors, then: Tensors, limit: float) -> bool:
    """Return whether a probe's stored outputs are all repeated, within `limit`."""
    return all(
        name in now and now[name].shape == old.shape and now[name].allclose(old, limit, limit, equal_nan=True)
        for name, old in then.items()
    )


def extractor_probe(reader: Reader, runtime: Runtime) -> dict[str, Tensor]:
    """Return the features of a generated video; nothing if the backbone reads no videos, or cannot read that one."""
    if not isinstance(reader, Extracted):
        return {}

    def extract() -> dict[str, list[list[float]]]:
        with seeded(0):
            clips = extract_uncached(reader, _generated_video(), runtime)
        return {"values": clips.values.tolist(), "spans": clips.spans.tolist()}

    with suppress(Exception):  # a plugin may need files beside its videos
        found = cached_json(cache_path("findings", f"probe-{reader.digest}.json"), extract)
        return {name: torch.tensor(values, dtype=torch.float64) for name, values in found.items()}
    log.debug("%s cannot read the probe video.", reader.label)
    return {}


def same_extractor(reader: Reader, stored: Tensors, runtime: Runtime, was_on_gpu: bool) -> bool:
    """Return whether the backbone repeats a stored `extractor_probe`."""
    if not (isinstance(reader, Extracted) and stored and (found := extractor_probe(reader, runtime))):
        return False
    then, now = (Clips(probe["values"].numpy(), probe["spans"].numpy()) for probe in (stored, found))
    return agree(then, now, tolerance(reader, runtime.on_gpu or was_on_gpu))


def _generated_video() -> Video:
    """Moving stripes as raw YUV, which no codec's version can change."""
    path = cache_path("findings", "probe.y4m")
    time, plane, y, x = np.ogrid[: SECONDS * FPS, :3, :HEIGHT, :WIDTH]
    frames = (48 + ((x + 3 * time) * (2 + plane) + y * (5 - plane) + 40 * (x // 16 == y // 12)) % 160).astype(np.uint8)
    with replacing(path, durable=False) as scratch:
        header = f"YUV4MPEG2 W{WIDTH} H{HEIGHT} F{FPS}:1 Ip A1:1 C444\n".encode()
        scratch.write_bytes(header + b"".join(b"FRAME\n" + frame.tobytes() for frame in frames))
    return Video("probe", float(SECONDS), path)

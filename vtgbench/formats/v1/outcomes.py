"""Derives what format 2 of queries.safetensors stores from what format 1 stored."""

from collections.abc import Sequence

import numpy as np

from vtgbench.api.windows import is_hit
from vtgbench.io.ids import source_id


def upgrade_text(text: list[list[str]]) -> list[list[str]]:
    """Add the source videos, as far as the ids tell them, to the queries' video ids and sentences."""
    videos, sentences = text
    sources = {video: source_id(video) for video in set(videos)}
    return [videos, sentences, [sources[video] for video in videos]]


def figures(metrics: Sequence[str], ious: np.ndarray, precisions: np.ndarray, strict: bool) -> dict[str, np.ndarray]:
    """Return each query's figures, from its first span's IoU and its average precision."""
    stored = {"mIoU": ious, "mAP": precisions}
    return {
        name: stored[name] if name in stored else is_hit(ious, float(name.removeprefix("R1@")), strict)
        for name in metrics
    }

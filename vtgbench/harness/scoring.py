"""The scorer. It works in float64 and in seconds, and needs no torch."""

from collections.abc import Sequence

import numpy as np

from vtgbench.api.results import Metrics
from vtgbench.configs.settings import ScoreSettings
from vtgbench.harness.splits import Split

THRESHOLDS = (0.3, 0.5, 0.7)
TIE = 1e-9
METRICS = (*(f"{name}@{threshold}" for name in ("R1", "dR1") for threshold in THRESHOLDS), "mIoU")


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of spans [..., 2], with broadcasting. A span that is empty or reversed overlaps nothing."""
    overlap = np.minimum(a[..., 1], b[..., 1]) - np.maximum(a[..., 0], b[..., 0])
    hull = np.maximum(a[..., 1], b[..., 1]) - np.minimum(a[..., 0], b[..., 0])
    return np.divide(overlap, hull, out=np.zeros_like(overlap), where=overlap > 0)


def score(split: Split, ranked: Sequence[Sequence[Sequence[float]]], rules: ScoreSettings) -> Metrics:
    """Percentages, given each query's predicted spans, best first. A query with none is a miss."""
    if len(ranked) != len(split.queries):
        raise ValueError(f"{len(ranked)} predictions for {len(split.queries)} queries")
    if not split.labelled:
        return {"queries": len(split.queries), **dict.fromkeys(METRICS)}

    # One row for each true window, so that a query with many costs the others nothing.
    counts = np.array([len(query.windows) or 1 for query in split.queries])
    owner = np.repeat(np.arange(len(counts)), counts)
    truth = np.array([window for query in split.queries for window in query.windows or [(0, 0)]], float)
    top = np.array([spans[0][:2] if len(spans) else (0, 0) for spans in ranked], float)[owner]
    duration = np.array([split.videos[query.video].duration for query in split.queries])[owner, None]
    if rules.clip:
        truth, top = truth.clip(0, duration), top.clip(0, duration)
    overlap = iou(top, truth)
    closest = np.lexsort((-overlap, owner))[np.cumsum(counts) - counts]
    overlap = overlap[closest]
    discount = (1 - abs(top - truth) / duration).clip(0).prod(1)[closest]

    hits = [overlap > m if rules.strict else overlap >= m - TIE for m in THRESHOLDS]
    values = [*hits, *(hit * discount for hit in hits), overlap]
    return {"queries": len(counts)} | {
        name: round(100 * float(value.mean()), 2) for name, value in zip(METRICS, values, strict=True)
    }

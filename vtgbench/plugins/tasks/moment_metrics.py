"""Recall, discounted recall, mIoU and mean average precision."""

import numpy as np

from vtgbench.api import Measures
from vtgbench.api.task import Figures
from vtgbench.plugins.tasks.overlaps import Comparison

THRESHOLDS = (0.1, 0.3, 0.5, 0.7)
RANKS = (1, 5)
AP_THRESHOLDS = np.arange(50, 100, 5) / 100
RECALL_METRICS = (*(f"{kind}{rank}@{m}" for kind in ("R", "dR") for rank in RANKS for m in THRESHOLDS), "mIoU")


def recall_figures(group: Comparison) -> Figures:
    """Return recall, discounted recall and IoU. Each span is held against the window that it overlaps most."""
    overlaps = group.overlaps.max(2)
    closest = np.take_along_axis(group.truth, group.overlaps.argmax(2)[..., None], axis=1)
    discounts = (1 - abs(group.spans - closest) / group.durations[:, None, None]).clip(0).prod(2)
    figures = {
        f"{kind}{rank}@{threshold}": (group.hits(overlaps, threshold) * weights)[:, :rank].max(1)
        for kind, weights in (("R", 1.0), ("dR", discounts))
        for rank in RANKS
        for threshold in THRESHOLDS
    }
    return figures | {"mIoU": overlaps[:, 0]}


def precision_figures(group: Comparison, measures: Measures) -> Figures:
    """Return mAP, and R1 at its thresholds: over all windows, then over those of each length alone."""
    lengths = group.truth[..., 1] - group.truth[..., 0]
    subsets = {f"{name}-": (lengths > low) & (lengths <= high) for name, (low, high) in measures.lengths.items()}
    figures = {}
    for prefix, wanted in ({"": np.ones_like(lengths, bool)} | subsets).items():
        overlaps = group.overlaps * wanted[:, None]
        counts = np.where(wanted.any(1), wanted.sum(1), np.nan)[:, None]
        precisions = _matched_precisions(group, overlaps) / counts
        recalls = group.hits(overlaps[:, 0].max(1, keepdims=True), AP_THRESHOLDS) * (counts / counts)
        figures[f"{prefix}mAP"] = precisions.mean(1)
        for name, values in (("mAP", precisions), ("R1", recalls)):
            figures |= {f"{prefix}{name}@{m}": column for m, column in zip(AP_THRESHOLDS, values.T, strict=True)}
    return figures


def _matched_precisions(group: Comparison, overlaps: np.ndarray) -> np.ndarray:
    """[N, thresholds]: the interpolated precisions at the true positives, summed, as in PASCAL VOC.

    In order of score, each span takes the free window that it overlaps most; on a tie, the later window.
    """
    order = np.argsort(-group.scores, axis=1, kind="stable")
    overlaps = np.take_along_axis(overlaps, order[..., None], axis=1)[..., ::-1]
    queries, spans, windows = overlaps.shape
    free = np.ones((queries, len(AP_THRESHOLDS), windows), bool)
    right = np.empty((queries, len(AP_THRESHOLDS), spans), bool)
    for rank in range(spans):
        offered = overlaps[:, None, rank] * free
        right[..., rank] = group.hits(offered.max(2), AP_THRESHOLDS)
        free &= ~((np.arange(windows) == offered.argmax(2, keepdims=True)) & right[..., rank, None])
    return (interpolated(right.cumsum(2) / np.arange(1, spans + 1)) * right).sum(2)


def interpolated(precisions: np.ndarray) -> np.ndarray:
    """Return the best precision at each rank or any later one."""
    return np.maximum.accumulate(precisions[..., ::-1], axis=-1)[..., ::-1]

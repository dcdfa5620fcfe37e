"""Turns a head's fractions and score maps into ranked spans in seconds."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from vtgbench.api.records import DECIMALS
from vtgbench.api.windows import DISTINCT_IOU, at_centres, nms

if TYPE_CHECKING:
    from vtgbench.api import Prediction


def decode_spans(prediction: Prediction, shown: np.ndarray, top_k: int, limit: float | None) -> list[list[list[float]]]:
    """Return each query's best `top_k` as [start, end, score], after NMS at IoU `limit`.

    A head that names one span and gives a score map gets the map's next best distinct spans after it.
    """
    ranked = _checked(prediction, len(shown))
    if ranked.shape[1] == 1 and prediction.map is not None and top_k > 1:
        others = _runners_up(prediction, ranked[:, 0], top_k - 1, DISTINCT_IOU if limit is None else limit)
        ranked = np.concatenate([ranked, others], axis=1)
    elif limit is not None:
        by_rank = np.where(ranked[..., 2] > -np.inf, -np.arange(ranked.shape[1]), -np.inf)  # the head's own order
        picked = nms(ranked[..., 0], ranked[..., 1], by_rank, limit, min(top_k, ranked.shape[1]))
        ranked = np.take_along_axis(ranked, picked[..., None], axis=1)
        ranked[picked < 0, 2] = -np.inf
    start, end = shown[:, None, :1], shown[:, None, 1:]
    ranked[..., :2] = start + ranked[..., :2] * (end - start)
    return [each[each[:, 2] > -np.inf][:top_k].round(DECIMALS).tolist() for each in ranked]


def per_clip(by_row: np.ndarray, duration: float, clip_seconds: float) -> list[float]:
    """Return the saliency of each rated clip: that of the row under its centre."""
    places = at_centres(max(1, int(duration / clip_seconds)), clip_seconds, len(by_row), duration / len(by_row))
    return by_row[places].round(DECIMALS).tolist()


def _checked(prediction: Prediction, size: int) -> np.ndarray:
    """Return [B, K, 3]: the spans and their scores."""
    spans, scores = prediction.spans.double().cpu().numpy(), prediction.scores.double().cpu().numpy()
    if scores.ndim != 2 or len(scores) != size or spans.shape != (*scores.shape, 2):
        raise ValueError(
            f"spans {spans.shape} and scores {scores.shape} for {size} queries; they should be [B, K, 2] and [B, K]"
        )
    unused = scores == -np.inf
    spans = np.where(unused[..., None], 0, spans)
    if not (np.isfinite(spans).all() and (np.isfinite(scores) | unused).all()):
        raise ValueError("spans or scores that are not finite")
    return np.concatenate([spans, scores[..., None]], axis=-1)


def _runners_up(prediction: Prediction, best: np.ndarray, count: int, limit: float) -> np.ndarray:
    """Return [B, count, 3] from the map. No score exceeds that of `best` [B, 3], so that the ranking stays in order."""
    assert prediction.map is not None
    scores = prediction.map.float().cpu().numpy()
    size, places = len(scores), np.arange(scores.shape[1])
    cells = np.full(size, len(places)) if prediction.map_cells is None else prediction.map_cells.cpu().numpy()
    valid = (places[:, None] <= places) & (places < cells[:, None, None]) & np.isfinite(scores)
    starts, ends = places[None, :, None], places[None, None] + 1
    taken = (best[:, :2] * cells[:, None]).round(3)  # in cells, without float32's noise
    picked = nms(starts, ends, np.where(valid, scores, -np.inf), limit, min(count, scores[0].size), taken)
    first, last = np.divmod(picked, len(places))
    found = np.minimum(np.take_along_axis(scores.reshape(size, -1), picked, axis=1), best[:, 2:])
    return np.stack([first / cells[:, None], (last + 1) / cells[:, None], np.where(picked < 0, -np.inf, found)], -1)

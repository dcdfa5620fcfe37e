"""Spans as NumPy arrays in float64, for decoding and scoring. `spans` has the same for tensors."""

import numpy as np

DISTINCT_IOU = 0.5  # spans that overlap more than this are taken for the same moment
TIE = 1e-9  # an IoU this close to a threshold counts as equal to it


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the IoU of spans [..., 2], with broadcasting. A span that is empty or reversed overlaps nothing."""
    overlap = np.minimum(a[..., 1], b[..., 1]) - np.maximum(a[..., 0], b[..., 0])
    hull = np.maximum(a[..., 1], b[..., 1]) - np.minimum(a[..., 0], b[..., 0])
    return np.divide(overlap, hull, out=np.zeros_like(overlap), where=overlap > 0)


def is_hit(overlaps: np.ndarray, threshold: float | np.ndarray, strict: bool) -> np.ndarray:
    """Return whether each IoU is at least the threshold, or above it if `strict`."""
    return overlaps > threshold + TIE if strict else overlaps >= threshold - TIE


def nms(
    starts: np.ndarray,
    ends: np.ndarray,
    scores: np.ndarray,
    threshold: float,
    count: int,
    taken: np.ndarray | None = None,
) -> np.ndarray:
    """Pick up to `count` spans by score, passing over those whose IoU with a picked one exceeds `threshold`.

    `starts` and `ends` broadcast to `scores` [B, ...], so the spans may be a list [B, K] or a map [B, N, N].
    `taken` [B, 2] are spans that count as picked already. The result [B, count] holds flat places, and then -1.
    """
    size, limit = len(scores), threshold + TIE
    left, batch, column = scores.copy(), np.arange(size), (size,) + (1,) * (scores.ndim - 1)
    flat, picked = left.reshape(size, -1), np.full((size, count), -1)
    start, end = (None, None) if taken is None else taken.T
    for rank in range(count):
        if start is not None and end is not None:
            # overlap > limit * hull, with the ends on one side and the starts on the other: a map costs one pass.
            a, b = start.reshape(column), end.reshape(column)
            by_end = np.minimum(ends, b) - limit * np.maximum(ends, b)
            by_start = np.maximum(starts, a) - limit * np.minimum(starts, a)
            np.copyto(left, -np.inf, where=by_end > by_start)
        best = flat.argmax(1)
        picked[:, rank] = np.where(flat[batch, best] > -np.inf, best, -1)
        flat[batch, best] = -np.inf
        cell = (batch, *np.unravel_index(best, scores.shape[1:]))
        start, end = np.broadcast_to(starts, scores.shape)[cell], np.broadcast_to(ends, scores.shape)[cell]
    return picked


def at_centres(count: int, seconds: float, others: int, other_seconds: float, offset: float = 0.0) -> np.ndarray:
    """For each of `count` steps of `seconds` from `offset`, return which of `others` steps holds its centre."""
    return ((offset + (np.arange(count) + 0.5) * seconds) / other_seconds).astype(int).clip(max=others - 1)

"""Runs a model over queries, and turns its fractions into ranked spans in seconds."""

import numpy as np
import torch

from vtgbench.api import Answer, Prediction, RunError
from vtgbench.api.windows import iou
from vtgbench.configs.settings import PredictSettings
from vtgbench.harness.model.dataset import TensorDataset, chunks
from vtgbench.harness.model.module import Model
from vtgbench.io.progress import progress

CPU_BATCH = 64
DECIMALS = 4  # of a second; further digits are float32's noise, which would decide exact ties


@torch.no_grad()
def answer(
    model: Model, feed: TensorDataset, settings: PredictSettings, saliency_seconds: float | None = None
) -> list[Answer]:
    """One answer per query, in the feed's order. Always in float32, whatever the training precision."""
    model.eval()
    answers: dict[int, Answer] = {}
    rows = feed.rows
    size = settings.batch_size or (model.head.gpu_batch if feed.on_gpu else CPU_BATCH)
    batches = chunks(np.argsort(rows, kind="stable"), size)  # like lengths need little padding
    gathered = progress(feed.batches(batches), "Predicting", "batch", len(batches))
    for index, tensors in zip(batches, gathered, strict=True):
        prediction = model.head.predict(model.batch(tensors))
        spans, scores = _read(prediction, len(index), type(model.head).__name__)
        keep = _select(spans, scores > -np.inf, settings)
        start, end = feed.shown[index, None, :1], feed.shown[index, None, 1:]
        windows = np.concatenate([start + spans * (end - start), scores[..., None]], axis=-1).round(DECIMALS)
        saliency = None if prediction.saliency is None else prediction.saliency.double().cpu().numpy()
        for place, query in enumerate(index):
            rated = None
            if saliency is not None and saliency_seconds:
                rated = _per_clip(saliency[place, : rows[query]], feed.shown[query, 1], saliency_seconds)
            answers[query] = Answer(windows[place, keep[place]].tolist(), rated)
    return [answers[query] for query in range(feed.size)]


def _read(prediction: Prediction, size: int, head: str) -> tuple[np.ndarray, np.ndarray]:
    spans, scores = prediction.spans.double().cpu().numpy(), prediction.scores.double().cpu().numpy()
    if scores.ndim != 2 or len(scores) != size or spans.shape != (*scores.shape, 2):
        raise RunError(
            f"{head}.predict gave spans {spans.shape} and scores {scores.shape} for {size} queries; "
            "they should be [B, K, 2] and [B, K]."
        )
    unused = scores == -np.inf
    spans = np.where(unused[..., None], 0, spans)
    if not (np.isfinite(spans).all() and (np.isfinite(scores) | unused).all()):
        raise RunError(f"{head}.predict gave spans or scores that are not finite.")
    return spans, scores


def _select(spans: np.ndarray, candidates: np.ndarray, settings: PredictSettings) -> np.ndarray:
    """[B, K], True for the spans to report. NMS drops those whose IoU with a better one is above its limit."""
    if settings.nms is None:
        return candidates & (candidates.cumsum(1) <= settings.top_k)
    keep, left, queries = np.zeros_like(candidates), candidates.copy(), np.arange(len(spans))
    for _ in range(min(settings.top_k, spans.shape[1])):
        best = left.argmax(1)
        keep[queries, best] |= left[queries, best]
        left &= iou(spans, spans[queries, best, None]) <= settings.nms
        left[queries, best] = False
    return keep


def _per_clip(by_row: np.ndarray, duration: float, clip_seconds: float) -> list[float]:
    centres = (np.arange(max(1, int(duration / clip_seconds))) + 0.5) * clip_seconds
    rows = (centres / duration * len(by_row)).astype(int).clip(max=len(by_row) - 1)
    return by_row[rows].round(DECIMALS).tolist()

"""The task of finding moments, with highlight detection where a dataset has ratings."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from vtgbench.api import Answer, Query, Video
from vtgbench.api.task import Figures, Rules, Task
from vtgbench.api.windows import at_centres, iou
from vtgbench.plugins.tasks.highlight_metrics import highlight_figures
from vtgbench.plugins.tasks.moment_decoding import decode_spans, per_clip
from vtgbench.plugins.tasks.moment_metrics import RECALL_METRICS, precision_figures, recall_figures
from vtgbench.plugins.tasks.overlaps import compare

if TYPE_CHECKING:
    from vtgbench.api import Prediction

COMMON_METRICS = re.compile(r"d?R[15]@0\.[1357]|mIoU|mAP@0\.7?5|(.+-)?(mAP|Hit1)")


class Moments(Task):
    """A label is one or more windows in seconds, and an answer is a ranking of spans."""

    name = "moments"
    main_metric = "mIoU"
    baseline = "prior"
    iou_metric = "mIoU"

    @property
    def columns(self) -> list[str]:
        return ["R1@0.3", "R1@0.5", "R1@0.7", "mIoU", *(["mAP"] if self.measures.mean_ap else [])]

    def is_common(self, metric: str) -> bool:
        return bool(COMMON_METRICS.fullmatch(metric))

    def label(self, query: Query) -> tuple[Any, ...]:
        return query.windows, query.saliency

    def for_training(self, query: Query, video: Video) -> Query | None:
        clipped = ((max(start, 0.0), min(end, video.duration)) for start, end in query.windows)
        windows = tuple((start, end) for start, end in clipped if start < end)
        return replace(query, windows=windows) if windows else None

    def targets(self, queries: Sequence[Query], shown: np.ndarray, rows: np.ndarray) -> dict[str, Iterable[np.ndarray]]:
        columns: dict[str, Iterable[np.ndarray]] = {}
        if any(query.windows for query in queries):
            columns["windows"] = map(_fractions, queries, shown)
        if rows.any() and (clip_seconds := self.measures.saliency_seconds) and any(q.saliency for q in queries):
            columns["saliency"] = (_ratings(*each, clip_seconds) for each in zip(queries, shown, rows, strict=True))
        return columns

    def decode(
        self, prediction: Prediction, shown: np.ndarray, rows: np.ndarray, top_k: int, nms: float | None
    ) -> list[Answer]:
        spans, clip_seconds = decode_spans(prediction, shown, top_k, nms), self.measures.saliency_seconds
        if prediction.saliency is None or not clip_seconds:
            return list(map(Answer, spans))
        saliency = prediction.saliency.double().cpu().numpy()
        return [
            Answer(windows, per_clip(by_row[:count], end, clip_seconds))
            for windows, by_row, count, end in zip(spans, saliency, rows, shown[:, 1], strict=True)
        ]

    def to_json(self, answer: Answer) -> dict[str, Any]:
        saliency = {} if answer.saliency is None else {"pred_saliency_scores": answer.saliency}
        return {"pred_relevant_windows": answer.windows, **saliency}

    def from_json(self, fields: Mapping[str, Any]) -> Answer:
        return Answer(fields["pred_relevant_windows"], fields.get("pred_saliency_scores"))

    def figures(
        self, queries: Sequence[Query], videos: Mapping[str, Video], answers: Sequence[Answer], rules: Rules
    ) -> Figures:
        if not any(query.windows for query in queries):
            return {name: np.full(len(queries), np.nan) for name in RECALL_METRICS}
        figures: Figures = {}
        for group in compare(queries, videos, answers, rules):
            found = recall_figures(group) | (precision_figures(group, self.measures) if self.measures.mean_ap else {})
            for name, values in found.items():
                figures.setdefault(name, np.empty(len(answers)))[group.places] = values
        return figures | highlight_figures(queries, answers, self.measures)

    def ceiling(self, queries: Sequence[Query], videos: Mapping[str, Video], rows: Mapping[str, int]) -> float:
        owners = [number for number, query in enumerate(queries) for _ in query.windows]
        rates = np.array([rows[query.video] / videos[query.video].duration for query in queries])
        truth = np.array([window for query in queries for window in query.windows]) * rates[owners, None]
        # The best span has each end on one of the two row edges around the moment's.
        candidates = np.floor(truth)[:, None] + [[0, 0], [0, 1], [1, 0], [1, 1]]
        best = np.zeros(len(queries))
        np.maximum.at(best, owners, iou(candidates, truth[:, None]).max(1))
        return 100 * float(best.mean())


def _fractions(query: Query, shown: np.ndarray) -> np.ndarray:
    windows = np.array(query.windows, float).reshape(-1, 2)
    return ((windows - shown[0]) / (shown[1] - shown[0])).clip(0, 1).astype(np.float32)


def _ratings(query: Query, shown: np.ndarray, rows: int, clip_seconds: float) -> np.ndarray:
    """Return the mean rating at the centre of each row."""
    means = np.array([fmean(ratings or [0]) for ratings in query.saliency or [()]], np.float32)
    return means[at_centres(rows, (shown[1] - shown[0]) / rows, len(means), clip_seconds, shown[0])]

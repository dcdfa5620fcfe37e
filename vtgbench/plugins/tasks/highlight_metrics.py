"""Highlight detection: how well predicted saliency ranks the clips that raters liked."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from vtgbench.api import Answer, Measures, Query
from vtgbench.api.task import Figures
from vtgbench.plugins.tasks.moment_metrics import interpolated


def highlight_figures(queries: Sequence[Query], answers: Sequence[Answer], measures: Measures) -> Figures:
    """Return each query's highlight mAP and Hit1, or nothing if no answer has saliency. One without it scores 0."""
    levels = measures.saliency_levels
    if not any(answer.saliency for answer in answers):
        return {}
    figures = {f"HL-{level}-{name}": np.full(len(answers), np.nan) for level in levels for name in ("mAP", "Hit1")}
    groups = defaultdict(list)
    for place, query in enumerate(queries):
        if query.saliency:
            groups[len(query.saliency), len(query.saliency[0])].append(place)
    for (clips, _), places in groups.items():
        ratings = np.array([queries[place].saliency for place in places]).transpose(0, 2, 1)  # [N, raters, clips]
        given = [answers[place].saliency or [] for place in places]
        answered = np.array([bool(scores) for scores in given])
        scores = np.array([each[:clips] + [0] * (clips - len(each)) for each in given], float)
        peaks = np.array([each.index(max(each)) if each else clips for each in given])  # may lie past the last clip
        order = np.argsort(-scores, axis=1)
        by_score = np.take_along_axis(ratings, order[:, None], axis=2)
        for level, least in levels.items():
            precisions = _average_precision(by_score >= least, np.take_along_axis(scores, order, axis=1))
            figures[f"HL-{level}-mAP"][places] = precisions.mean(1) * answered
            liked = (ratings >= least).any(1)
            figures[f"HL-{level}-Hit1"][places] = (liked & (np.arange(clips) == peaks[:, None])).any(1)
    return figures


def _average_precision(liked: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the average precision [N, raters] of `liked` [N, raters, clips], given in falling order of `scores`.

    Clips with one score are one step of the curve, and the steps that raise recall weigh the same.
    """
    ends = (np.diff(scores, axis=1, append=-np.inf) != 0)[:, None]
    found = liked.cumsum(2)
    precisions = interpolated(found / np.arange(1, liked.shape[2] + 1) * ends)
    rises = np.diff(np.maximum.accumulate(found * ends, axis=2), axis=2, prepend=0) > 0
    return (precisions * rises).sum(2) / rises.sum(2).clip(1)

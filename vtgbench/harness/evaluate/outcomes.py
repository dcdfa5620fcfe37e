"""Keeps each query's label and figures beside a result, for reports."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from vtgbench.api import Answer
from vtgbench.api.task import Figures
from vtgbench.configs.settings import ScoreSettings
from vtgbench.formats.outcomes import Outcomes, Truth, write_outcomes
from vtgbench.harness.data.splits import Split
from vtgbench.harness.evaluate.scoring import query_figures

LATEST = 1e9  # seconds; an unclipped prediction may be too large for float32

Answers = Mapping[str, Sequence[Answer]]  # by split


def keep_outcomes(
    folder: Path, splits: Sequence[Split], model: Answers, baseline: Answers, settings: ScoreSettings
) -> tuple[dict[str, Figures], dict[str, Figures]]:
    """Write queries.safetensors. Return the model's and the baseline's figures by split, for `scoring.summarise`."""
    figures: tuple[dict[str, Figures], dict[str, Figures]] = {}, {}
    outcomes: tuple[dict[str, Outcomes], dict[str, Outcomes]] = {}, {}
    for answers, found, kept in zip((model, baseline), figures, outcomes, strict=True):
        for split in (split for split in splits if split.name in answers):
            found[split.name] = query_figures(split, answers[split.name], settings)
            if split.labelled:
                kept[split.name] = _outcomes(split, answers[split.name], found[split.name], settings)
    write_outcomes(folder, {split.name: _truth(split) for split in splits if split.labelled}, *outcomes)
    return figures


def _truth(split: Split) -> Truth:
    queries = split.queries
    videos, sentences = [query.video for query in queries], [query.text for query in queries]
    if split.task.iou_metric is None:
        return Truth(videos, sentences, split.sources)
    return Truth(
        videos,
        sentences,
        split.sources,
        np.array([split.videos[video].duration for video in videos], np.float32),
        np.array([len(query.windows) for query in queries], np.int32),
        _as_float32(np.array([window for query in queries for window in query.windows])),
    )


def _outcomes(split: Split, answers: Sequence[Answer], figures: Figures, settings: ScoreSettings) -> Outcomes:
    task = split.task
    kept = {name: figures[name].astype(np.float32) for name in task.columns if name in figures}
    if task.iou_metric is None:
        return Outcomes(kept)
    spans = np.array([answer.windows[0][:2] if answer.windows else [0, 0] for answer in answers], float)
    if settings.clip:
        spans = spans.clip(0, [[split.videos[query.video].duration] for query in split.queries])
    return Outcomes(kept, _as_float32(spans), figures[task.iou_metric])


def _as_float32(seconds: np.ndarray) -> np.ndarray:
    return seconds.clip(-LATEST, LATEST).astype(np.float32)

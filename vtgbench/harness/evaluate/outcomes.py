"""Keeps each query's truth and outcome beside a result, for reports."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from vtgbench.api import Answer
from vtgbench.configs.settings import ScoreSettings
from vtgbench.formats.outcomes import Outcomes, Truth, write_outcomes
from vtgbench.harness.data.splits import Split

LATEST = 1e9  # seconds; an unclipped prediction may be too large for float32

Answers = Mapping[str, Sequence[Answer]]  # by split


def keep_outcomes(
    folder: Path, splits: Sequence[Split], model: Answers, baseline: Answers, rules: ScoreSettings
) -> None:
    labelled = [split for split in splits if split.labelled]
    write_outcomes(
        folder,
        {split.name: _truth(split) for split in labelled},
        *(
            {split.name: _outcomes(split, answers[split.name], rules) for split in labelled if split.name in answers}
            for answers in (model, baseline)
        ),
    )


def _truth(split: Split) -> Truth:
    queries = split.queries
    return Truth(
        [query.video for query in queries],
        [query.text for query in queries],
        np.array([split.videos[query.video].duration for query in queries], np.float32),
        np.array([len(query.windows) for query in queries], np.int32),
        np.array([window for query in queries for window in query.windows]).clip(-LATEST, LATEST).astype(np.float32),
    )


def _outcomes(split: Split, answers: Sequence[Answer], settings: ScoreSettings) -> Outcomes:
    figures = split.task.figures(split.queries, split.videos, answers, settings.rules)
    spans = np.array([answer.windows[0][:2] if answer.windows else [0, 0] for answer in answers], float)
    if settings.clip:
        spans = spans.clip(0, [[split.videos[query.video].duration] for query in split.queries])
    precisions = figures.get("mAP", np.empty(0)).astype(np.float32)
    return Outcomes(spans.clip(-LATEST, LATEST).astype(np.float32), figures["mIoU"], precisions)

"""Scores answers by their task's metrics, with bootstrap intervals. It works in float64 and needs no torch."""

from collections.abc import Sequence

import numpy as np

from vtgbench.api import Answer
from vtgbench.api.task import Figures
from vtgbench.configs.settings import ScoreSettings
from vtgbench.formats.results import Metrics
from vtgbench.harness.data.splits import Split

PERCENTILES = (2.5, 97.5)
DRAWS_AT_ONCE = 2**18


def score(split: Split, answers: Sequence[Answer], settings: ScoreSettings, resamples: int = 0) -> Metrics:
    """Return percentages over the split's queries, one answer each. A metric without labels is None."""
    return summarise(split, query_figures(split, answers, settings), resamples)


def query_figures(split: Split, answers: Sequence[Answer], settings: ScoreSettings) -> Figures:
    """Return each query's share of each of the task's metrics."""
    if len(answers) != len(split.queries):
        raise ValueError(f"{len(answers)} answers for {len(split.queries)} queries")
    return split.task.figures(split.queries, split.videos, answers, settings.rules)


def summarise(split: Split, figures: Figures, resamples: int = 0) -> Metrics:
    """Return the means of the queries' figures in percent, with intervals from that many resamples."""
    counted = {name: values for name, values in figures.items() if not np.isnan(values).all()}
    metrics: Metrics = {"queries": len(split.queries)}
    metrics |= {name: round(100 * float(np.nanmean(counted[name])), 2) if name in counted else None for name in figures}
    if resamples and counted:
        metrics["intervals"] = intervals(counted, split.sources, resamples)
    return metrics


def intervals(figures: Figures, sources: Sequence[str], resamples: int) -> dict[str, list[float] | None]:
    """Return 95% intervals in percent, from a fixed seed, or None for a single video.

    Queries on one source video succeed and fail together, so it is source videos that are resampled.
    """
    names, owner = np.unique(sources, return_inverse=True)
    size = len(names)
    if size < 2:
        return dict.fromkeys(figures)
    columns = [*map(np.nan_to_num, figures.values()), *(~np.isnan(values) for values in figures.values())]
    by_video = np.stack([np.bincount(owner, column, size) for column in columns], axis=1)

    rng, sums = np.random.default_rng(0), []
    step = max(16, DRAWS_AT_ONCE // size)
    for done in range(0, resamples, step):
        weights = [
            np.bincount(draw, minlength=size) for draw in rng.integers(size, size=(min(step, resamples - done), size))
        ]
        sums.append(np.array(weights, float) @ by_video)
    totals, counts = np.split(np.concatenate(sums).T, 2)
    return {
        name: np.percentile(100 * total[count > 0] / count[count > 0], PERCENTILES).round(2).tolist()
        if count.any()
        else None
        for name, total, count in zip(figures, totals, counts, strict=True)
    }

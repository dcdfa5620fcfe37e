"""The scorer. It works in float64 and in seconds, and needs no torch."""

from collections.abc import Sequence

import numpy as np

from vtgbench.api.results import Metrics
from vtgbench.configs.settings import ScoreSettings
from vtgbench.harness.predictions import Answer
from vtgbench.harness.scoring.comparison import Figures, compare
from vtgbench.harness.scoring.highlights import highlight_figures
from vtgbench.harness.scoring.intervals import intervals
from vtgbench.harness.scoring.moments import RECALL_METRICS, precision_figures, recall_figures
from vtgbench.harness.splits import Split


def score(split: Split, answers: Sequence[Answer], rules: ScoreSettings, resamples: int = 0) -> Metrics:
    """Percentages over the split's queries, one answer each. An answer without a span is a miss."""
    if len(answers) != len(split.queries):
        raise ValueError(f"{len(answers)} answers for {len(split.queries)} queries")
    metrics: Metrics = {"queries": len(answers)}
    if not split.labelled:
        return metrics | dict.fromkeys(RECALL_METRICS)

    figures: Figures = {}
    for group in compare(split, answers, rules):
        found = recall_figures(group) | (precision_figures(group, split.measures) if split.measures.mean_ap else {})
        for name, values in found.items():
            figures.setdefault(name, np.empty(len(answers)))[group.places] = values
    figures |= highlight_figures(split, answers)

    counted = {name: values for name, values in figures.items() if not np.isnan(values).all()}
    metrics |= {name: round(100 * float(np.nanmean(counted[name])), 2) if name in counted else None for name in figures}
    if resamples:
        metrics["intervals"] = intervals(counted, [query.video for query in split.queries], resamples)
    return metrics

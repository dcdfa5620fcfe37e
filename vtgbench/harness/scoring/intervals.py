"""Bootstrap intervals. Queries on one video succeed and fail together, so it is videos that are resampled."""

from collections.abc import Sequence

import numpy as np

from vtgbench.harness.scoring.comparison import Figures

PERCENTILES = (2.5, 97.5)
DRAWS_AT_ONCE = 2**18


def intervals(figures: Figures, videos: Sequence[str], resamples: int) -> dict[str, list[float] | None]:
    """95% intervals in percent, from a fixed seed. One video alone gives none."""
    names, owner = np.unique(videos, return_inverse=True)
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

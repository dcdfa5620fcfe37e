"""95% intervals for a difference, over the choice of test videos and the seeds of training.

Queries on one source video succeed and fail together, and both models answer the same ones, so the videos' part is
the cluster-robust variance of the paired difference. The seeds' part is the variance between runs, less what their
disagreement on single videos explains, since the first part holds that already. Each part takes Student's t at its
own degrees of freedom: pooling them would trust two or three seeds too much whenever they happen to agree.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np

LEVEL = 0.95


@dataclass(frozen=True)
class Sample:
    """M metrics of S runs of one configuration on V videos."""

    seeds: list[int]  # [S]
    videos: np.ndarray  # [V]: their numbers, rising
    means: np.ndarray  # [S, M]
    influence: np.ndarray  # [S, M, V]: how far each video moves the mean; it adds up to 0

    @classmethod
    def of(cls, seeds: Sequence[int], figures: np.ndarray, videos: np.ndarray, owners: np.ndarray) -> Self:
        """Build a sample from the queries' figures [S, M, N], and each query's place in `videos` [N].

        A query whose figure is NaN does not count towards that metric.
        """
        means, sizes = figures.mean(2), np.bincount(owners, minlength=len(videos))
        influence = np.empty((*means.shape, len(videos)), np.float32)
        for place in np.ndindex(means.shape):
            values, counts = figures[place], sizes
            if np.isnan(means[place]) and (counted := ~np.isnan(values)).any():
                means[place] = values[counted].mean()
                values, counts = np.nan_to_num(values), np.bincount(owners[counted], minlength=len(videos))
            influence[place] = (np.bincount(owners, values, len(videos)) - means[place] * counts) / counts.sum()
        return cls(list(seeds), videos, means, influence)

    def on(self, videos: np.ndarray) -> Self:
        """Return the sample over more videos, of which the new ones have no influence."""
        if len(videos) == len(self.videos):
            return self
        influence = np.zeros((*self.means.shape, len(videos)), np.float32)
        influence[..., np.searchsorted(videos, self.videos)] = self.influence
        return type(self)(self.seeds, videos, self.means, influence)


class _Term(NamedTuple):
    """One independent source of variance between seeds."""

    variance: np.ndarray  # [M]
    explained: np.ndarray  # [M]: the part of it that comes from single videos
    freedom: int


def half_widths(first: Sample, second: Sample) -> np.ndarray:
    """Return the half-widths [M] of the intervals of `first` less `second`, or NaN if either has just one video.

    The samples are two rows on one split, or one row on two splits.
    """
    count = min(len(first.videos), len(second.videos))
    if count < 2:
        return np.full(first.means.shape[1], np.nan)
    if first.videos is not second.videos:
        videos = np.flatnonzero(np.bincount(np.concatenate([first.videos, second.videos])))  # faster than union1d
        first, second = first.on(videos), second.on(videos)
    influence = first.influence.mean(0) - second.influence.mean(0)
    squares = student(count - 1) ** 2 * (influence**2).sum(1, dtype=float) * count / (count - 1)
    shared = _shared_seeds(first.seeds, second.seeds)
    if terms := _seed_terms(first, second, shared):
        excess = np.sum([term.variance - term.explained for term in terms], axis=0)
        for metric in np.flatnonzero(excess > 0):
            variances = [float(term.variance[metric]) for term in terms]
            freedom = _freedom(variances, [term.freedom for term in terms], overlapping=bool(shared))
            squares[metric] += student(freedom) ** 2 * excess[metric]
    return np.sqrt(squares)


def _shared_seeds(first: Sequence[int], second: Sequence[int]) -> list[int]:
    """Return the seeds whose runs are paired.

    One pair, or two among more runs, says too little of how runs vary together. Such runs count as independent, which
    errs on the wide side if a seed moves both models the same way.
    """
    shared = sorted({*first} & {*second})
    return shared if len(shared) > 2 or len(shared) == len(first) == len(second) == 2 else []


def _seed_terms(first: Sample, second: Sample, shared: Sequence[int]) -> list[_Term]:
    """Split the variance of mean(a) - mean(b) between seeds into independent terms.

    Each shared seed adds a / len(a) - b / len(b) to the difference, so the spread of that quantity is measured
    directly. A seed of one side adds a / len(a), whose spread is measured on all of that side's runs.
    """
    terms = []
    if shared:
        a, b = ([sample.seeds.index(seed) for seed in shared] for sample in (first, second))
        means = first.means[a] / len(first.seeds) - second.means[b] / len(second.seeds)
        influence = first.influence[a] / len(first.seeds) - second.influence[b] / len(second.seeds)
        # Two pairs often agree by chance. Taking off what videos explain would then cover only 90% of the truths.
        terms.append(_term(means, influence * (len(shared) > 2), len(shared)))
    for sample in (first, second):
        runs = len(sample.seeds)
        if runs > max(1, len(shared)):
            terms.append(_term(sample.means, sample.influence, (runs - len(shared)) / runs**2))
    return terms


def _term(means: np.ndarray, influence: np.ndarray, weight: float) -> _Term:
    return _Term(weight * means.var(0, ddof=1), weight * influence.var(0, ddof=1).sum(1), len(means) - 1)


def _freedom(variances: Sequence[float], freedoms: Sequence[int], overlapping: bool) -> float:
    """Return Satterthwaite's degrees of freedom for a sum of variances.

    The errors of estimates that use the same runs may add up, where those of others add in squares.
    """
    errors = [v / sum(variances) / math.sqrt(freedom) for v, freedom in zip(variances, freedoms, strict=True)]
    return round((sum(errors) if overlapping else math.hypot(*errors)) ** -2, 1)


@cache
def student(freedom: float) -> float:
    """Return the two-sided critical value of t. With t = sqrt(v) tan(a), the density of a goes as cos(a)^(v - 1)."""
    edges = np.linspace(0, min(math.pi / 2, 10 / math.sqrt(freedom)), 2001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(LEVEL * mass[-1], mass, edges[1:]))

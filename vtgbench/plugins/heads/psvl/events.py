"""Temporal event proposals, from how alike a video's rows are."""

import itertools
import math

import numpy as np

from vtgbench.api import Span

MAX_ROWS = 512
ITERATIONS = 20


def atomic_edges(rows: np.ndarray, clusters: int) -> np.ndarray:
    """Cut a video into atomic events, and return their edges as fractions from 0 to 1.

    An event ends wherever k-means over the columns of the rows' self-similarity matrix changes label.
    """
    rows = rows[:: math.ceil(len(rows) / MAX_ROWS)]
    count = len(rows)
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
    # Dividing by the root keeps the weight of a row's position the same at any length.
    points = np.column_stack([unit @ unit.T / np.sqrt(count), np.arange(count) / count])
    labels = np.arange(count) * clusters // count
    for _ in range(ITERATIONS):
        centres = np.stack([points[labels == label].mean(0) for label in np.unique(labels)])
        labels, before = ((centres**2).sum(1) - 2 * points @ centres.T).argmin(1), labels
        if (labels == before).all():
            break
    return np.array([0, *(np.flatnonzero(np.diff(labels)) + 1), count]) / count


def composite_events(edges: np.ndarray, widths: Span) -> list[Span]:
    """List every run of atomic events whose width is within `widths`; failing that, the nearest one."""
    runs = list(itertools.combinations(edges.tolist(), 2))
    misses = np.array([max(widths[0] - (end - start), end - start - widths[1], 0) for start, end in runs])
    return [run for run, miss in zip(runs, misses, strict=True) if miss <= misses.min() + 1e-9]

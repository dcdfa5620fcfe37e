"""Predicted spans and true windows, side by side as arrays."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from vtgbench.api import Answer, Query, Video
from vtgbench.api.task import Rules
from vtgbench.api.windows import iou, is_hit

MAX_SPANS = 10  # no measure looks further down a ranking


@dataclass(frozen=True)
class Comparison:
    """N queries that have W true windows each, with their first K spans."""

    places: list[int]  # in the split
    spans: np.ndarray  # [N, K, 2]; empty where a query has fewer
    scores: np.ndarray  # [N, K]; -inf there
    truth: np.ndarray  # [N, W, 2]
    durations: np.ndarray  # [N]
    overlaps: np.ndarray  # [N, K, W]
    strict: bool

    def hits(self, overlaps: np.ndarray, threshold: float | np.ndarray) -> np.ndarray:
        """Return which IoUs count as hits at the threshold."""
        return is_hit(overlaps, threshold, self.strict)


def compare(
    queries: Sequence[Query], videos: Mapping[str, Video], answers: Sequence[Answer], rules: Rules
) -> Iterator[Comparison]:
    """Yield the queries in groups by their number of windows, so that one with many costs the others nothing."""
    groups = defaultdict(list)
    for place, query in enumerate(queries):
        groups[len(query.windows)].append(place)
    for places in groups.values():
        group, ranked = [queries[i] for i in places], [answers[i].windows[:MAX_SPANS] for i in places]
        counts = np.array([len(windows) for windows in ranked])
        padded = np.tile([0, 0, -np.inf], (len(places), max(1, counts.max()), 1))
        padded[np.arange(padded.shape[1]) < counts[:, None]] = np.reshape([w for each in ranked for w in each], (-1, 3))
        spans, truth = padded[..., :2], np.array([query.windows or [(0, 0)] for query in group], float)
        durations = np.array([videos[query.video].duration for query in group])
        if rules["clip"]:
            spans, truth = spans.clip(0, durations[:, None, None]), truth.clip(0, durations[:, None, None])
        overlaps = iou(spans[:, :, None], truth[:, None])
        yield Comparison(places, spans, padded[..., 2], truth, durations, overlaps, rules["strict"])

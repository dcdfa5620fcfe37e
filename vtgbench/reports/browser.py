"""What the web page needs to show single queries."""

from collections.abc import Sequence

import numpy as np

from vtgbench.reports.document import Browser
from vtgbench.reports.plots import PlottedRow
from vtgbench.reports.queries import Queries

MAX_QUERIES = 20_000  # of a split, which keeps a page to a few MB for each


def browser(queries: Queries, shown: Sequence[PlottedRow]) -> Browser | None:
    """Return the data of the page's query browser, with each row's first seed. Times are in 0.01 s, IoUs in 0.001."""
    splits = []
    for split, truth in queries.truth.items():
        if not len(truth.windows):
            continue
        models = []
        for entry in (entry for entry in shown if split in entry.outcomes):
            first, seeds = entry.outcomes[split][0], entry.row.runs[split]
            name = entry.name + (f", seed {min(seeds)}" if len(seeds) > 1 else "")
            found = {"spans": _whole(first.spans[:MAX_QUERIES], 100), "ious": _whole(first.ious[:MAX_QUERIES], 1000)}
            models.append({"name": name, "colour": entry.colour, **found})
        counts = truth.counts[:MAX_QUERIES]
        known = {"videos": truth.videos[:MAX_QUERIES], "sentences": truth.sentences[:MAX_QUERIES]}
        times = {
            "durations": _whole(truth.durations[:MAX_QUERIES], 100),
            "windows": _whole(truth.windows[: counts.sum()], 100),
        }
        if models:
            splits.append(
                {"name": split, "total": len(truth.counts), "counts": counts.tolist(), "models": models} | known | times
            )
    return Browser({"splits": splits}) if splits else None


def _whole(values: np.ndarray, scale: int) -> list[int]:
    return np.round(values.ravel().astype(float) * scale).astype(np.int64).tolist()

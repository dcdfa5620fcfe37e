"""The units of predicted times, and checks that a file's times and saliency fit their videos."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vtgbench.api import UserError

MANY = 10  # predictions from which a pattern is no chance
UNITS = "score.units=seconds|ms|percent|fraction"


def seconds_per_unit(units: str | None, duration: float) -> float:
    """Return the length of a time of 1 in a video."""
    if units in (None, "seconds"):
        return 1.0
    return {"ms": 0.001, "percent": duration / 100, "fraction": duration}[str(units)]


def check_times(path: Path, spans: Sequence[Sequence[float]], durations: Sequence[float], units: str | None) -> None:
    """Refuse first spans that, read in `units`, do not look like seconds of their videos."""
    if units == "seconds" or not spans:
        return
    starts, ends, scores = np.array(spans).T
    if len(spans) > 1 and (starts <= 1).all() and starts.any() and (ends < scores).all() and (scores > 1).all():
        raise UserError(
            f"{path}: the spans look like [score, start, end], such as {list(spans[0])}. Write [start, end, score]. "
            "If they are that already, add score.units=seconds."
        )
    lengths, latest = np.array(durations), ends.max()
    outside = starts / 2 + ends / 2 > lengths
    if outside.mean() > 0.5:
        first = outside.argmax()
        finding = (
            f"{outside.sum():,} of {len(ends):,} spans lie mostly outside their videos, "
            f"such as {starts[first]:g} to {ends[first]:g} s in a video of {lengths[first]:g} s"
        )
    elif latest > 0 and np.mean(ends <= 1) >= 0.9 and np.median(lengths) > 2 and (len(ends) > 1 or latest < 1):
        finding = f"{np.sum(ends <= 1):,} of {len(ends):,} spans end within the first second, as fractions would"
    elif not units and 90 <= latest <= 100 and len(ends) >= MANY and _ignore_durations(ends, lengths):
        finding = "the spans end by 100 however long their videos are, as percentages would"
    else:
        return
    raise UserError(f"{path}: read as {units or 'seconds'}, {finding}. Say what the times are, with {UNITS}.")


def _ignore_durations(ends: np.ndarray, lengths: np.ndarray) -> bool:
    """Tell whether ends of at most 100 overshoot short videos, or leave long ones unused."""
    return bool(np.mean(ends > 1.25 * lengths + 1) > 0.25 or np.sum(lengths > 125) >= max(MANY, len(ends) / 4))


def check_saliency(scores: int, clips: int, duration: float, clip_seconds: float) -> None:
    """Raise `ValueError` unless there is a score for each rated clip. Features often gain or lose the last clip."""
    slack = int(clips >= MANY)
    if scores and not clips - slack <= scores <= max(clips + slack, math.ceil(duration / clip_seconds)):
        raise ValueError(
            f"it has {scores} saliency scores for {clips} clips. Give one score for every {clip_seconds:g} s "
            f"of the video, which lasts {duration:g} s"
        )

"""Reads every video's features once before training, so that all the bad ones are named together."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from vtgbench.api import Video
from vtgbench.errors import Problems
from vtgbench.harness.data.features import Source
from vtgbench.io.progress import progress

SLACK_ROWS = 3
SLACK_SHARE = 0.25
STEADY_SHARE = 0.9
WAY_OUT = "Extract them again, or accept them with features.check_length=false."


def audit(source: Source, videos: Sequence[Video], check_length: bool) -> None:
    problems = Problems()
    shapes: dict[Video, tuple[int, ...]] = {}
    for video in progress(videos, f"Reading {source.label}", "video"):
        with problems.caught():
            clips = source.clips(video)
            shapes[video], end = clips.values.shape, clips.spans[-1, 1]
            slack = max(SLACK_ROWS * end / len(clips.values), SLACK_SHARE * video.duration)
            if check_length and abs(end - video.duration) > slack:
                problems.append(
                    f"The features of video {video.id} cover {end:.1f} s, but it lasts "
                    f"{video.duration:.1f} s. {WAY_OUT}"
                )
    if shapes:
        usual = Counter(dim for _, dim in shapes.values()).most_common(1)[0][0]
        problems += (
            f"The features of video {video.id} have {dim} dimensions, and most videos' have {usual}. "
            "Extract them again."
            for video, (_, dim) in shapes.items()
            if dim != usual
        )
        if check_length:
            problems += _off_rate({video: rows for video, (rows, dim) in shapes.items() if dim == usual})
    problems.check()


def _off_rate(counts: dict[Video, int]) -> list[str]:
    """Videos whose rows disagree with the rate of nearly all others. Fixed-length features have no rate."""
    rows, seconds = np.array(list(counts.values())), np.array([video.duration for video in counts])
    rate = np.median(rows / seconds)
    error = abs(rows - rate * seconds)
    if (error <= np.maximum(SLACK_ROWS, 0.05 * rows)).mean() < STEADY_SHARE:
        return []
    # Extractors pad short videos and cap long ones, so a count that many videos share at either end is fine.
    limits = [limit for limit in (rows.min(), rows.max()) if (rows == limit).sum() > SLACK_ROWS]
    limited = np.isin(rows, limits) & ((rows == rows.max()) == (rows < rate * seconds))
    off = (error > np.maximum(SLACK_ROWS, SLACK_SHARE * rate * seconds)) & ~limited & (np.ptp(rows) > 0)
    return [
        f"The features of video {video.id} have {count} rows for {video.duration:.1f} s, where the other "
        f"videos' rate gives {rate * video.duration:.0f}. {WAY_OUT}"
        for (video, count), wrong in zip(counts.items(), off, strict=True)
        if wrong
    ]

"""Reads every video's features once before training, so that all the bad ones are named together."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vtgbench.api import Video
from vtgbench.errors import Problems, some
from vtgbench.harness.data.features import Reader
from vtgbench.io.padding import Padding, unpadded_length
from vtgbench.io.progress import progress

SLACK_ROWS = 3
SLACK_SHARE = 0.25  # of a video's length, before its features count as wrong
RATE_SLACK_SHARE = 0.05  # of a video's rows, before it counts as having another rate
STEADY_SHARE = 0.9  # of the videos, which must share a rate for the others to be held to it
PADDINGS: dict[Padding, str] = {"zeros": "rows of zeros", "repeats": "repeats of their last row"}
RATE = "backbone.rate=ROWS_PER_SECOND"
UNDER_BASE = "For a base backbone, write backbone.base. in place of backbone."


@dataclass(frozen=True)
class _Length:
    """How long one video's features are."""

    video: Video
    rows: int
    end: float  # of the last row, in seconds
    unpadded: dict[Padding, int]  # the rows that each kind of padding would leave


def audit(source: Reader, videos: Sequence[Video], check_length: bool) -> None:
    """Raise a `UserError` that names all unreadable features, and those whose width or length does not fit.

    `check_length=False` accepts single videos of a wrong length. It does not settle whether features were capped
    or padded, since either guess would put rows at wrong times.
    """
    problems = Problems()
    widths: dict[Video, int] = {}
    lengths, led_by_zeros = [], []
    for video in progress(videos, f"Reading {source.label}", "video"):
        with problems.caught():
            clips = source.clips(video)
            rows, widths[video] = clips.values.shape
            unpadded = {padding: unpadded_length(clips.values, padding) for padding in PADDINGS}
            if not clips.values[:2].any() and clips.values[-1].any():
                led_by_zeros.append(video.id)
            lengths.append(_Length(video, rows, clips.spans[-1, 1], unpadded))
    if widths:
        usual = Counter(widths.values()).most_common(1)[0][0]
        problems += (
            f"The features of video {video.id} have {width} dimensions, and most videos' have {usual}. "
            "Extract them again."
            for video, width in widths.items()
            if width != usual
        )
        if lengths := [each for each in lengths if widths[each.video] == usual and each.video.duration]:
            layout = source.backbone.layout(lengths[0].video)
            problems += _length_problems(lengths, layout, check_length)
            one_length = len({each.rows for each in lengths}) == 1
            if led_by_zeros and one_length and layout.get("padding", "none") is None and not layout["exported"]:
                problems.append(
                    f"All features have {lengths[0].rows} rows, and those of {some(led_by_zeros, 3)} begin with zeros. "
                    f"If that is padding, remove it. If not, add backbone.padding=none. {UNDER_BASE}"
                )
    problems.check()


def _length_problems(lengths: list[_Length], layout: Mapping[str, Any], check_length: bool) -> list[str]:
    """`layout` has the keys read here for feature files. Other backbones and exports know their rows' times."""
    times_known = "capped" not in layout or layout["exported"]
    if not times_known:
        if not layout["padding"] and (question := _ask_about_padding(lengths)):
            return [question]
        if not layout["capped"] and (question := _ask_about_cap(lengths)):
            return [question]
    if not check_length:
        return []
    if layout.get("capped"):
        cap = max(each.rows for each in lengths)
        lengths = [each for each in lengths if each.rows < cap or each.end > each.video.duration]
    return _off_duration(lengths) or _off_rate(lengths)


def _rows_and_seconds(lengths: list[_Length]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([each.rows for each in lengths]), np.array([each.video.duration for each in lengths])


def _is_steady(rows: np.ndarray, seconds: np.ndarray) -> bool:
    """Whether nearly all videos have the same number of rows per second."""
    error = abs(rows - np.median(rows / seconds) * seconds)
    return (error <= np.maximum(SLACK_ROWS, RATE_SLACK_SHARE * rows)).mean() >= STEADY_SHARE


def _ask_about_padding(lengths: list[_Length]) -> str | None:
    """Ask about final rows that look like padding, unless the videos' rates agree better with them than without."""
    rows, seconds = _rows_and_seconds(lengths)

    def disagreement(counts: np.ndarray) -> float:
        rates = np.log(counts / seconds)
        return abs(rates - np.median(rates)).mean()

    for padding, looks in PADDINGS.items():
        unpadded = np.array([each.unpadded[padding] for each in lengths])
        extra = rows - unpadded
        if extra.max() > 1 and disagreement(unpadded) <= disagreement(rows) + 1e-9:
            worst = lengths[extra.argmax()]
            return (
                f"The features of {np.count_nonzero(extra):,} videos end in {looks}: {extra.max()} of {worst.rows} in "
                f"video {worst.video.id}. If these are padding, drop them with backbone.padding={padding}. If they "
                f"belong to the video, add backbone.padding=none. {UNDER_BASE}"
            )
    return None


def _ask_about_cap(lengths: list[_Length]) -> str | None:
    """Ask about videos that have the largest number of rows, and yet fewer than the shorter videos' rate gives."""
    rows, seconds = _rows_and_seconds(lengths)
    below = rows < rows.max()
    if not below.any():  # one fixed length, which is pooled
        return None
    least_rate = np.median((rows[below] - 1) / seconds[below])  # the last row may be rounded up
    short = ~below & (least_rate * seconds > (1 + RATE_SLACK_SHARE) * rows)
    # Where rates vary, as with a row every so many frames, one slow video is no sign of a cap.
    if short.sum() < (1 if _is_steady(rows[below], seconds[below]) else 2):
        return None
    worst = lengths[(seconds * short).argmax()].video
    return (
        f"The features of {short.sum():,} videos stop at {rows.max()} rows: video {worst.id} lasts "
        f"{worst.duration:.1f} s, and shorter videos have about {np.median((rows / seconds)[below]):.2g} rows per "
        f"second. Were they cut or pooled? If the rest of the video was cut off, add backbone.capped=cut {RATE}. "
        f"If the whole video was pooled into these rows, add backbone.capped=pooled. {UNDER_BASE}"
    )


def _off_duration(lengths: list[_Length]) -> list[str]:
    """Name the videos whose rows, at their known times, end far from the video's end."""
    wrong = [
        each
        for each in lengths
        if abs(each.end - each.video.duration)
        > max(SLACK_ROWS * each.end / each.rows, SLACK_SHARE * each.video.duration)
    ]
    if len(wrong) > (1 - STEADY_SHARE) * len(lengths) + 1:
        way_out = "So many are off that the rate or the durations must be wrong. Correct them."
    else:
        way_out = "Extract them again. If the rows' times are right, features.check_length=false accepts them."
    return [
        f"The features of video {each.video.id} cover {each.end:.1f} s, but it lasts {each.video.duration:.1f} s. "
        f"{way_out}"
        for each in wrong
    ]


def _off_rate(lengths: list[_Length]) -> list[str]:
    """Name the videos whose rows disagree with the rate of nearly all others. Fixed-length features have no rate."""
    rows, seconds = _rows_and_seconds(lengths)
    if len(set(rows)) < 2 or not _is_steady(rows, seconds):
        return []
    expected = np.median(rows / seconds) * seconds
    off = abs(rows - expected) > np.maximum(SLACK_ROWS, SLACK_SHARE * expected)
    # Extractors stretch short videos to a least number of rows, and pool long ones to a greatest.
    for limit, beyond in ((rows.min(), rows > expected), (rows.max(), rows < expected)):
        if (rows == limit).sum() > SLACK_ROWS:
            off &= ~((rows == limit) & beyond)
    return [
        f"The features of video {each.video.id} have {each.rows} rows for {each.video.duration:.1f} s, where the other "
        f"videos' rate gives {count:.0f}. Extract them again, or keep each row at its time with {RATE} "
        "features.check_length=false. Leave out the rate only if these rows span the whole video."
        for each, count, wrong in zip(lengths, expected, off, strict=True)
        if wrong
    ]

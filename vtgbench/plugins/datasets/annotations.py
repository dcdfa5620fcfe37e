"""Readers of the annotation layouts that published datasets use."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from vtgbench.api import UserError
from vtgbench.api.files import read_json, read_text


class Row(NamedTuple):
    video: str
    duration: float
    start: float
    end: float
    text: str


def _seconds(value: Any) -> float:
    if isinstance(value, bool) or not math.isfinite(number := float(value)):
        raise ValueError(f"{value!r} is not a time")
    return number


def _records(path: Path) -> dict[str, Any]:
    records = read_json(path)
    if not isinstance(records, dict):
        raise UserError(f"{path} should be one JSON object that maps video ids to their records.")
    return records


def _duration(path: Path, video: str, record: Any) -> float:
    try:
        if (duration := _seconds(record.get("duration", record.get("video_duration")))) > 0:
            return duration
    except (AttributeError, TypeError, ValueError):
        pass
    raise UserError(f"{path}, video {video}: 'duration' should be a positive number of seconds.")


def read_durations(path: Path) -> dict[str, float]:
    """`{video: {"duration": seconds}}`."""
    return {video: _duration(path, video, record) for video, record in _records(path).items()}


def read_captions(path: Path) -> Iterator[Row]:
    """ActivityNet's layout: `{video: {"duration", "timestamps", "sentences"}}`."""
    for video, record in _records(path).items():
        duration = _duration(path, video, record)
        try:
            for (start, end), text in zip(record["timestamps"], record["sentences"], strict=True):
                yield Row(video, duration, _seconds(start), _seconds(end), text.strip())
        except (AttributeError, KeyError, TypeError, ValueError):
            raise UserError(
                f"{path}, video {video}: 'timestamps' should hold a [start, end] for each of its 'sentences'."
            ) from None


def read_lines(path: Path, durations: dict[str, float]) -> Iterator[Row]:
    """Charades-STA's layout: `VIDEO START END##sentence`."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            moment, text = line.split("##", 1)
            video, start, end = moment.split()
            yield Row(video, durations[video], _seconds(start), _seconds(end), text.strip())
        except ValueError:
            raise UserError(f"{path}, line {number}: expected 'VIDEO START END##sentence'.") from None
        except KeyError:
            raise UserError(f"{path}, line {number}: the duration of video {video} is not known.") from None

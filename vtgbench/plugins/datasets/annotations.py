"""Readers of the layouts in which annotations are published or typed."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from vtgbench.api import Span, UserError
from vtgbench.api.files import read_text
from vtgbench.io.documents import Record, is_json, list_of, read_records, reading, text_of
from vtgbench.io.tables import COLUMNS, read_table
from vtgbench.io.times import seconds

CLIP_SECONDS = 2  # of Moment-DETR's saliency ratings
MAX_SECONDS = 10**6
MAX_WINDOWS = 1000


class Row(NamedTuple):
    place: str
    video: str
    duration: float | None
    text: str
    windows: tuple[Span, ...]
    id: int | str | None = None
    saliency: tuple[tuple[float, ...], ...] | None = None


def read_annotations(path: Path) -> list[Row]:
    """Whichever layout the file has."""
    text = read_text(path)
    moment, separator, _ = text.lstrip().partition("\n")[0].partition("##")
    if is_json(path, text):
        records = read_records(path, text)
        by_video = len(records) == 1 and all(isinstance(value, dict) for value in records[0][1].values())
        rows = list(_by_video(path, records[0][1]) if by_video else _by_query(path, records))
    elif separator and len(moment.split()) == 3:
        rows = list(_lines(path, text))
    else:
        rows = _table(path, read_table(path, text, COLUMNS, ("video", "query", "start", "end")))
    if not rows:
        raise UserError(f"{path} holds no queries.")
    return rows


def read_durations(path: Path) -> dict[str, float]:
    """`{video: {"duration": seconds}}`, `{video: seconds}`, or a table with the columns video and duration."""
    text, durations = read_text(path), {}
    if is_json(path, text):
        records = [
            (f"video {video}", {"video": video} | (record if isinstance(record, dict) else {"duration": record}))
            for _, document in read_records(path, text)
            for video, record in document.items()
        ]
    else:
        records = read_table(path, text, {name: COLUMNS[name] for name in ("video", "duration")}, ("video", "duration"))
    for place, record in records:
        with reading(path, place):
            durations[record["video"]] = _duration(record["duration"])
    return durations


def _duration(value: Any) -> float:
    if not 0 < (duration := seconds(value)) <= MAX_SECONDS:
        raise ValueError(f"the duration should be above 0 and at most {MAX_SECONDS:,} seconds, not {value}")
    return duration


def _optional_duration(record: dict[str, Any]) -> float | None:
    value = record.get("duration", record.get("video_duration"))
    return None if value is None else _duration(value)


def _windows(value: Any, per_second: float = 1) -> tuple[Span, ...]:
    """One [start, end], or a list of them."""
    pairs = value if isinstance(value, list) and all(isinstance(pair, list) for pair in value) else [value]
    if len(pairs) > MAX_WINDOWS or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise ValueError(f"expected [start, end], or a list of at most {MAX_WINDOWS:,} of them, not {value!r:.40}")
    return tuple((seconds(start) / per_second, seconds(end) / per_second) for start, end in pairs)


def _by_video(path: Path, document: dict[str, Any]) -> Iterator[Row]:
    """ActivityNet's `timestamps` and `sentences`, TimeLens' `spans` and `queries`, and TACoS' frame numbers."""
    for video, record in document.items():
        with reading(path, place := f"video {video}"):
            names = ("spans", "queries") if "queries" in record else ("timestamps", "sentences")
            moments, sentences = (list_of(record[name], name) for name in names)
            if len(moments) != len(sentences):
                raise ValueError(f"it has {len(moments)} '{names[0]}' for {len(sentences)} '{names[1]}'")
            duration, fps = _optional_duration(record), 1.0
            if duration is None and "num_frames" in record:
                fps = _duration(record["fps"])
                duration = _duration(seconds(record["num_frames"]) / fps)
            name = text_of(video, "video")
            yield from [
                Row(place, name, duration, text_of(sentence, "sentence"), _windows(moment, fps))
                for moment, sentence in zip(moments, sentences, strict=True)
            ]


def _by_query(path: Path, records: Iterable[Record]) -> Iterator[Row]:
    """Moment-DETR's JSONL."""
    for place, record in records:
        with reading(path, place):
            video, text = text_of(record["vid"], "vid"), text_of(record["query"], "query")
            duration, qid = _optional_duration(record), record.get("qid")
            windows = _windows(record.get("relevant_windows") or [])
            saliency = _saliency(record) if record.get("saliency_scores") else None
            yield Row(
                place,
                video,
                duration,
                text,
                windows,
                qid if type(qid) is int or qid is None else text_of(qid, "qid"),
                saliency,
            )


def _saliency(record: dict[str, Any]) -> tuple[tuple[float, ...], ...]:
    """Every clip's ratings, which are 0 outside the relevant ones."""
    clips, ratings = (list_of(record[name], name) for name in ("relevant_clip_ids", "saliency_scores"))
    raters = len(list_of(ratings[0], "saliency_scores[0]"))
    rated = [(0.0,) * raters] * int(_duration(record["duration"]) / CLIP_SECONDS)
    if len(clips) != len(ratings) or not all(type(clip) is int and 0 <= clip < len(rated) for clip in clips):
        raise ValueError(f"'relevant_clip_ids' should name one of the {len(rated)} clips for each saliency score")
    for clip, scores in zip(clips, ratings, strict=True):
        if not isinstance(scores, list) or not raters or len(scores) != raters:
            raise ValueError("every clip of 'saliency_scores' should have the same number of ratings")
        rated[clip] = tuple(map(seconds, scores))
    return tuple(rated)


def _lines(path: Path, text: str) -> Iterator[Row]:
    """Charades-STA's `VIDEO START END##sentence`."""
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            with reading(path, place := f"line {number}"):
                moment, _, sentence = line.partition("##")
                if len(fields := moment.split()) != 3 or not sentence.strip():
                    raise ValueError("expected 'VIDEO START END##sentence'")
                yield Row(place, fields[0], None, sentence.strip(), _windows(fields[1:]))


def _table(path: Path, records: list[Record]) -> list[Row]:
    """Rows that share a qid are windows of one query. A table with no times at all has no labels."""
    labelled = any("start" in record or "end" in record for _, record in records)
    rows: dict[str, Row] = {}
    for place, record in records:
        with reading(path, place):
            windows = _windows([record["start"], record["end"]]) if labelled else ()
            row = Row(place, record["video"], _optional_duration(record), record["query"], windows, record.get("qid"))
            if earlier := rows.get(key := f"qid {row.id}" if row.id else place):
                if (earlier.video, earlier.text) != (row.video, row.text) or len(earlier.windows) == MAX_WINDOWS:
                    raise ValueError(f"{key} is taken by {earlier.place}, another query or one with too many windows")
                row = earlier._replace(windows=earlier.windows + windows)
            rows[key] = row
    return list(rows.values())

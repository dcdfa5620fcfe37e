"""Reads annotations in the layouts in which they are published or typed."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from vtgbench.api import Span, UserError
from vtgbench.api.files import read_text
from vtgbench.io.documents import Record, is_json, list_of, read_records, reading, text_of
from vtgbench.io.fields import COLUMNS, FieldFinder, accepted
from vtgbench.io.ids import VIDEO_SUFFIXES
from vtgbench.io.layouts import KEY, parallel_lists, read_queries
from vtgbench.io.tables import read_table
from vtgbench.io.times import seconds

CLIP_SECONDS = 2  # of Moment-DETR's saliency ratings
MAX_SECONDS = 10**6
MAX_WINDOWS = 1000
CLIP_SLACK = 0.5  # seconds by which a clip's bounds may differ from its stated duration

FIELDS = {
    **COLUMNS,
    "start": ("gt_start start_gt true_start", *COLUMNS["start"]),
    "end": ("gt_end end_gt true_end", *COLUMNS["end"]),
    "windows": (
        "relevant_windows",
        "gt gt_timestamp gt_timestamps gt_span gt_windows ground_truth",
        "timestamp timestamps span spans window windows segment segments moment",
        "target solution answer",
    ),
}
_find_fields = FieldFinder({**FIELDS, "clip_start": ("video_start",), "clip_end": ("video_end",)})
_SPAN_TEXT = re.compile(r"[\[(]?\s*([\d.:]+ ?s?)\s*(?:-|,|to)\s*([\d.:]+ ?(?:s|seconds)?)\s*[\])]?")


class Annotation(NamedTuple):
    """One query as its file states it."""

    place: str
    video: str
    duration: float | None
    text: str
    windows: tuple[Span, ...]
    id: int | str | None = None
    saliency: tuple[tuple[float, ...], ...] | None = None


def read_annotations(path: Path) -> list[Annotation]:
    """Read a file of annotations, whichever layout it has."""
    text = read_text(path)
    moment, separator, _ = text.lstrip().partition("\n")[0].partition("##")
    if is_json(path, text):
        annotations = []
        for place, record in read_queries(path, text):
            with reading(path, place):
                annotations += _from_json(place, record)
    elif separator and len(moment.split()) == 3:
        annotations = list(_from_lines(path, text))
    else:
        required = ("video", "query", "start", "end"), ("video", "query", "windows")
        annotations = _from_table(path, read_table(path, text, FIELDS | {"windows": FIELDS["windows"][:3]}, *required))
    if not annotations:
        raise UserError(f"{path} holds no queries.")
    return annotations


def read_durations(path: Path) -> dict[str, float]:
    """Read `{video: {"duration": seconds}}`, `{video: seconds}`, or records or rows with a video and a duration."""
    text, durations = read_text(path), {}
    if is_json(path, text):
        records = []
        for place, document in read_records(path, text):
            if {"video", "duration"} <= (fields := _find_fields(document)).keys():
                records.append((place, fields))
                continue
            for video, value in document.items():
                fields = _find_fields(value) if isinstance(value, dict) else {"duration": value}
                records.append((f"video {video}", fields | {"video": video}))
    else:
        records = read_table(path, text, {name: COLUMNS[name] for name in ("video", "duration")}, ("video", "duration"))
    for place, record in records:
        with reading(path, place):
            durations[text_of(record["video"], "video")] = _duration(record["duration"])
    return durations


def _duration(value: Any) -> float:
    if not 0 < (duration := seconds(value)) <= MAX_SECONDS:
        raise ValueError(f"the duration should be above 0 and at most {MAX_SECONDS:,} seconds, not {value}")
    return duration


def _windows(value: Any, per_second: float = 1) -> tuple[Span, ...]:
    """Read one [start, end], a list of them, or text such as "12.5-18"."""
    if type(value) is list and len(value) == 2 and type(value[0]) is not list:
        return ((seconds(value[0]) / per_second, seconds(value[1]) / per_second),)
    if isinstance(value, str):
        pairs = [list(pair) for pair in _SPAN_TEXT.findall(value) if not _SPAN_TEXT.sub("", value).strip("[], ;")]
        pairs = pairs or [[]]
    else:
        pairs = value if isinstance(value, list) and all(isinstance(pair, list) for pair in value) else [value]
    if len(pairs) > MAX_WINDOWS or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise ValueError(f"expected [start, end], or a list of at most {MAX_WINDOWS:,} of them, not {value!r:.40}")
    return tuple([(seconds(start) / per_second, seconds(end) / per_second) for start, end in pairs])


def _from_json(place: str, record: dict[str, Any]) -> list[Annotation]:
    """Read the record of one query, or of one video with all its queries."""
    fields, pairs = _find_fields(record), parallel_lists(record)
    if KEY in record:
        fields.setdefault("qid" if "video" in fields else "video", record[KEY])
    for name in ("video", "query") if pairs is None else ("video",):
        if name not in fields:
            has = ", ".join(key for key in record if key != KEY)
            raise ValueError(f"'{name}' is missing. It has: {has:.300}. {accepted(FIELDS, [name])[:-1]}")
    video, qid = text_of(fields["video"], "video"), fields.get("qid")
    duration, fps = _duration(fields["duration"]) if "duration" in fields else None, 1.0
    if pairs is not None:
        if duration is None and "num_frames" in record:  # TACoS counts frames
            fps = _duration(record["fps"])
            duration = _duration(seconds(record["num_frames"]) / fps)
        return [Annotation(place, video, duration, text_of(text, "sentence"), _windows(at, fps)) for text, at in pairs]

    windows = _windows(fields["windows"]) if "windows" in fields and _is_label(fields) else ()
    bounds = _windows([fields["start"], fields["end"]]) if "start" in fields or "end" in fields else ()
    if "clip_start" in fields and "clip_end" in fields:
        video = _clip_name(video, _windows([fields["clip_start"], fields["clip_end"]])[0])
    elif windows and bounds and windows != bounds and "relevant_windows" not in record:
        if duration is None or abs(bounds[0][1] - bounds[0][0] - duration) > CLIP_SLACK:
            raise ValueError(f"both {list(bounds[0])} and {list(windows[0])} could be the label. Remove one field")
        video = _clip_name(video, bounds[0])
    saliency = _saliency(record, duration) if record.get("saliency_scores") else None
    qid = qid if qid is None or type(qid) is int else text_of(qid, "qid")
    return [Annotation(place, video, duration, text_of(fields["query"], "query"), windows or bounds, qid, saliency)]


def _is_label(fields: dict[str, Any]) -> bool:
    """Tell whether to read the `windows` field. Beside a start and an end, it may be a question's answer."""
    value = fields["windows"]
    return "start" not in fields or isinstance(value, list) or bool(_SPAN_TEXT.fullmatch(str(value)))


def _clip_name(video: str, bounds: Span) -> str:
    """Name a clip of a longer video as QVHighlights does, since its labels count from the clip's start."""
    ending = Path(video).suffix if video.lower().endswith(VIDEO_SUFFIXES) else ""
    return f"{video.removesuffix(ending)}_{bounds[0]:.2f}_{bounds[1]:.2f}{ending}"


def _saliency(record: dict[str, Any], duration: float | None) -> tuple[tuple[float, ...], ...]:
    """Return every clip's ratings, which are 0 outside the relevant clips."""
    if duration is None:
        raise KeyError("duration")
    clips, ratings = (list_of(record[name], name) for name in ("relevant_clip_ids", "saliency_scores"))
    raters = len(list_of(ratings[0], "saliency_scores[0]"))
    rated = [(0.0,) * raters] * int(duration / CLIP_SECONDS)
    if len(clips) != len(ratings) or not all(type(clip) is int and 0 <= clip < len(rated) for clip in clips):
        raise ValueError(f"'relevant_clip_ids' should name one of the {len(rated)} clips for each saliency score")
    for clip, scores in zip(clips, ratings, strict=True):
        if not isinstance(scores, list) or not raters or len(scores) != raters:
            raise ValueError("every clip of 'saliency_scores' should have the same number of ratings")
        rated[clip] = tuple(map(seconds, scores))
    return tuple(rated)


def _from_lines(path: Path, text: str) -> Iterator[Annotation]:
    """Read Charades-STA's `VIDEO START END##sentence`."""
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            with reading(path, place := f"line {number}"):
                moment, _, sentence = line.partition("##")
                if len(fields := moment.split()) != 3 or not sentence.strip():
                    raise ValueError("expected 'VIDEO START END##sentence'")
                yield Annotation(place, fields[0], None, sentence.strip(), _windows(fields[1:]))


def _from_table(path: Path, rows: list[Record]) -> list[Annotation]:
    """Read a table. Rows that share a qid are windows of one query, and a table with no times has no labels."""
    has_bounds = any("start" in row or "end" in row for _, row in rows)
    has_windows = not has_bounds and any("windows" in row for _, row in rows)
    annotations: dict[str, Annotation] = {}
    for place, row in rows:
        with reading(path, place):
            windows = _windows([row["start"], row["end"]] if has_bounds else row["windows"] if has_windows else [])
            duration = _duration(row["duration"]) if "duration" in row else None
            new = Annotation(place, row["video"], duration, row["query"], windows, row.get("qid"))
            if earlier := annotations.get(key := f"qid {new.id}" if new.id else place):
                if (earlier.video, earlier.text) != (new.video, new.text) or len(earlier.windows) >= MAX_WINDOWS:
                    raise ValueError(f"{key} is taken by {earlier.place}, another query or one with too many windows")
                new = earlier._replace(windows=earlier.windows + windows)
            annotations[key] = new
    return list(annotations.values())

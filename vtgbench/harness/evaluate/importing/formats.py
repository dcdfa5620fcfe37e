"""Reads other tools' prediction files into one kind of row."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from vtgbench.api import Answer, Span
from vtgbench.api.files import read_text
from vtgbench.harness.evaluate.importing.prose import find_spans
from vtgbench.io.documents import is_json, list_of, read_records, reading, text_of
from vtgbench.io.tables import COLUMNS, read_table
from vtgbench.io.times import seconds

KEY_SEPARATOR = ">>>"
VIDEO_FIELDS = ("vid", "video", "video_id", "video_path")
QUERY_FIELDS = ("query", "sentence", "caption")
ANSWER_FIELDS = ("answer", "answers", "response", "filtered_resps")
PREDICTION_COLUMNS = {
    **{name: COLUMNS[name] for name in ("video", "query", "qid")},
    "start": ("predstart predictedstart startpred", *COLUMNS["start"]),
    "end": ("predend predictedend endpred", *COLUMNS["end"]),
    "score": ("score confidence",),
    "rank": ("rank",),
    "answer": ("answer response",),
}


class Row(NamedTuple):
    place: str
    answer: Answer
    qid: str | None = None
    video: str | None = None
    query: str | None = None
    truth: Span | None = None  # the label that the file repeats, which tells identical sentences apart
    unparsable: bool = False


def read_rows(path: Path) -> list[Row]:
    text = read_text(path)
    if not is_json(path, text):
        return _table(path, text)
    rows: list[Row] = []
    for place, record in read_records(path, text):
        if isinstance(record.get("results"), dict):
            rows += _by_video(path, record["results"])
        elif keyed := _keyed(record):
            rows += _by_key(path, place, keyed)
        else:
            with reading(path, place):
                rows.append(_by_query(place, record))
    return rows


def _first(record: dict[str, Any], names: Iterable[str]) -> str | None:
    return next((text_of(record[name], name) for name in names if record.get(name) is not None), None)


def _windows(value: Any, name: str) -> list[list[float]]:
    """[start, end] or [start, end, score], or a list of such. Without scores, the order is the ranking."""
    value = list_of(value, name)
    windows = []
    for window in value if not value or isinstance(value[0], list) else [value]:
        if not isinstance(window, list) or len(window) not in (2, 3):
            raise ValueError(f"'{name}' should hold [start, end] or [start, end, score], not {window!r:.40}")
        windows.append([*map(seconds, window), 0.0][:3])
    return windows


def _spoken(place: str, text: Any) -> Row:
    while isinstance(text, list) and len(text) == 1:  # lmms-eval wraps each response in a list
        text = text[0]
    spans = [] if text is None else find_spans(str(text))
    return Row(place, Answer([[start, end, 0.0] for start, end in spans]), unparsable=not spans)


def _by_query(place: str, record: dict[str, Any]) -> Row:
    """JSONL as runs write it, or the same with a free-text answer."""
    about = record["doc"] | record if isinstance(record.get("doc"), dict) else record
    if "pred_relevant_windows" in record:
        row = Row(place, Answer(_windows(record["pred_relevant_windows"], "pred_relevant_windows"), _saliency(record)))
    elif name := next((name for name in ANSWER_FIELDS if name in record), None):
        row = _spoken(place, record[name])
    else:
        raise ValueError("expected 'pred_relevant_windows' or 'answer'")
    return _named(row, _first(about, ["qid"]), _first(about, VIDEO_FIELDS), _first(about, QUERY_FIELDS))


def _named(row: Row, qid: str | None, video: str | None, query: str | None) -> Row:
    if qid is None and (video is None or query is None):
        raise ValueError("a prediction needs a 'qid', or a video and a query")
    return row._replace(qid=qid, video=video, query=query)


def _saliency(record: dict[str, Any]) -> list[float] | None:
    if (scores := record.get("pred_saliency_scores")) is None:
        return None
    try:
        return list(map(seconds, list_of(scores, "pred_saliency_scores")))
    except ValueError:
        raise ValueError("'pred_saliency_scores' should be a list of finite numbers") from None


def _by_video(path: Path, results: dict[str, Any]) -> Iterator[Row]:
    """`{"results": {video: [{"sentence", "timestamp"}]}}`, as ShufflingVideosForTSG writes."""
    for video, entries in results.items():
        with reading(path, place := f"video {video}"):
            for entry in list_of(entries, video):
                if not isinstance(entry, dict):
                    raise ValueError("expected objects with a 'sentence' and a 'timestamp'")
                answer = Answer(_windows(entry["timestamp"], "timestamp"))
                yield Row(place, answer, None, video, text_of(entry["sentence"], "sentence"))


def _keyed(record: dict[str, Any]) -> dict[str, Any] | None:
    """`{"video>>>query>>>span": answer}`: the record itself, or, in lmms-eval's sample log, one of its values."""
    for candidate in (record, *record.values()):
        if isinstance(candidate, dict) and KEY_SEPARATOR in next(iter(candidate), ""):
            return candidate
    return None


def _by_key(path: Path, line: str, answers: dict[str, Any]) -> Iterator[Row]:
    """The model's own words are read where they were kept, since the tools' parsers disagree."""
    for key, value in answers.items():
        with reading(path, place := line if len(answers) == 1 else f"key {key!r:.80}"):
            video, _, rest = key.partition(KEY_SEPARATOR)
            query, _, label = rest.rpartition(KEY_SEPARATOR)
            if not isinstance(value, dict):
                row = _spoken(place, value)
            elif "answers" in value:
                row = _spoken(place, value["answers"])
            else:
                row = Row(place, Answer(_windows(value["timestamps"], "timestamps")))
            times = [float(number) for number in re.findall(r"\b\d+(?:\.\d+)?", label)]
            if len(times) < 2:
                raise ValueError(f"expected a key of the form video{KEY_SEPARATOR}query{KEY_SEPARATOR}[start, end]")
            yield row._replace(video=video.strip(), query=query.strip(), truth=(times[0], times[1]))


def _table(path: Path, text: str) -> list[Row]:
    """One row a query; with a rank column, a row of rank 2 or more adds a span to the query before it."""
    required = [
        names + content for names in (("video", "query"), ("qid",)) for content in (("start", "end"), ("answer",))
    ]
    records = read_table(path, text, PREDICTION_COLUMNS, *required)
    first_rank = min((record["rank"] for _, record in records if "rank" in record), default="1")
    ranked: dict[tuple[str | None, ...], Row] = {}
    rows = []
    for place, record in records:
        with reading(path, place):
            if "start" in record or "end" in record:
                row = Row(
                    place, Answer([[seconds(record["start"]), seconds(record["end"]), seconds(record.get("score", 0))]])
                )
            else:
                row = _spoken(place, record.get("answer"))
            names = record.get("qid"), record.get("video"), record.get("query")
            if (rank := record.get("rank", first_rank)) == first_rank:
                ranked[names] = _named(row, *names)
                rows.append(ranked[names])
            elif names in ranked and seconds(rank) == seconds(first_rank) + len(ranked[names].answer.windows):
                ranked[names].answer.windows.extend(row.answer.windows)
            else:
                raise ValueError(f"rank {rank} does not follow on from this query's earlier rows. Sort them by rank")
    return rows

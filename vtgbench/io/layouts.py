"""Unpacks the ways in which JSON files group queries, into a list of records."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vtgbench.io.documents import Record, list_of, read_records
from vtgbench.io.fields import COLUMNS, FieldFinder

KEY = "(key)"  # the field that holds a record's key, where a file is keyed by query or by video
KEY_SEPARATOR = ">>>"  # in the keys of lmms-eval and TimeLens: VIDEO>>>query>>>[start, end]
CONTAINERS = ("results", "predictions", "annotations", "events", "queries", "samples", "logs", "data")
PARALLEL_LISTS = {"sentences": "timestamps", "queries": "spans"}

_find_names = FieldFinder({name: COLUMNS[name] for name in ("qid", "query", "video")})


def read_queries(path: Path, text: str) -> list[Record]:
    """Return the records of a file of annotations or predictions: each a query, or a video with `parallel_lists`."""
    records: list[Record] = []
    for place, record in read_records(path, text):
        if type(record.get("query")) is str or type(record.get("qid")) is int:  # the usual case, found quickly
            records.append((place, record))
        else:
            records += _unpack(place, record)
    return records


def _unpack(place: str, record: dict[str, Any]) -> Iterator[Record]:
    # lmms-eval's sample log holds the key of a query inside one of each line's values.
    for each in (record, *record.values()):
        if isinstance(each, dict) and KEY_SEPARATOR in next(iter(each), ""):
            for key, value in each.items():
                fields = value if isinstance(value, dict) else {"answer": value}
                yield place if len(each) == 1 else f"key {key!r:.80}", {KEY: key} | fields
            return
    scalars = {name: value for name, value in record.items() if isinstance(value, str | int | float)}
    names = _find_names(scalars).keys()
    if names - {"video"} or "doc" in record:
        yield place, record
    elif container := next((name for name in CONTAINERS if _holds_queries(record.get(name))), None):
        shared = {name: value for name, value in record.items() if name != container and names}
        for inner_place, inner in _items(place, record[container]):
            yield inner_place, shared | inner
    elif record and not names and all(map(_holds_objects, record.values())) and any(record.values()):
        yield from _items(place, record)
    elif record and not names and all(key[-1:].isdigit() for key in record):
        yield from ((f"key {key!r:.80}", {KEY: key, "answer": value}) for key, value in record.items())
    else:
        yield place, record


def _holds_objects(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and all(isinstance(item, dict) for item in value))


def _holds_queries(value: Any) -> bool:
    """Tell a list or mapping of queries from, for example, one query's list of spans."""
    if not (value and _holds_objects(value)):
        return False
    return all(map(_holds_objects, value.values())) if isinstance(value, dict) else bool(_find_names(value[0]))


def _items(place: str, container: list[Any] | dict[str, Any]) -> Iterator[Record]:
    """Yield the queries of a list, or of a mapping from a query's id or a video's."""
    if isinstance(container, list):
        yield from ((f"{place}, item {number}", item) for number, item in enumerate(container, 1))
        return
    for key, value in container.items():
        for record in value if isinstance(value, list) else [value]:
            if PARALLEL_LISTS.keys() & record.keys():
                yield f"video {key}", record | {"vid": key}
            else:
                yield f"key {key!r:.80}", {KEY: key} | record


def parallel_lists(record: dict[str, Any]) -> list[tuple[Any, Any]] | None:
    """Return a video's sentences with their spans, if it lists them as ActivityNet's and TimeLens' annotations do."""
    texts = "queries" if "queries" in record else "sentences"
    if texts not in record or "query" in record:
        return None
    times = PARALLEL_LISTS[texts]
    moments, sentences = list_of(record[times], times), list_of(record[texts], texts)
    if len(moments) != len(sentences):
        raise ValueError(f"it has {len(moments)} '{times}' for {len(sentences)} '{texts}'")
    return list(zip(sentences, moments, strict=True))

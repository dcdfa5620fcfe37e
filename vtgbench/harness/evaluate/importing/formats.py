"""Reads a prediction file into entries that say which query they answer."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from vtgbench.api.files import read_text
from vtgbench.io.documents import Record, is_json, reading, text_of
from vtgbench.io.fields import COLUMNS, FieldFinder, accepted
from vtgbench.io.layouts import KEY, KEY_SEPARATOR, parallel_lists, read_queries
from vtgbench.io.tables import read_table
from vtgbench.io.times import seconds

TABLE_COLUMNS = {
    "qid": COLUMNS["qid"],
    "video": tuple(group for group in COLUMNS["video"] if group != "id"),
    "query": COLUMNS["query"],
    "id": ("id",),
    "rank": ("rank",),
}
NAMES = {
    "qid": COLUMNS["qid"],
    "video": COLUMNS["video"][:2],
    "query": COLUMNS["query"][:2],
    # Beside a qid, these vaguer names may mean something else, such as the prompt.
    "file": TABLE_COLUMNS["video"][2:],
    "text": COLUMNS["query"][2:],
    "id": ("key", "id"),  # a query's, a video's or just a line's
    "number": ("sentence_id",),  # VTimeLLM's: counts the sentences of one video
}
LOWER_RANKS = "(lower ranks)"  # the field that holds a query's further rows of a table
KEY_LABEL = "(label in the key)"
MAX_DEPTH = 3  # of objects within a record

_find_names = FieldFinder(NAMES)


class Entry(NamedTuple):
    """One query's part of a prediction file."""

    place: str
    fields: dict[str, Any]  # nested ones under dotted names
    qid: str | None
    video: str | None
    query: str | None
    number: int | None = None  # the query's position among those of its video
    loose_id: bool = False  # `qid` came from a key or a plain `id`, so it may not be the dataset's


def read_entries(path: Path) -> list[Entry]:
    """Read a prediction file of any layout, without yet deciding which field holds the prediction."""
    text = read_text(path)
    if is_json(path, text):
        records = read_queries(path, text)
    else:
        required = ("video", "query"), ("qid",), ("id",)
        records = _merge_ranks(path, read_table(path, text, TABLE_COLUMNS, *required, others=True))
    entries: list[Entry] = []
    for place, record in records:
        with reading(path, place):
            if (pairs := parallel_lists(record)) is not None:
                entries += _entries_of_video(place, record, pairs)
            elif record.get("task") != "captioning":  # VTimeLLM logs both of its tasks in one file
                entries.append(_entry(place, _flatten(record, MAX_DEPTH)))
    return entries


def _entries_of_video(place: str, record: dict[str, Any], pairs: list[tuple[Any, Any]]) -> Iterator[Entry]:
    """Yield an entry for each sentence, with its item of every list that runs parallel to the sentences."""
    lists = {name for name, value in record.items() if isinstance(value, list) and len(value) == len(pairs)}
    for number, (sentence, _) in enumerate(pairs):
        fields = {name: value[number] if name in lists else value for name, value in record.items()}
        fields.pop("queries" if "queries" in fields else "sentences")
        yield _entry(place, fields | {"query": sentence})


def _flatten(record: dict[str, Any], depth: int) -> dict[str, Any]:
    if not depth or dict not in map(type, record.values()):
        return record
    fields = {name: value for name, value in record.items() if type(value) is not dict}
    for name, value in record.items():
        if type(value) is dict:
            fields |= {f"{name}.{inner}": item for inner, item in _flatten(value, depth - 1).items()}
    return fields


def _entry(place: str, fields: dict[str, Any]) -> Entry:
    if KEY_SEPARATOR in fields.get(KEY, ""):
        return _keyed_entry(place, fields)
    found = _find_names(fields)
    qid, video, query = _text(found, "qid"), _text(found, "video"), _text(found, "query")
    if video and not query and str(found.get("number")).isdecimal():
        return Entry(place, fields, None, video, None, int(found["number"]))
    if qid or (video and query and "id" not in found):
        return Entry(place, fields, qid, video, query)
    video, query, other = video or _text(found, "file"), query or _text(found, "text"), _text(found, "id")
    if video and query and not other:
        return Entry(place, fields, None, video, query)
    if not other:
        raise ValueError(
            f"a prediction needs a 'qid', or a video and a query. It has: {', '.join(fields):.300}. "
            + accepted(TABLE_COLUMNS, ["qid", "video", "query"]).removesuffix(".")
        )
    return Entry(place, fields, other, video or (other if query else None), query, loose_id=True)


def _text(found: dict[str, Any], name: str) -> str | None:
    return text_of(found[name], name) if name in found else None


def _keyed_entry(place: str, fields: dict[str, Any]) -> Entry:
    video, _, rest = fields[KEY].partition(KEY_SEPARATOR)
    query, _, label = rest.rpartition(KEY_SEPARATOR)
    if len(times := re.findall(r"\b\d+(?:\.\d+)?", label)) < 2:
        raise ValueError(f"expected a key of the form video{KEY_SEPARATOR}query{KEY_SEPARATOR}[start, end]")
    fields[KEY_LABEL] = times[:2]
    return Entry(place, fields, None, video.strip(), query.strip())


def _merge_ranks(path: Path, rows: list[Record]) -> list[Record]:
    """Attach each row of rank 2 or more to its query's first row."""
    first_rank = min((fields["rank"] for _, fields in rows if "rank" in fields), default=None)
    if first_rank is None:
        return rows
    latest: dict[tuple[str | None, ...], list[dict[str, Any]]] = {}
    records = []
    for place, fields in rows:
        names = tuple(fields[name] for name in ("qid", "video", "query") if name in fields) or (fields.get("id"),)
        with reading(path, place):
            if (rank := fields.get("rank", first_rank)) == first_rank:
                latest[names] = fields[LOWER_RANKS] = []
                records.append((place, fields))
            elif names in latest and seconds(rank) == seconds(first_rank) + 1 + len(latest[names]):
                latest[names].append(fields)
            else:
                raise ValueError(f"rank {rank} does not follow on from this query's earlier rows. Sort them by rank")
    return records

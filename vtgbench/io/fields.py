"""Recognises the fields of annotations and predictions by name, in tables and in JSON alike."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

# For each column, groups of its spellings, from the most telling to the least.
Columns = Mapping[str, Sequence[str]]
COLUMNS: Columns = {
    "video": (
        "vid video video_id video_name",
        "video_path",
        "video_file file_name file youtube_id clip clip_id",
        "vname image_id",
        "id",
        "path",
    ),
    "query": ("query", "sentence caption query_text", "text description", "question"),
    "start": ("start start_time time_start t_start", "begin begin_time from onset"),
    "end": ("end end_time time_end t_end", "stop stop_time finish to offset"),
    "duration": ("video_duration video_length", "duration", "length dur"),
    "qid": ("qid query_id", "question_id"),
}

_SECONDS = re.compile(r"[\s_(\[]+(?:in )?(?:s|secs?|seconds?|(?:hh?:)?mm?:ss\S*?)[)\]]?$|(?:secs?|seconds?)$")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")
_LONG_ENDS = re.compile(r"(start|begin|onset)|(end|stop|finish|offset)")
_SHORT_ENDS = {"st": 0, "ed": 1, "from": 0, "to": 1, "s": 0, "e": 1}
_TIME_WORDS = {"t", "time", "s", "sec", "secs", "second", "seconds", "in", "hh", "mm", "ss"}


def find_columns(names: Sequence[str], columns: Columns) -> dict[str, list[int]]:
    """Return, for each column, the places of the names that spell it best. Case and punctuation do not count."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(re.sub(r"[\W_]", "", _SECONDS.sub("", name[:100].casefold())), []).append(place)
    found = {}
    for column, groups in columns.items():
        matches = ([p for each in group.replace("_", "").split() for p in places.get(each, ())] for group in groups)
        found[column] = next(filter(None, matches), [])
    return found


class FieldFinder:
    """Finds columns among the keys of JSON records. Records with the same keys are looked up once."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self._names = lru_cache(256)(self._find)

    def __call__(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Return the record's values by column, without those that are absent or null."""
        return {column: record[name] for column, name in self._names(tuple(record)) if record[name] is not None}

    def _find(self, names: tuple[str, ...]) -> list[tuple[str, str]]:
        found = find_columns([name.rpartition(".")[2] for name in names], self.columns)
        return [(column, names[places[0]]) for column, places in found.items() if places]


def accepted(columns: Columns, wanted: Iterable[str]) -> str:
    """Return a sentence that lists the spellings of some columns."""
    lists = (f"for the {column}: {', '.join(' '.join(columns[column]).split())}" for column in wanted)
    return f"Accepted {'; '.join(lists)}."


def words_of(name: str) -> list[str]:
    """Split a name such as `predStart_time` into lower-case words."""
    return [word.casefold() for word in _WORD.findall(name[:100])]


def span_end(name: str) -> tuple[int, tuple[str, ...]] | None:
    """Tell whether a field is a span's start (0) or end (1), with the words that the two names then share."""
    words = words_of(name)
    if long := _LONG_ENDS.search(text := " ".join(words)):
        side, words = int(bool(long[2])), f"{text[: long.start()]} {text[long.end() :]}".split()
    elif short := next((word for word in _SHORT_ENDS if word in words), None):
        side = _SHORT_ENDS[short]
        words.remove(short)
    else:
        return None
    return side, tuple(word for word in words if word not in _TIME_WORDS)

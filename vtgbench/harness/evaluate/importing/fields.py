"""The fields of a prediction file that can hold spans, and what their names say of them."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Any

from vtgbench.api import Span
from vtgbench.harness.evaluate.importing.formats import LOWER_RANKS, NAMES, Entry
from vtgbench.harness.evaluate.importing.prose import find_spans
from vtgbench.io.fields import find_columns, span_end, words_of
from vtgbench.io.times import seconds

Windows = list[list[float]]  # [start, end, score], best first
_PLAIN = [float, float, float]


class Kind(IntEnum):
    """What a field's name says that it holds."""

    OUTPUT = 0  # a model's own words
    PREDICTION = 1
    NEUTRAL = 2  # a span, which may be a prediction or a label
    UNKNOWN = 3
    LABEL = 4
    OTHER = 5  # something that is no span in seconds


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_LABEL = _words("gt gts ground groundtruth truth true target targets label labels gold solution reference ref doc")
_PREDICTION = _words("pred preds predict predicted prediction predictions guess estimate estimated hyp hypothesis")
_OUTPUT = _words("response responses resps output outputs generated generation completion reply")
_SPAN = _words(
    "answer answers timestamp timestamps times span spans window windows segment segments moment moments interval"
)
_FILLER = _words("model llm raw filtered parsed final text cap content relevant time s sec seconds result results")
_OTHER = _words(
    "prompt prompts input instruction arguments messages think thinking reasoning frame frames idx index iou score "
    "scores confidence saliency box bbox size name captions duration rank min minutes"
)
_UNITS = {"ms": "ms", "milliseconds": "ms", "percent": "percent", "pct": "percent", "fraction": "fraction"}
_SCORES = {"score": ("pred_score", "score confidence")}


@dataclass(frozen=True)
class Field:
    """One field that holds spans or text, or a pair of fields that hold a start and an end."""

    keys: tuple[str, ...]
    kind: Kind
    units: str | None = None  # where the name states them
    score: str | None = None  # the field with a pair's score

    @property
    def name(self) -> str:
        """How messages and `score.field` name it."""
        return "/".join(self.keys)

    def is_in(self, entry: Entry) -> bool:
        """Tell whether an entry has a value in this field."""
        return entry.fields.get(self.keys[0]) is not None

    def read(self, fields: dict[str, Any], scale: float = 1, query: str = "") -> Windows:
        """Return the field's spans in seconds. `scale` is the length of a time of 1."""
        if len(self.keys) == 1:
            windows = _windows(fields.get(self.keys[0]), self.name, scale, query)
        else:
            start, end = fields.get(self.keys[0]), fields.get(self.keys[1])
            if (start is None) != (end is None):
                raise KeyError(self.keys[end is None])
            score = fields.get(self.score) if self.score else None
            windows = _windows([[start, end, seconds(score or 0)]], self.name, scale, query)
        for row in fields.get(LOWER_RANKS, ()):
            windows += self.read(row, scale, query)
        return windows

    def first_span(self, entry: Entry, scale: float = 1, query: str = "") -> Span | None:
        """Return the field's best span, or None if it holds none or is malformed."""
        with suppress(ValueError, KeyError):
            for start, end, _ in self.read(entry.fields, scale, query):
                return start, end
        return None


@lru_cache(256)
def span_fields(names: tuple[str, ...]) -> list[Field]:
    """Return the fields among a record's names that do not identify the query, with starts and ends paired."""
    found = find_columns([name.rpartition(".")[2] for name in names], NAMES | _SCORES)
    score = next((names[place] for place in found["score"]), None)
    taken = {place for places in found.values() for place in places}
    single = [name for place, name in enumerate(names) if place not in taken and name != LOWER_RANKS]
    halves: dict[tuple[int, tuple[str, ...]], str] = {}
    for name in single:
        if half := span_end(name):
            halves.setdefault(half, name)
    pairs = [
        _field((start, halves[1, words]), words, score)
        for (side, words), start in halves.items()
        if side == 0 and (1, words) in halves
    ]
    paired = {key for pair in pairs for key in pair.keys}
    return pairs + [_field((name,), words_of(name)) for name in single if name not in paired]


def _field(keys: tuple[str, ...], words: Iterable[str], score: str | None = None) -> Field:
    named = set(words)
    units = next((_UNITS[word] for word in named & _UNITS.keys()), None)
    named -= _UNITS.keys()
    is_span = len(keys) == 2 or bool(named & _SPAN)
    if named & _OTHER or (named == {"model"} and not is_span):
        kind = Kind.OTHER
    elif named & _LABEL or named == {"relevant", "windows"}:
        kind = Kind.LABEL
    elif named - _PREDICTION - _OUTPUT - _SPAN - _FILLER:
        kind = Kind.PREDICTION if is_span and named & _PREDICTION else Kind.UNKNOWN
    elif named & _OUTPUT:
        kind = Kind.OUTPUT
    elif named & _PREDICTION or (is_span and named & {"model", "llm"}):
        kind = Kind.PREDICTION
    else:
        kind = Kind.NEUTRAL if is_span else Kind.UNKNOWN
    return Field(keys, kind, units, score)


def repeated_label(entry: Entry) -> Span | None:
    """Return the label that an entry repeats under a label's name, if it does."""
    for field in span_fields(tuple(entry.fields)):
        if field.kind is Kind.LABEL and (span := field.first_span(entry)):
            return span
    return None


def _windows(value: Any, name: str, scale: float, query: str) -> Windows:
    """Read text, [start, end], [start, end, score], or a list of these or of objects with a start and an end."""
    if isinstance(value, str):
        return [[start, end, 0.0] for start, end in find_spans(value, query, scale)]
    if not isinstance(value, list) or not value:
        return []
    windows = []
    for item in value if isinstance(value[0], list | dict) else [value]:
        if scale == 1 and type(item) is list and list(map(type, item)) == _PLAIN and math.isfinite(sum(item)):
            windows.append(item[:])  # the usual case, which needs no reading
        elif isinstance(item, dict):
            named = [field for field in span_fields(tuple(item)) if field.kind <= Kind.NEUTRAL]
            windows += named[0].read(item, scale, query) if named else []
        elif not isinstance(item, list) or list in map(type, item) or (len(item) > 3 and not _is_text(item)):
            raise ValueError(f"'{name}' should hold [start, end] or [start, end, score], not {item!r:.40}")
        elif item and type(item[0]) is str and _is_text(item):
            # lmms-eval wraps each response in a list. Otherwise these are times with units, as in ["12%", "30%"].
            windows += _windows(item[0], name, scale, query) or _windows(" to ".join(item[:2]), name, scale, query)
        elif len(item) > 1 and None not in item:  # tools write null where their parser failed
            start, end = seconds(item[0]), seconds(item[1])
            if scale != 1:
                start, end = start * scale, end * scale
            windows.append([start, end, seconds(item[2]) if len(item) > 2 else 0.0])
    return windows


def _is_text(items: list[Any]) -> bool:
    """Tell a list of responses from a list of times such as ["0:12", "0:18"]."""
    with suppress(ValueError):
        seconds(items[0])
        return False
    return all(isinstance(item, str) for item in items)

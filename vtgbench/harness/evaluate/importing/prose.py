"""Finds the spans in a language model's answer."""

import re
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from vtgbench.api import Span
from vtgbench.harness.evaluate.importing.answer_text import conclusion, without_quotations
from vtgbench.io.times import seconds

LOOK_BEHIND = 48

_AMOUNT = r"(?:(?<=[\[(])-)?\d{1,9}(?:\.\d+)?(?:e-\d\d)?"  # a list that Python printed may start below 0
_UNITS = {
    "h": "h|hrs?|hours?|小?时",
    "m": "m|mins?|minutes?|分钟?",
    "s": "s|secs?|seconds?|秒钟?",
    "ms": "ms|milliseconds?|毫秒",
}
_SCALES = {"h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_UNIT = "(?:" + "|".join(f"(?P<{name}>{spellings})" for name, spellings in _UNITS.items()) + ")(?![a-z])"
_TIME = re.compile(
    rf"(?<![\d.])(?<!\d:)(?:(?P<clock>\d{{1,4}}(?::[0-5]\d){{1,2}}(?:\.\d+|,\d{{3}}(?![\d:]))?)|(?P<amount>{_AMOUNT}|\.\d+))"
    rf"(?![\d:]?\d)(?:(?:st|nd|rd|th)?[ -]?{_UNIT})?"
)
_LETTER = re.compile("[a-z]")
_FILLER = r"(?:\s|[\"'`*<>()\[\]{}$\\]|the|about|around|approximately|roughly|mark|seconds?|t ?=|%|percent|frame|第)*"
_RANGE = re.compile(rf"{_FILLER}(?:-+>?|~|→|to|until|till|through|up to|到|至){_FILLER}")
_AND = re.compile(rf"{_FILLER}and{_FILLER}")
_BOTH_ENDS = re.compile(r"between|(?:start|begin)\w*(?: \w+)? and (?:the )?(?:end|stop|finish)")
_NEXT_SPAN = re.compile(r"(?:[\s,;]|and|or|from|then|again)*")
_LIST = re.compile(r"[\s\"'>]*[,;][\s\"'<]*|>\s*<")
_LABEL = re.compile(
    r"(?<![a-z])(?:(?P<start>start|begin|from|onset|开始)|(?P<end>end|finish|stop|until|conclud|结束)"
    r"|(?P<length>last(?:s|ing)|takes|duration|for(?= (?:about |around )?$)|持续))[^\d\n.]*$"
)
_RELATIVE_BEFORE = re.compile(r"(?:frames?|percent)\W*(?:(?:from|between)\W*)?$|(?:segments? #?|clips? #)$")
_RELATIVE_AFTER = re.compile(r"\s*(?:%|percent|frames?)")
_COUNT_AFTER = re.compile(r"\s*(?:times|people|persons|points|years|fps|pixels|px|degrees|met(?:er|re)s)")
_NO_SPAN_BEFORE = re.compile(
    r"(?:(?:\bnot|n't|never)(?: happen| occur| take place)?(?: from| between| at)|last(?:s|ing)(?: about| around)?) $"
)
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_TWO_INSTANTS = re.compile(r"\b(?:again|or|also)\b")


class Evidence(IntEnum):
    """How surely two numbers are a span. Only an answer's surest spans count."""

    RANGE = 0  # "2-3"
    FROM_TO = 1  # "from 7 to 9"
    TIMES = 2  # with units, in brackets, or called start and end


class Time(NamedTuple):
    """A number in the text that may be a time."""

    seconds: float
    scale: float | None  # of its last unit; None if it was written without one
    first: int  # its place in the text
    stop: int


def find_spans(answer: str, query: str = "", scale: float = 1) -> list[Span]:
    """Return an answer's spans in seconds, in order of appearance.

    Numbers inside a repetition of `query` are ignored. Times without a unit are multiplied by `scale`; if that is
    not 1, they may also be called frames or percentages.
    """
    text = conclusion(_COLOUR_CODE.sub("", answer), query)
    unquoted = without_quotations(text)
    spans = _spans(unquoted, scale, Evidence.RANGE)
    return spans if spans or unquoted == text else _spans(text, scale, Evidence.TIMES)


def _spans(text: str, scale: float, least: Evidence) -> list[Span]:
    times = _times(text)
    groups: list[list[tuple[Span, Evidence]]] = []  # spans in a row share their evidence: "1-2 and 5-8 seconds"
    used = -1  # the last time that belongs to a span
    for index, (a, b) in enumerate(pairwise(times)):
        if not (pair := _pair(text, a, b, scale)):
            continue
        if index == used:
            if pair[1] <= groups[-1][-1][1]:
                continue
            groups[-1].pop()  # as in "step 1 - 12.5 to 18 s"
        elif not (groups and index == used + 1 and _NEXT_SPAN.fullmatch(text, times[used].stop, a.first)):
            groups.append([])
        groups[-1].append(pair)
        used = index + 1
    if groups:
        strengths = [max([evidence for _, evidence in group]) for group in groups]
        best = max(least, *strengths)
        return [span for group, each in zip(groups, strengths, strict=True) if each == best for span, _ in group]
    timed = [time for time in times if time.scale]
    if len(timed) != 2 or least or _TWO_INSTANTS.search(text, timed[0].stop, timed[1].first):
        return []
    return [(timed[0].seconds, timed[1].seconds)] if timed[0].seconds < timed[1].seconds else []


def _times(text: str) -> list[Time]:
    times: list[Time] = []
    for match in _TIME.finditer(text):
        scale = next((_SCALES[name] for name in _UNITS if match[name]), None)
        last = times[-1] if times else Time(0, None, 0, 0)
        if match["clock"]:
            times.append(Time(seconds(match["clock"]), 1.0, *match.span()))
        elif scale and (last.scale or 0) > max(scale, 1) and text[last.stop : match.start()].strip() in ("", "and"):
            times[-1] = Time(last.seconds + float(match["amount"]) * scale, scale, last.first, match.end())  # 1m 5s
        elif scale or not _LETTER.match(text, max(0, match.start() - 1)):  # not the 4 of mp4
            times.append(Time(float(match["amount"]) * (scale or 1), scale, *match.span()))
    return times


def _label(text: str, time: Time) -> str | None:
    """Return the nearest word before a time that says what it is."""
    before, found = text[max(0, time.first - LOOK_BEHIND) : time.first], None
    while match := _LABEL.search(before, found.start() + 1 if found else 0):
        found = match
    return found and found.lastgroup


def _pair(text: str, a: Time, b: Time, scale: float) -> tuple[Span, Evidence] | None:
    """Return the span that two neighbouring times make, if any."""
    before = text[max(0, a.first - LOOK_BEHIND) : a.first]
    between, after = text[a.stop : b.first], text[b.stop : b.stop + 12]
    timed = bool(a.scale or b.scale)
    if not timed:
        relative = _RELATIVE_BEFORE.search(before) or _RELATIVE_AFTER.match(after)
        if _COUNT_AFTER.match(after) or (relative and scale == 1):
            return None
    first, second = (a.seconds, b.seconds) if timed else (a.seconds * scale, b.seconds * scale)
    span = first * (1 if a.scale else b.scale or 1), second  # "1 to 2 minutes"
    if len(between) <= LOOK_BEHIND:
        if _NO_SPAN_BEFORE.search(before) and (_RANGE.fullmatch(between) or _AND.fullmatch(between)):
            return None  # a span that is denied, or a range of lengths
        is_list = _LIST.fullmatch(between) or between.isspace()
        if (is_list or _AND.fullmatch(between)) and _BOTH_ENDS.search(before):
            return span, Evidence.TIMES if timed or "between" not in before else Evidence.FROM_TO
        if _RANGE.fullmatch(between):
            return span, Evidence.TIMES if timed else Evidence(_label(text, a) == "start")
        if is_list:
            opened = before.rstrip(" \n\t\"'").endswith(("[", "(", "<", "{"))
            closed = after.lstrip(" \n\t\"'").startswith(("]", ")", ">", "}", ","))
            if (opened and closed) or not (before.strip() or after.strip(" .\n")):
                return span, Evidence.TIMES
    labels = _label(text, a), _label(text, b)
    if labels == ("start", "end"):
        return (first, second), Evidence.TIMES
    if labels == ("end", "start"):
        return (second, first), Evidence.TIMES
    if labels == ("start", "length") or (labels == (None, "length") and a.scale and b.scale):
        return (first, first + second), Evidence.TIMES
    if labels == ("length", "start"):
        return (second, second + first), Evidence.TIMES
    return None

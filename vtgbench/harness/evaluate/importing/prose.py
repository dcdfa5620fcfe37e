"""Finds the spans in a language model's answer."""

import re
from itertools import pairwise
from typing import NamedTuple

from vtgbench.api import Span
from vtgbench.io.times import seconds

MAX_CHARACTERS = 100_000  # of an answer without its reasoning
LOOK_BEHIND = 48

_REASONING = re.compile(r"<(/?)(?:think|thinking|thought|reason|reasoning|analysis)>|\[(/?)think\]")
_AMOUNT = r"\d{1,9}(?:\.\d+)?"
_UNITS = {"h": "h|hrs?|hours?", "m": "m|mins?|minutes?", "s": "s|secs?|seconds?|秒", "ms": "ms|milliseconds?"}
_SCALES = {"h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_UNIT = "(?:" + "|".join(f"(?P<{name}>{spellings})" for name, spellings in _UNITS.items()) + ")(?![a-z])"
_TIME = re.compile(
    rf"(?<![\d.])(?<!\d:)(?:(?P<clock>\d{{1,4}}(?::[0-5]\d){{1,2}}(?:\.\d+|,\d{{3}}(?![\d:]))?)|(?P<amount>{_AMOUNT}|\.\d+))"
    rf"(?![\d:]?\d)(?:(?:st|nd|rd|th)?[ -]?{_UNIT})?"
)
_LETTER = re.compile("[a-z]")
_THOUSANDS = re.compile(r"(?<![\d,.:\[(])([1-9]\d?),(\d{3})(?=(?:\.\d+)? ?(?:s|ms|to|and|-))")
_COMMA_RANGE = re.compile(r"(?<![-\d,.:\[])(\d+),(\d+)( ?s? ?(?:-|to) ?)(\d+),(\d+)(?![\d.:])")
_FILLER = r"(?:\s|[\"'`*<>()\[\]{}$\\]|the|about|around|approximately|roughly|mark|seconds?|t ?=)*"
_RANGE = re.compile(rf"{_FILLER}(?:-+>?|~|→|to|until|till|through|up to|到|至){_FILLER}")
_AND = re.compile(rf"{_FILLER}and{_FILLER}")
_LIST = re.compile(r"[\s\"'>]*[,;][\s\"'<]*|>\s*<")
_LABEL = re.compile(
    r"(?<![a-z])(?:(?P<start>start|begin|from|onset)|(?P<end>end|finish|stop|until|conclud)"
    r"|(?P<length>last(?:s|ing)|duration|continu\w+ for))[^\d\n.]*$"
)
_OTHER_UNIT_BEFORE = re.compile(r"(?:frames?|percent|segments?|clips? #)\W*(?:from\W*)?$")
_OTHER_UNIT_AFTER = re.compile(r"\s*(?:%|percent|frames?|times|people|persons)")


class Time(NamedTuple):
    seconds: float
    scale: float | None  # of its last unit; None if it was written without one
    first: int  # its place in the text
    stop: int


def find_spans(answer: str) -> list[Span]:
    """In order of appearance; none if the answer names no span in seconds or clock times."""
    text = _conclusion(answer.lower())[:MAX_CHARACTERS]
    text = re.sub("[\u2010-\u2015\u2212]", "-", text)
    if "," in text:
        text = _COMMA_RANGE.sub(r"\1.\2\3\4.\5", _THOUSANDS.sub(r"\1\2", text))
    times = _times(text)
    sure: list[Span] = []
    bare: list[Span] = []  # "2-3" may count something else, so any surer span beats it
    used = -1
    for index, (a, b) in enumerate(pairwise(times)):
        if index > used and (found := _pair(text, a, b)):
            span, is_sure = found
            (sure if is_sure else bare).append(span)
            used = index + is_sure
    timed = [time.seconds for time in times if time.scale]
    return sure or bare or ([(timed[0], timed[1])] if len(timed) == 2 and timed[0] < timed[1] else [])


def _conclusion(text: str) -> str:
    """Without reasoning, even if a tag is missing: a prompt may open it, and a token limit cut it short."""
    kept: list[str] = []
    position, thinking = 0, False
    for tag in _REASONING.finditer(text):
        closing = bool(tag[1] or tag[2])
        if not thinking:
            kept.append(text[position : tag.start()])
            if closing:
                kept.clear()
        position, thinking = tag.end(), not closing
    text = " ".join(kept if thinking else [*kept, text[position:]])
    return text.rpartition("<answer>")[2].partition("</answer>")[0]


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
    """The nearest word before a time that says what it is."""
    before, found = text[max(0, time.first - LOOK_BEHIND) : time.first], None
    while match := _LABEL.search(before, found.start() + 1 if found else 0):
        found = match
    return found and found.lastgroup


def _pair(text: str, a: Time, b: Time) -> tuple[Span, bool] | None:
    """The span that two neighbouring times make, and whether it surely is one."""
    before, between, after = (
        text[max(0, a.first - LOOK_BEHIND) : a.first],
        text[a.stop : b.first],
        text[b.stop : b.stop + 12],
    )
    timed = bool(a.scale or b.scale)
    if not timed and (_OTHER_UNIT_BEFORE.search(before) or _OTHER_UNIT_AFTER.match(after)):
        return None
    start, end = a.seconds * (1 if a.scale else b.scale or 1), b.seconds  # "1 to 2 minutes"
    if len(between) <= LOOK_BEHIND:
        if _RANGE.fullmatch(between) or (_AND.fullmatch(between) and "between" in before):
            return (start, end), timed or _label(text, a) == "start"
        if _LIST.fullmatch(between) or between.isspace():
            opened = before.rstrip(" \n\t\"'").endswith(("[", "(", "<", "{"))
            closed = after.lstrip(" \n\t\"'").startswith(("]", ")", ">", "}", ","))
            if (opened and closed) or not (before.strip() or after.strip(" .\n")):
                return (start, end), True
    labels = _label(text, a), _label(text, b)
    spans = {
        ("start", "end"): (a.seconds, end),
        ("end", "start"): (end, a.seconds),
        ("start", "length"): (a.seconds, a.seconds + end),
    }
    return (spans[labels], True) if labels in spans else None

"""Timed text: SRT, WebVTT, tables of start, end and text, and HowTo100M's caption.json."""

import html
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from vtgbench.api import UserError
from vtgbench.api.files import open_text, read_text
from vtgbench.io.documents import list_of, reading
from vtgbench.io.tables import COLUMNS, read_table
from vtgbench.io.times import seconds

Line = tuple[float, float, str]

SUFFIXES = (".srt", ".vtt", ".csv")
MAX_MB = 16  # of one video's subtitles
TIMING = re.compile(r"\s*([\d:.,]+)\s*--+>\s*([\d:.,]+)")
MARKUP = re.compile(
    r"</?(?:[biuc]|font|v|lang|ruby|rt|[\d:.]+)(?:[ .][^<>]{0,200})?>|\{\\[^{}]{0,200}\}", re.IGNORECASE
)
BETWEEN_VALUES = re.compile(r"[\s:,]*")


def read_subtitles(path: Path) -> list[Line]:
    text = read_text(path, MAX_MB)
    if path.suffix.lower() != ".csv":
        return _cues(path, text)
    columns, lines = {name: COLUMNS[name] for name in ("start", "end", "query")}, []
    for place, row in read_table(path, text, columns, list(columns)) if text.strip() else ():
        with reading(path, place):
            lines.append((seconds(row["start"]), seconds(row["end"]), row.get("query", "")))
    return _spoken(lines)


def _spoken(lines: list[Line]) -> list[Line]:
    return [(start, end, " ".join(text.split())) for start, end, text in lines if text.strip() and start < end]


def _cues(path: Path, text: str) -> list[Line]:
    cues: list[tuple[float, float, list[str]]] = []
    in_cue = False
    for number, line in enumerate(text.split("\n"), 1):
        if "-->" in line and re.match(r"\s*\d", line):
            if in_cue and cues[-1][2] and cues[-1][2][-1].isdigit():  # the next cue's number, with no gap before it
                cues[-1][2].pop()
            with reading(path, f"line {number}"):
                if not (timing := TIMING.match(line)):
                    raise ValueError("expected times such as 00:01:02,500 --> 00:01:04,000")
                cues.append((seconds(timing[1]), seconds(timing[2]), []))
            in_cue = True
        elif not line:
            in_cue = False
        elif in_cue and (words := html.unescape(MARKUP.sub("", line)).strip()):
            cues[-1][2].append(words)
    if not cues and text.strip() and not text.startswith("WEBVTT"):
        raise UserError(f"{path} has no subtitle with times such as 00:01:02,500 --> 00:01:04,000.")
    lines: list[Line] = []
    for (_, before_end, before), (start, end, shown) in zip([(-1.0, -1.0, []), *cues], cues, strict=False):
        rolls = start <= before_end and shown[:1] == before[-1:]  # automatic captions show each line again
        lines.append((start, end, " ".join(shown[rolls:])))
    return _spoken(lines)


def read_captions(path: Path) -> Iterator[tuple[str, list[Line]]]:
    """One object of {video: {"start": [...], "end": [...], "text": [...]}}, read a video at a time."""
    with open_text(path) as file:
        values = _members(path, file)
        for video, record in zip(values, values, strict=False):
            with reading(path, f"video {video!s:.60}"):
                if not isinstance(record, dict):
                    raise ValueError("expected the lists 'start', 'end' and 'text'")
                columns = [list_of(record[name], name) for name in ("start", "end", "text")]
                if len(set(map(len, columns))) > 1:
                    raise ValueError("'start', 'end' and 'text' differ in length")
                rows = zip(*columns, strict=True)
                yield str(video), _spoken([(seconds(s), seconds(e), text) for s, e, text in rows if type(text) is str])


def _members(path: Path, file: TextIO) -> Iterator[Any]:
    """The keys and values of one JSON object in turn. Streaming parsers refuse the NaN that stands for no text."""
    decoder, text, position, last = json.JSONDecoder(), file.read(2**20).lstrip(), 1, "its start"
    if not text.startswith("{"):
        raise UserError(f"{path} should hold one JSON object, with a key for each video.")
    while True:
        position = BETWEEN_VALUES.match(text, position).end()  # type: ignore[union-attr]
        if text.startswith("}", position):
            if (text[position + 1 :] + file.read(2**20)).strip():
                raise UserError(f"{path} should hold one JSON object, and more follows it. Merge them.")
            return
        try:
            value, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError):
            if len(text) - position > MAX_MB * 2**20 or not (more := file.read(2**20)):
                raise UserError(f"{path} is cut short or is not JSON, after {last:.60}. Get it again.") from None
            text, position = text[position:] + more, 0
        else:
            last = value if isinstance(value, str) else last
            yield value

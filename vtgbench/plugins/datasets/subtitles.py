"""Timed text: SRT, WebVTT, tables of start, end and text, and HowTo100M's caption.json."""

import html
import itertools
import json
import math
import re
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal, TextIO

from vtgbench.api import UserError
from vtgbench.api.files import open_text, read_text
from vtgbench.io.documents import list_of, reading
from vtgbench.io.fields import COLUMNS
from vtgbench.io.tables import read_table
from vtgbench.io.times import seconds

Line = tuple[float, float, str]  # start, end, text
Cue = tuple[float, float, list[str]]  # start, end, the lines on screen
Units = Literal["seconds", "ms"]

SUFFIXES = (".srt", ".vtt", ".csv")
MAX_MB = 16  # of one video's subtitles
MIN_LINE_MS = 100  # a usual line of speech lasts more milliseconds than this, and fewer seconds
ROLL_GAP_SECONDS = 0.25  # converters leave a few frames between cues
MAX_ROLLING_LINES = 16
VTT_BLOCK = re.compile(r"\n*(?:NOTE|STYLE|REGION)(?:\s|$)")
TIMING = re.compile(r"\s*([\d:.,]+)\s*--+>\s*([\d:.,]+)")
MARKUP = re.compile(
    r"</?(?:[biuc]|font|v|lang|ruby|rt|[\d:.]+)(?:[ .][^<>]{0,200})?>|\{\\[^{}]{0,200}\}", re.IGNORECASE
)
BETWEEN_VALUES = re.compile(r"[\s:,]*")


def read_subtitles(path: Path, units: Units | None = None) -> list[Line]:
    """Read one video's SRT, WebVTT or CSV file. `units` are those of a CSV file's times."""
    text = read_text(path, MAX_MB)
    if path.suffix.lower() != ".csv":
        return _spoken(_unrolled(_cues(path, text)))
    columns, lines = {name: COLUMNS[name] for name in ("start", "end", "query")}, []
    for place, row in read_table(path, text, columns, list(columns)) if text.strip() else ():
        with reading(path, place):
            lines.append((seconds(row["start"]), seconds(row["end"]), row.get("query", "")))
    return _in_seconds(_spoken(lines), units, str(path))


def _spoken(lines: list[Line]) -> list[Line]:
    """Keep the lines that have both text and extent."""
    return [(start, end, " ".join(text.split())) for start, end, text in lines if text.strip() and start < end]


def _in_seconds(lines: list[Line], units: Units | None, place: str) -> list[Line]:
    """Convert times that were bare numbers, and refuse those that give lines a length unlike speech."""
    if not lines or units == "seconds":
        return lines
    usual = statistics.median(end - start for start, end, _ in lines)
    if units == "ms":
        if usual < MIN_LINE_MS:
            raise UserError(
                f"{place}: with data.units=ms, a line would last {usual:g} ms. Give all files' times in one unit."
            )
        return [(start / 1000, end / 1000, text) for start, end, text in lines]
    if usual >= 1000 or (usual >= MIN_LINE_MS and all(time % 1 == 0 for line in lines for time in line[:2])):
        raise UserError(
            f"{place}: a line usually lasts {usual:g}, which is too long for speech in seconds. If the times are "
            "milliseconds, add data.units=ms. If they are seconds, add data.units=seconds. (For a run's corpus, "
            "that is backbone.corpus.units.)"
        )
    return lines


def _cues(path: Path, text: str) -> list[Cue]:
    """Parse SRT or WebVTT. A blank line does not end a cue, since converters leave such lines inside them."""
    lines, is_vtt = text.split("\n"), text.lstrip().startswith("WEBVTT")
    timings = [index for index, line in enumerate(lines) if "-->" in line and line.lstrip()[0].isdigit()]
    if not timings:
        if text.strip() and not is_vtt:
            raise UserError(f"{path} has no subtitle with times such as 00:01:02,500 --> 00:01:04,000.")
        return []
    numbered = "".join(lines[: timings[0]]).strip().isdigit()
    cues = []
    for index, stop in itertools.pairwise([*timings, len(lines)]):
        body = "\n".join(lines[index:stop])
        if stop < len(lines):
            body = _without_next_name(body, numbered, is_vtt)
        if is_vtt:
            body = "\n".join(block for block in body.split("\n\n") if not VTT_BLOCK.match(block))
        shown = map(str.strip, html.unescape(MARKUP.sub("", body)).split("\n")[1:])
        with reading(path, f"line {index + 1}"):
            if not (timing := TIMING.match(lines[index])):
                raise ValueError("expected times such as 00:01:02,500 --> 00:01:04,000")
            cues.append((seconds(timing[1]), seconds(timing[2]), [line for line in shown if line]))
    return cues


def _without_next_name(body: str, numbered: bool, is_vtt: bool) -> str:
    """Drop the number or name of the next cue from the end of a cue's lines."""
    rest, _, last = (body.rstrip() if numbered else body).rpartition("\n")
    return rest if last.strip().isdigit() or (is_vtt and rest.endswith("\n")) else body


def _unrolled(cues: list[Cue]) -> list[Line]:
    """Keep each line of rolling captions once, at the time when it first appears."""
    lines: list[Line] = []
    before: list[str] = []
    before_end = -math.inf
    for start, end, shown in cues:
        repeated, added = _overlap(before, shown) if start <= before_end + ROLL_GAP_SECONDS else (0, "")
        if added and lines:  # the last line grows word by word
            first, _, text = lines.pop()
            lines.append((first, end, text + added))
        if shown[repeated:]:
            lines.append((start, end, " ".join(shown[repeated:])))
        before, before_end = shown, end
    return lines


def _overlap(before: list[str], shown: list[str]) -> tuple[int, str]:
    """Return how many lines a cue repeats from the end of the one before, and any words that the last has gained."""
    for count in range(min(len(before), len(shown), MAX_ROLLING_LINES), 0, -1):
        last = shown[count - 1]
        if f"{last} ".startswith(f"{before[-1]} ") and before[-count:-1] == shown[: count - 1]:
            return count, last.removeprefix(before[-1])
    return 0, ""


def read_captions(path: Path, units: Units | None = None) -> Iterator[tuple[str, Callable[[], list[Line]]]]:
    """Read {video: {"start": [...], "end": [...], "text": [...]}} a video at a time.

    Each video comes with a function that returns its lines, so that a bad record does not end the file.
    """
    with open_text(path) as file:
        values = _members(path, file)
        for video, record in zip(values, values, strict=False):
            yield str(video), partial(_caption_lines, path, f"video {video!s:.60}", record, units)


def _caption_lines(path: Path, place: str, record: Any, units: Units | None) -> list[Line]:
    with reading(path, place):
        if not isinstance(record, dict):
            raise ValueError("expected the lists 'start', 'end' and 'text'")
        columns = [list_of(record[name], name) for name in ("start", "end", "text")]
        if len(set(map(len, columns))) > 1:
            raise ValueError("'start', 'end' and 'text' differ in length")
        rows = zip(*columns, strict=True)
        lines = [(seconds(start), seconds(end), text) for start, end, text in rows if type(text) is str]
    return _in_seconds(_spoken(lines), units, f"{path}, {place}")


def _members(path: Path, file: TextIO) -> Iterator[Any]:
    """Yield the keys and values of one JSON object in turn. Streaming parsers refuse its NaN for no text."""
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

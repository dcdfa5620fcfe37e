"""Subtitles as converters and speech recognisers write them."""

import json
from pathlib import Path

import pytest

from vtgbench.api import UserError
from vtgbench.plugins.datasets.howto100m import HowTo100M
from vtgbench.plugins.datasets.subtitles import read_subtitles


def read(name, text, units=None):
    Path(name).write_text(text, encoding="utf-8", newline="")
    return read_subtitles(Path(name), units)


def timed(ending, cues):
    """A file of (start, end, text) cues, numbered in SRT and named in WebVTT."""
    name, mark = ("{}", ",") if ending == "srt" else ("cue-{}", ".")
    blocks = [
        f"{name.format(number)}\n" + f"00:00:{start:06.3f} --> 00:00:{end:06.3f}".replace(".", mark) + f"\n{text}\n"
        for number, (start, end, text) in enumerate(cues, 1)
    ]
    return "\n".join(blocks if ending == "srt" else ["WEBVTT\n", *blocks, "NOTE the end\nof it all\n"])


CASES = {
    "an empty first line": (
        [(1, 3, "\r\nrinse rice"), (3, 3.01, "rinse rice\r\n "), (3.01, 6, "rinse rice\r\nboil it")],
        [(1, 3, "rinse rice"), (3.01, 6, "boil it")],
    ),
    "a blank line inside": ([(1, 3, "rinse\n\nrice"), (4, 5, "42")], [(1, 3, "rinse rice"), (4, 5, "42")]),
    "three rolling lines": (
        [(1, 2, "a"), (2, 3, "a\nb"), (3, 4, "a\nb"), (4, 5, "a\nb\nc"), (5, 6, "b\nc\nd"), (6, 7, "d\ne\nf")],
        [(1, 2, "a"), (2, 3, "b"), (4, 5, "c"), (5, 6, "d"), (6, 7, "e f")],
    ),
    "gaps between rolling cues": ([(1, 1.96, "a"), (2, 3, "a\nb")], [(1, 1.96, "a"), (2, 3, "b")]),
    "word by word": (
        [(1, 2, "rinse"), (2, 3, "rinse rice"), (3, 4, "rinse rice\nboil"), (4, 5, "rinse rice\nboil it")],
        [(1, 3, "rinse rice"), (3, 5, "boil it")],
    ),
    "said again later": ([(1, 2, "stir"), (5, 6, "stir"), (6, 7, "stirred")],) * 2,
}


@pytest.mark.parametrize("ending", ["srt", "vtt"])
@pytest.mark.parametrize("case", CASES)
def test_each_line_is_kept_once_at_its_time(case, ending):
    cues, lines = CASES[case]
    assert read(f"a.{ending}", timed(ending, cues)) == lines


def test_doubled_line_ends_do_no_harm():
    cues = [(1, 2, "rinse"), (3, 4, "7"), (5, 6, "boil")]
    assert read("a.srt", timed("srt", cues).replace("\n", "\r\r\n")) == cues


def test_milliseconds_are_never_taken_for_seconds():
    text = "start,end,text\n500,3000,rinse\n3000,5250,boil\n"
    with pytest.raises(UserError, match=r"a\.csv.*data\.units=ms"):
        read("a.csv", text)
    assert read("a.csv", text, "ms") == [(0.5, 3, "rinse"), (3, 5.25, "boil")]
    assert read("a.csv", text, "seconds")[0] == (500, 3000, "rinse")
    assert read("a.csv", "start,end,text\n0.5,240.25,music\n") == [(0.5, 240.25, "music")]
    with pytest.raises(UserError, match="would last 3 ms"):
        read("a.csv", "start,end,text\n1,4,rinse\n", "ms")


def outcomes(**settings):
    found = {}
    for video, queries in list(HowTo100M(**settings).stream()):
        try:
            found[video.id] = [query.windows[0] for query in queries]
        except UserError as error:
            found[video.id] = str(error)
    return found


def test_an_unreadable_file_spoils_only_its_own_video():
    Path("v").mkdir()
    Path("v/good.srt").write_text(timed("srt", [(1, 2, "rinse")]))
    Path("v/bad.srt").write_bytes(b"\xff\xfe1")
    Path("v/worse.vtt").write_text("no times")
    found = outcomes(videos=Path("v"))
    assert found["good"] == [(1, 2)]
    assert "bad.srt" in found["bad"]
    assert "worse.vtt" in found["worse"]
    assert {video.id for video in HowTo100M(videos=Path("v")).videos("train")} == set(found)


def test_a_bad_record_spoils_only_its_own_video():
    records = {"bad": {"start": [1], "end": [], "text": ["x"]}, "ms": {"start": [0], "end": [4000], "text": ["x"]}}
    Path("c.json").write_text(json.dumps(records))
    found = outcomes(captions=Path("c.json"))
    assert "differ in length" in found["bad"]
    assert "data.units=ms" in found["ms"]
    assert outcomes(captions=Path("c.json"), units="ms")["ms"] == [(0, 4)]

"""Files whose times are not simply those of their first stream, counted from its first frame."""

from importlib.util import find_spec
from pathlib import Path

import av
import numpy as np
import pytest
from films import STEP, write

from vtgbench.api import UserError
from vtgbench.api.video import sample_frames, video_seconds
from vtgbench.io.decoding import timeline

needs_decord = pytest.mark.skipif(not find_spec("decord"), reason="decord is not installed")
each_decoder = pytest.mark.parametrize("decoder", ["pyav", pytest.param("decord", marks=needs_decord)])
GROUPS_OF_TEN = {"g": "10", "sc_threshold": "0"}


def indices(path, decoder="pyav"):
    """The numbers of the frames on screen, twice a second."""
    return [round(frame.mean() / STEP) for frame in sample_frames(path, 2, 32, decoder)]


def greys(numbers):
    return [np.full((64, 96, 3), STEP * number, np.uint8) for number in numbers]


def remux(path, sources, default=None, skip=0, shift=0):
    """Copy the sources' streams into one file, without the first `skip` video packets and `shift` seconds earlier."""
    inputs = [av.open(str(source)) for source in sources]
    with av.open(path, "w", options={"max_interleave_delta": "0"}) as output:
        copies = [[output.add_stream_from_template(stream) for stream in each.streams] for each in inputs]
        for number, [first, *_] in enumerate(copies if default is not None else []):
            first.disposition = av.stream.Disposition.default.value if number == default else 0
        for source, streams in zip(inputs, copies, strict=True):
            for packet in (packet for packet in source.demux() if packet.size):
                if packet.stream.type == "video" and (skip := skip - 1) >= 0:
                    continue
                ticks = round(shift / packet.time_base)
                packet.pts, packet.dts = packet.pts - ticks, None if packet.dts is None else packet.dts - ticks
                packet.stream = streams[packet.stream.index]
                output.mux(packet)
            source.close()
    return Path(path)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.mov", "a.flv"])
@pytest.mark.parametrize("sound", [0, 4])
def test_an_ordinary_file_starts_at_its_first_frame_and_has_no_tag(name, sound):
    path = write(name, range(40), sound=sound, encoder={"bf": "0"})
    assert indices(path) == list(range(0, 40, 5))
    assert video_seconds(path) == pytest.approx(4, abs=0.01)
    assert timeline(path) is None


@each_decoder
@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
@pytest.mark.parametrize("default", [0, 1])
def test_a_still_is_never_the_picture(name, default, decoder):
    path = remux(name, [write("still.mp4", [0], pictures=greys([39])), write("film.mp4", range(20))], default)
    assert indices(path, decoder) == [0, 5, 10, 15]
    assert video_seconds(path) == pytest.approx(2, abs=0.01)
    assert timeline(path) == "stream"


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
@pytest.mark.parametrize(("default", "shown", "tag"), [(0, [30, 35], None), (1, [0, 5, 10, 15], "stream")])
def test_the_default_stream_is_the_picture(name, default, shown, tag):
    other = write("other.mp4", range(10), pictures=greys(range(30, 40)))
    path = remux(name, [other, write("film.mp4", range(20))], default)
    assert (indices(path), timeline(path)) == (shown, tag)


@each_decoder
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.mov", "a.flv"])
def test_time_starts_with_the_sound(name, decoder):
    path = write(name, range(20, 40), sound=4, encoder={"bf": "0"})
    seconds = video_seconds(path)  # the sound's encoder may add 0.128 s at the start
    assert 3.99 < seconds < 4.14
    shown = [0, 0, 0, 0, 0, 5, 10, 15] if seconds < 4.01 else [0, 0, 0, 0, 0, 3, 8, 13, 18]
    assert indices(path, decoder) == shown
    assert timeline(path) == "delay"


@pytest.mark.parametrize(
    ("ending", "starts"), [("ts", [0, 0, 0]), ("ts", [0, 9000, 100]), ("ts", [50, 55, 50]), ("mkv", [0, 0])]
)
def test_time_goes_on_where_the_clock_restarts(ending, starts):
    parts = [
        write(f"{k}.{ending}", range(start, start + 10), pictures=greys(range(10 * k, 10 * k + 10)))
        for k, start in enumerate(starts)
    ]
    path = Path(f"joined.{ending}")
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    assert indices(path) == list(range(0, 10 * len(starts), 5))
    assert video_seconds(path) == pytest.approx(len(starts), abs=0.01)
    assert timeline(path) == "restart"


@pytest.mark.parametrize(("name", "sound"), [("a.ts", 17), ("a.mkv", 0)])
def test_a_pause_in_the_picture_keeps_its_length(name, sound):
    path = write(name, [*range(10), *range(160, 170)], encoder={"bf": "0"})
    if sound:
        path = remux("b.ts", [path, write("sound.mp4", [], sound=sound)])
    assert indices(path) == [0, 5, *[9] * 30, 10, 15]
    assert timeline(path) is None


@pytest.mark.parametrize(("name", "codec"), [("a.ts", "libx264"), ("a.ts", "mpeg2video"), ("a.mkv", "libx264")])
def test_a_file_may_start_between_key_frames(name, codec):
    encoder = {"g": "10", "bf": "0", "sc_threshold": "0" if codec == "libx264" else "1000000000"}
    path = remux(name, [write(f"whole_{name}", range(30), codec, encoder=encoder)], skip=2)
    assert indices(path) == [10, 15, 20, 25]
    assert video_seconds(path) == pytest.approx(2, abs=0.01)
    assert timeline(path) == "cut"


@each_decoder
def test_frames_that_an_edit_list_hides_do_not_count(decoder):
    path = remux("a.mp4", [write("whole.mp4", range(30), encoder={"bf": "0"})], shift=1)
    assert indices(path, decoder) == [10, 15, 20, 25]
    assert (video_seconds(path), timeline(path)) == (pytest.approx(2), None)


def test_a_gif_keeps_its_frames_delays():
    path = write("a.gif", [0, 1, 2, 12, 13, 14, 15, 16], "gif")
    assert indices(path) == [0, 2, 2, 6]
    assert video_seconds(path) == pytest.approx(1.7, abs=0.01)


@needs_decord
def test_decord_is_refused_where_it_would_return_wrong_frames():
    two = remux("two.mkv", [write("film.mp4", range(20))] * 2, default=1)
    for path in (two, write("a.ts", range(40), encoder=GROUPS_OF_TEN)):
        with pytest.raises(UserError, match="Use the decoder pyav"):
            indices(path, "decord")


def test_an_unreadable_file_has_no_tag():
    Path("a.mp4").write_text("not a video")
    assert timeline(Path("a.mp4")) is None

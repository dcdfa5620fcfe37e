"""Decoding, and the `pixels` backbone with its cache."""

from importlib.util import find_spec
from pathlib import Path

import av
import numpy as np
import pytest
from films import STEP, noise, write

from vtgbench.api import Choice, UserError, Video
from vtgbench.api.video import Framing, frames_at, sample_clips, sample_frames, video_seconds
from vtgbench.harness.data.features import Extracted
from vtgbench.plugins.backbones.pixels import Pixels

needs_decord = pytest.mark.skipif(not find_spec("decord"), reason="decord is not installed")
each_decoder = pytest.mark.parametrize("decoder", ["pyav", pytest.param("decord", marks=needs_decord)])


def numbers(frames):
    return [round(frame.mean() / STEP) for frame in frames]


def indices(path, fps, decoder="pyav", **options):
    return numbers(sample_frames(path, fps, 32, decoder, **options))


@each_decoder
@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("é 视频.mkv", "libx264"),
        ("hevc.mp4", "libx265"),
        ("vp9.webm", "libvpx-vp9"),
    ],
)
def test_frames_are_those_on_screen_at_the_sampled_times(name, codec, decoder):
    path = write(name, range(40), codec)
    assert indices(path, 2, decoder) == list(range(0, 40, 5))
    assert indices(path, 20, decoder) == [k // 2 for k in range(80)]
    assert video_seconds(path) == pytest.approx(4, abs=0.01)


@each_decoder
@pytest.mark.parametrize(("name", "codec"), [("av1.mp4", "libsvtav1"), ("a.avi", "libx264"), ("a.ts", "libx264")])
def test_pyav_decodes_what_decord_refuses(name, codec, decoder):
    if codec not in av.codecs_available:
        pytest.skip(f"this PyAV has no {codec}")
    path = write(name, range(40), codec)
    if decoder == "pyav":
        assert indices(path, 2) == list(range(0, 40, 5))
        assert video_seconds(path) == pytest.approx(4, abs=0.01)
    else:
        with pytest.raises(UserError, match=f"{name}.*Use the decoder pyav"):
            indices(path, 2, decoder)


@each_decoder
@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_a_variable_rate_and_a_late_start_are_followed(name, decoder):
    path = write(name, [50, 51, 52, 60, 70, 71])
    assert indices(path, 2, decoder)[:5] == [0, 2, 3, 3, 4]
    assert video_seconds(path) == pytest.approx(2.2, abs=0.11)


@each_decoder
@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_a_rotated_video_comes_out_upright(turns, decoder):
    if not hasattr(av.VideoStream, "set_display_rotation"):
        pytest.skip("this PyAV cannot write a rotation")
    stored = np.zeros((64, 96, 3), np.uint8)
    stored[:32, :32] = 255
    path = write("a.mp4", range(5), pictures=[stored] * 5, rotation=90 * turns)
    [picture] = sample_frames(path, 1, Framing(None, 64), decoder)
    assert abs(picture.astype(int) - np.rot90(stored, turns)).mean() < 3


def test_a_crop_keeps_the_centre_in_its_proportions():
    stored = np.zeros((64, 96, 3), np.uint8)
    stored[:, 16:80] = 255
    path = write("a.mp4", range(5), pictures=[stored] * 5)
    [cropped], [stretched] = (sample_frames(path, 1, framing) for framing in (Framing(32, 32), Framing(32)))
    assert cropped.shape == stretched.shape == (32, 32, 3)
    assert (cropped.mean(), stretched.mean()) == pytest.approx((255, 170), abs=6)


def test_clips_middles_and_chosen_times():
    path = write("a.mp4", range(14))
    assert [numbers(clip) for clip in sample_clips(path, 5, 4, 8)] == [[0, 2, 4, 6], [8, 10, 12, 12]]
    assert indices(path, 2.5, middle=True) == [2, 6, 10]
    assert indices(path, 0.1, middle=True) == [13]
    assert numbers(frames_at(path, [0.35, 1.0, 9.0], Framing(8))) == [3, 10, 13]


@each_decoder
@pytest.mark.parametrize(("name", "sound"), [("a.mp4", 0), ("a.mp4", 4), ("a.mkv", 0), ("a.mkv", 4), ("a.avi", 0)])
def test_a_truncated_file_is_named(name, sound, decoder):
    options = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = write(name, range(40), pictures=noise(40), sound=sound, **options)
    assert len(indices(path, 2)) >= 8
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UserError, match=name):
        indices(path, 2, decoder)


@each_decoder
def test_files_without_pictures_are_named(decoder):
    Path("empty.mp4").touch()
    Path("text.mp4").write_text("<html>Not found</html>")
    write("sound.mp4", [], sound=1)
    for name, reason in [("empty.mp4", "is empty"), ("text.mp4", "Invalid data"), ("sound.mp4", "no video stream")]:
        with pytest.raises(UserError, match=f"{name}.*{reason}"):
            indices(Path(name), 2, decoder)


def test_sound_that_outlasts_the_picture_is_no_truncation():
    path = write("a.mkv", range(20), sound=5)
    assert indices(path, 2) == [0, 5, 10, 15]
    assert video_seconds(path) == pytest.approx(2, abs=0.01)


def source():
    return Extracted(Choice("backbone", "pixels"), Pixels())


def clips_of(video):
    fresh = source()
    assert fresh.available([video])
    return fresh.clips(video)


def test_features_are_cached_by_the_files_content(monkeypatch):
    path = write("a.mp4", range(40))
    first = clips_of(Video("a", 4.0, path))
    assert first.spans.tolist() == [[k / 2, (k + 1) / 2] for k in range(8)]
    with monkeypatch.context() as patch:
        patch.delattr(Pixels, "features")  # another dataset's name and duration for it need no decoding
        assert clips_of(Video("v_a", 4.1, path)).values.tolist() == first.values.tolist()
    [entry] = Path("cache/features").rglob("*.safetensors")
    entry.write_bytes(entry.read_bytes()[:50])
    assert clips_of(Video("a", 4.0, path)).values.tolist() == first.values.tolist()
    assert len(clips_of(Video("a", 2.0, write("a.mp4", range(20)))).values) == 4


def test_stored_features_keep_their_address():
    """A change here would orphan every user's cache."""
    assert source().cache.valid[0].name == "f0577aab3a98f4b22b76"


def test_a_title_that_is_not_utf_8_does_no_harm():
    with av.open("titled.mkv", "w") as container:
        container.metadata["title"] = "cafe-title"
        stream = container.add_stream("libx264", 5, width=32, height=32)
        for _ in range(5):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), "rgb24")))
        container.mux(stream.encode())
    Path("titled.mkv").write_bytes(Path("titled.mkv").read_bytes().replace(b"cafe-title", b"caf\xe9-title"))
    assert len(list(sample_frames(Path("titled.mkv"), 5, 8))) == 5

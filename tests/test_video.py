"""Decoding, and the `pixels` backbone with its cache."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from vtgbench.api import Choice, UserError, Video
from vtgbench.api.video import sample_frames
from vtgbench.harness.store import Extracted
from vtgbench.plugins.backbones.pixels import Pixels


def write(path, times, codec="libx264", **options):
    """Frame k is shown from times[k], in tenths of a second, and has the grey level 6 k."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 10)
        stream.width, stream.height, stream.pix_fmt = 48, 32, "yuv420p"
        for index, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(np.full((32, 48, 3), 6 * index, np.uint8), "rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Path(path)


def indices(path, fps):
    return [round(frame.mean() / 6) for frame in sample_frames(path, fps, 8)]


@pytest.mark.parametrize("name", ["a.mp4", "é 视频.mkv", "a.avi"])
def test_frames_are_those_on_screen_at_the_sampled_times(name):
    path = write(name, range(40))
    assert indices(path, 2) == list(range(0, 40, 5))
    assert indices(path, 20) == [k // 2 for k in range(80)]


def test_a_variable_rate_and_a_late_start_are_followed():
    assert indices(write("a.mkv", [50, 51, 52, 60, 70, 71]), 2)[:5] == [0, 2, 3, 3, 4]


def test_broken_files_are_named():
    whole = write("cut.mp4", range(40), movflags="faststart").read_bytes()
    Path("cut.mp4").write_bytes(whole[:-300])
    Path("empty.mp4").touch()
    for name in ("cut.mp4", "empty.mp4"):
        with pytest.raises(UserError, match=name):
            indices(Path(name), 2)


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
        patch.delattr(Pixels, "features")  # another dataset's duration for the same video needs no decoding
        assert clips_of(Video("a", 4.1, path)).values.tolist() == first.values.tolist()
    [entry] = Path("cache/features").rglob("*.safetensors")
    entry.write_bytes(entry.read_bytes()[:50])
    assert clips_of(Video("a", 4.0, path)).values.tolist() == first.values.tolist()
    assert len(clips_of(Video("a", 2.0, write("a.mp4", range(20)))).values) == 4


def test_stored_features_keep_their_address():
    """A change here would orphan every user's cache."""
    assert source().digest == "f0577aab3a98f4b22b76"

"""Frames of a video file, sampled by time. Times are a player's, and pictures are upright RGB."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from vtgbench.io.decoding import DECODERS, Decoder, Framing, check_decoder, video_seconds

__all__ = ["Decoder", "Framing", "check_decoder", "frames_at", "sample_clips", "sample_frames", "video_seconds"]

ROUNDING_SECONDS = 1e-3  # Matroska keeps times in milliseconds


def sample_frames(
    path: Path, fps: float, size: int | Framing, decoder: Decoder = "pyav", *, middle: bool = False
) -> Iterator[np.ndarray]:
    """Yield the frame on screen every 1 / `fps` seconds, half a step later if `middle`. There is at least one."""
    times = ((count + middle / 2) / fps for count in itertools.count())
    return _on_screen(path, times, Framing(size) if isinstance(size, int) else size, decoder, at_least=1)


def sample_clips(
    path: Path, fps: float, length: int, size: int | Framing, decoder: Decoder = "pyav"
) -> Iterator[np.ndarray]:
    """Yield consecutive clips [length, height, width, 3]. The last is filled up with its final frame."""
    frames = sample_frames(path, fps, size, decoder)
    while clip := list(itertools.islice(frames, length)):
        yield np.stack(clip + clip[-1:] * (length - len(clip)))


def frames_at(path: Path, times: Sequence[float], framing: Framing) -> list[np.ndarray]:
    """Return the frames on screen at rising `times`. Past the end, that is the last frame."""
    return list(_on_screen(path, times, framing, "pyav", at_least=len(times)))


def _on_screen(
    path: Path, times: Iterable[float], framing: Framing, decoder: Decoder, at_least: int
) -> Iterator[np.ndarray]:
    """Decode in sequence, since seeking is inexact, and convert only the frames that are asked for."""
    wanted, count = iter(times), 0
    time = next(wanted, None)
    with closing(DECODERS[decoder](path, framing)) as frames:
        for draw, end in frames:
            picture = None
            while time is not None and time < end - ROUNDING_SECONDS:
                picture = draw() if picture is None else picture
                yield picture
                time, count = next(wanted, None), count + 1
            if time is None:
                return
    for _ in range(count, at_least):
        yield draw()

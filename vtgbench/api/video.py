"""Frames of a video file, sampled by time."""

import heapq
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np

from vtgbench.api.errors import UserError

REORDER_FRAMES = 16  # the deepest reordering that H.264 and HEVC allow
TRUNCATION_SECONDS = 0.5


def sample_frames(path: Path, fps: float, size: int) -> Iterator[np.ndarray]:
    """Upright RGB frames [size, size, 3]; the k-th is the one on screen k / fps seconds after the first."""
    reformatter = av.video.reformatter.VideoReformatter()  # keeps its tables from frame to frame
    count, end = 0, 0.0
    with _opened(path) as (container, stream):
        for frame, end in _frames_with_ends(container, stream):
            picture = None
            while count / fps < end - 1e-3:
                if picture is None:
                    small = reformatter.reformat(frame, size, size, "rgb24", interpolation="AREA")
                    picture = np.rot90(small.to_ndarray(), round(frame.rotation / 90))
                yield picture
                count += 1
        stated = _stated_seconds(container, stream)
    if not count or end < stated - max(TRUNCATION_SECONDS, 0.02 * stated):
        raise UserError(f"{path} is cut short: {end:.1f} s of its {stated:.1f} s decode. Replace the file.")


def video_seconds(path: Path) -> float:
    """The length that the file's header states."""
    with _opened(path) as (container, stream):
        return _stated_seconds(container, stream) or (container.duration or 0) / av.time_base


@contextmanager
def _opened(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    try:
        with av.open(str(path.resolve())) as container:
            if not container.streams.video:
                raise UserError(f"{path} has no video stream.")
            yield container, container.streams.video[0]
    except av.FFmpegError as error:
        raise UserError(f"Cannot decode {path}: {error.strerror}. Replace the file.") from None


def _stated_seconds(container: av.container.InputContainer, stream: av.VideoStream) -> float:
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    if len(container.streams) > 1:
        return 0.0  # the container's length may be the sound's
    return (container.duration or 0) / av.time_base - (container.start_time or 0) / av.time_base


def _frames_with_ends(
    container: av.container.InputContainer, stream: av.VideoStream
) -> Iterator[tuple[av.VideoFrame, float]]:
    """Each frame with the time at which the next replaces it, counted from the first frame."""
    step = 1 / float(stream.average_rate or stream.guessed_rate or 25)
    shown, origin, since = None, 0.0, 0.0
    for frame, time in _timed_frames(container, stream, step):
        if shown is None:
            origin = time
        else:
            yield shown, time - origin
        shown, since = frame, time - origin
    if shown is not None:
        held = float(shown.duration * shown.time_base) if shown.duration and shown.time_base else step
        yield shown, since + held


def _timed_frames(
    container: av.container.InputContainer, stream: av.VideoStream, step: float
) -> Iterator[tuple[av.VideoFrame, float]]:
    """Frames leave a decoder in display order, but their timestamps may not, so those are sorted."""
    frames: deque[av.VideoFrame] = deque()
    times: list[float] = []
    time = -step
    for frame in container.decode(stream):
        time = time + step if frame.time is None else frame.time
        frames.append(frame)
        heapq.heappush(times, time)
        if len(frames) > REORDER_FRAMES:
            yield frames.popleft(), heapq.heappop(times)
    yield from zip(frames, sorted(times), strict=True)

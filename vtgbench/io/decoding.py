"""The decoders behind `api.video`. Each yields a file's frames in order, with the times at which they end."""

import heapq
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import av
import numpy as np

from vtgbench.errors import UserError
from vtgbench.io.demuxing import open_video

REORDER_FRAMES = 16  # the deepest reordering that H.264 and HEVC allow

Decoder = Literal["pyav", "decord"]
Frames = Generator[tuple[Callable[[], np.ndarray], float], None, None]


@dataclass(frozen=True)
class Framing:
    """How a frame becomes a picture. By default it is stretched to a square of `side` pixels."""

    side: int | None  # None keeps all that `short_side` leaves
    short_side: int | None = None  # scale to this and keep the proportions; the square is then cut from the centre
    interpolation: Literal["AREA", "BILINEAR", "BICUBIC"] = "AREA"

    def scaled(self, width: float, height: float) -> tuple[int, int]:
        """Return the width and height to which a frame is scaled."""
        if self.short_side is None:
            assert self.side is not None
            return self.side, self.side
        factor = self.short_side / min(width, height)
        return round(width * factor), round(height * factor)

    def cut(self, picture: np.ndarray) -> np.ndarray:
        """Cut the square from the centre of a scaled picture."""
        if self.side is None:
            return picture
        top, left = ((size - self.side) // 2 for size in picture.shape[:2])
        return picture[top : top + self.side, left : left + self.side]


def check_decoder(decoder: Decoder) -> None:
    """Raise a `UserError` if the decoder is not installed."""
    if decoder == "decord" and find_spec("decord") is None:
        raise UserError("decord is not installed. Run `pip install decord`, or leave the decoder at pyav.")


def video_seconds(path: Path) -> float:
    """Return the time at which a video's picture ends in a player."""
    with open_video(path) as video:
        seconds = video.measure()
    return seconds or max(end for _, end in _pyav(path, Framing(1)))


def timeline(path: Path) -> str | None:
    """Return a tag for a file whose times are not simply its first stream's, counted from the first frame.

    Cached features are found by the file's content and this tag, since older caches hold them at those simple times.
    It costs what `video_seconds` does. An unreadable file has no tag: decoding it names the fault.
    """
    try:
        with open_video(path) as video:
            video.measure()
            oddities = {
                "stream": not video.is_first_stream,
                "delay": video.delay,
                "restart": video.restarts,
                "cut": not video.starts_on_key_frame,
            }
    except UserError:
        return None
    return "+".join(name for name, present in oddities.items() if present) or None


def _pyav(path: Path, framing: Framing) -> Frames:
    reformatter = av.video.reformatter.VideoReformatter()  # keeps its tables from frame to frame

    def draw(frame: av.VideoFrame) -> np.ndarray:
        width, height = framing.scaled(frame.width * aspect, frame.height)
        small = reformatter.reformat(frame, width, height, "rgb24", interpolation=framing.interpolation)
        return framing.cut(np.rot90(small.to_ndarray(), round(frame.rotation / 90)))

    with open_video(path) as video:
        aspect = float(video.stream.sample_aspect_ratio or 1)
        shown, origin, delay, end = None, 0.0, 0.0, 0.0
        for frame, time in _timed_frames(video.frames(), video.step):
            if shown is None:
                origin, delay = time, video.delay
            else:
                yield partial(draw, shown), time - origin + delay
            shown, end = frame, time - origin
        if shown is not None:
            end += float(shown.duration * shown.time_base) if shown.duration and shown.time_base else video.step
            end = max(end, video.held_until - origin)
            yield partial(draw, shown), end + delay
        video.check_whole(end)


def _timed_frames(decoded: Iterator[av.VideoFrame], step: float) -> Iterator[tuple[av.VideoFrame, float]]:
    """Pair frames with their times. Frames leave a decoder in display order, but timestamps may not: sort those."""
    frames: deque[av.VideoFrame] = deque()
    times: list[float] = []
    time = -step
    for frame in decoded:
        time = time + step if frame.time is None else frame.time
        frames.append(frame)
        heapq.heappush(times, time)
        if len(frames) > REORDER_FRAMES:
            yield frames.popleft(), heapq.heappop(times)
    yield from zip(frames, sorted(times), strict=True)


def _decord(path: Path, framing: Framing) -> Frames:
    """Decode with decord. PyAV still reads the packets, so that both decoders time a file and name a bad one alike."""
    import decord

    with open_video(path) as video:
        first = next(video.frames(), None)
        if first is None:
            raise UserError(f"{path} has no frames. Replace the file.")
        width, height = framing.scaled(first.width * float(video.stream.sample_aspect_ratio or 1), first.height)
        if round(first.rotation / 90) % 2:
            width, height = height, width
    with open_video(path) as video:
        deque(video.packets(), maxlen=0)
        codec = video.stream.codec_context.codec.canonical_name
        undecodable = UserError(f"decord cannot decode {path} ({codec}). Use the decoder pyav, or replace the file.")
        # decord chooses a stream by itself, and loses frames of MPEG streams and before a key frame without a word.
        if len(video.moving) > 1 or video.is_joinable or video.restarts or not video.starts_on_key_frame:
            raise UserError(f"decord cannot follow the streams and times of {path}. Use the decoder pyav.")
        try:
            reader = decord.VideoReader(str(path.resolve()), width=width, height=height, num_threads=1)
            spans = reader.get_frame_timestamp(range(len(reader))).astype(float)
            spans = spans[spans.mean(axis=1) >= 0]  # frames that an edit list hides are listed, but not returned
            ends = np.append(spans[1:, 0], spans[-1, 1]) - spans[0, 0]
            if not (np.diff(ends, prepend=0) > 0).all():
                raise UserError(f"decord finds no times for the frames of {path}. Use the decoder pyav.")
            video.check_whole(ends[-1])
            for end in ends + video.delay:
                picture = reader.next().asnumpy()
                if picture.shape != (height, width, 3):  # it has run out of frames
                    raise undecodable
                yield partial(framing.cut, picture), end
        except (decord.DECORDError, decord.DECORDLimitReachedError, RuntimeError, StopIteration, IndexError):
            raise undecodable from None


DECODERS: dict[Decoder, Callable[[Path, Framing], Frames]] = {"pyav": _pyav, "decord": _decord}

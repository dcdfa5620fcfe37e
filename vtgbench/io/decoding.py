"""The decoders behind `api.video`. Each yields a file's frames in order, with the times at which they end."""

import heapq
import math
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import av
import numpy as np

from vtgbench.errors import UserError

# Before version 19, PyAV refuses a file whose title is not UTF-8 unless it is told not to.
LENIENT: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
REORDER_FRAMES = 16  # the deepest reordering that H.264 and HEVC allow
TRUNCATION_SECONDS = 0.5
FAR_SECONDS = 10**7  # past the end of any video

Decoder = Literal["pyav", "decord"]
Frames = Generator[tuple[Callable[[], np.ndarray], float], None, None]


@dataclass(frozen=True)
class Framing:
    """How a frame becomes a picture. By default it is stretched to a square of `side` pixels."""

    side: int | None  # None keeps all that `short_side` leaves
    short_side: int | None = None  # scale to this and keep the proportions; the square is then cut from the centre
    interpolation: Literal["AREA", "BILINEAR", "BICUBIC"] = "AREA"

    def scaled(self, width: float, height: float) -> tuple[int, int]:
        if self.short_side is None:
            assert self.side is not None
            return self.side, self.side
        factor = self.short_side / min(width, height)
        return round(width * factor), round(height * factor)

    def cut(self, picture: np.ndarray) -> np.ndarray:
        if self.side is None:
            return picture
        top, left = ((size - self.side) // 2 for size in picture.shape[:2])
        return picture[top : top + self.side, left : left + self.side]


def check_decoder(decoder: Decoder) -> None:
    if decoder == "decord" and find_spec("decord") is None:
        raise UserError("decord is not installed. Run `pip install decord`, or leave the decoder at pyav.")


def video_seconds(path: Path) -> float:
    """The length of the picture. The last packets tell it, for a header may state none, or too little."""
    with _opened(path) as (container, stream):
        seconds = _stream_seconds(stream)
        if stream.start_time is not None and stream.time_base and container.format.name != "avi":
            with suppress(av.FFmpegError):  # a file that cannot seek is read through
                container.seek(stream.start_time + round(FAR_SECONDS / stream.time_base), stream=stream)
            # With reordered frames at a variable rate, an MP4 packet's duration is not that of its frame.
            longest = 1 / float(stream.guessed_rate or 25) if seconds else math.inf
            ends = (_packet_end(packet, longest) for packet in container.demux(stream) if not packet.is_discard)
            seconds = max(seconds, max(ends, default=0.0) - float(stream.start_time * stream.time_base))
    return seconds or max(end for _, end in _pyav(path, Framing(1)))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    try:
        if path.is_file() and not path.stat().st_size:
            raise UserError(f"{path} is empty. Replace the file.")
        # A playlist under a video's name must not reach the network.
        options = {"protocol_whitelist": "file"}
        with av.open(str(path.resolve()), container_options=options, **LENIENT) as container:
            cover = av.stream.Disposition.attached_pic
            stream = next((each for each in container.streams.video if not each.disposition & cover), None)
            if stream is None:
                raise UserError(f"{path} has no video stream. Replace the file.")
            yield container, stream
    except av.FFmpegError as error:
        raise UserError(f"Cannot decode {path}: {error.strerror}. Replace the file.") from None


def _stream_seconds(stream: av.VideoStream) -> float:
    return float(stream.duration * stream.time_base) if stream.duration and stream.time_base else 0.0


def _packet_end(packet: av.Packet, longest: float = math.inf) -> float:
    if packet.pts is None or packet.time_base is None:
        return 0.0
    return float(packet.pts * packet.time_base) + min(float((packet.duration or 0) * packet.time_base), longest)


def _check_whole(path: Path, found: float, stated: float) -> None:
    """A decoder ends a truncated file without an error."""
    if found <= 0 or found < stated - max(TRUNCATION_SECONDS, 0.02 * stated):
        raise UserError(f"{path} is cut short: {found:.1f} s of its {stated:.1f} s decode. Replace the file.")


def _whole_packets(path: Path, container: av.container.InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    """The stream's packets. Where only the file states a length, which may be the sound's, any stream may reach it."""
    reach = 0.0
    for packet in container.demux(*([stream] if stream.duration else [])):
        if not stream.duration:
            reach = max(reach, _packet_end(packet))
        if packet.stream is stream:
            yield packet
    if reach and container.duration:
        _check_whole(path, reach, container.duration / av.time_base)


def _stated_seconds(container: av.container.InputContainer, stream: av.VideoStream) -> float:
    if container.format.name == "avi" and stream.time_base:  # FFmpeg fits an AVI's duration to what is left of it
        return max(_stream_seconds(stream), float(stream.frames * stream.time_base))
    return _stream_seconds(stream)


def _pyav(path: Path, framing: Framing) -> Frames:
    reformatter = av.video.reformatter.VideoReformatter()  # keeps its tables from frame to frame

    def draw(frame: av.VideoFrame) -> np.ndarray:
        width, height = framing.scaled(frame.width * aspect, frame.height)
        small = reformatter.reformat(frame, width, height, "rgb24", interpolation=framing.interpolation)
        return framing.cut(np.rot90(small.to_ndarray(), round(frame.rotation / 90)))

    with _opened(path) as (container, stream):
        aspect = float(stream.sample_aspect_ratio or 1)
        step = 1 / float(stream.average_rate or stream.guessed_rate or 25)
        shown, origin, end = None, 0.0, 0.0
        for frame, time in _timed_frames(_whole_packets(path, container, stream), step):
            if shown is None:
                origin = time
            else:
                yield partial(draw, shown), time - origin
            shown, end = frame, time - origin
        if shown is not None:
            end += float(shown.duration * shown.time_base) if shown.duration and shown.time_base else step
            yield partial(draw, shown), end
        _check_whole(path, end, _stated_seconds(container, stream))


def _timed_frames(packets: Iterator[av.Packet], step: float) -> Iterator[tuple[av.VideoFrame, float]]:
    """Frames leave a decoder in display order, but their timestamps may not, so those are sorted."""
    frames: deque[av.VideoFrame] = deque()
    times: list[float] = []
    time = -step
    for packet in packets:
        for frame in packet.decode():
            assert isinstance(frame, av.VideoFrame)
            time = time + step if frame.time is None else frame.time
            frames.append(frame)
            heapq.heappush(times, time)
            if len(frames) > REORDER_FRAMES:
                yield frames.popleft(), heapq.heappop(times)
    yield from zip(frames, sorted(times), strict=True)


def _decord(path: Path, framing: Framing) -> Frames:
    """PyAV still reads the header, so that both decoders name a bad file alike."""
    import decord

    with _opened(path) as (container, stream):
        stated, codec = _stated_seconds(container, stream), stream.codec_context.codec.canonical_name
        deque(_whole_packets(path, container, stream), maxlen=0)
    with _opened(path) as (container, stream):
        first = next(container.decode(stream), None)
        if first is None:
            raise UserError(f"{path} has no frames. Replace the file.")
        width, height = framing.scaled(first.width * float(stream.sample_aspect_ratio or 1), first.height)
        if round(first.rotation / 90) % 2:
            width, height = height, width
    try:
        reader = decord.VideoReader(str(path.resolve()), width=width, height=height, num_threads=1)
        spans = reader.get_frame_timestamp(range(len(reader))).astype(float)
        ends = np.append(spans[1:, 0], spans[-1, 1]) - spans[0, 0]
        if not (np.diff(ends, prepend=0) > 0).all():
            raise UserError(f"decord finds no times for the frames of {path}. Use the decoder pyav.")
        _check_whole(path, ends[-1], stated)
        for end in ends:
            yield partial(framing.cut, reader.next().asnumpy()), end
    except (decord.DECORDError, decord.DECORDLimitReachedError, RuntimeError, StopIteration):
        raise UserError(f"decord cannot decode {path} ({codec}). Use the decoder pyav, or replace the file.") from None


DECODERS: dict[Decoder, Callable[[Path, Framing], Frames]] = {"pyav": _pyav, "decord": _decord}

"""Opens a video file as a player would: it chooses the picture's stream, and puts its packets on one clock."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from vtgbench.errors import UserError

# Before version 19, PyAV refuses a file whose title is not UTF-8 unless it is told not to.
LENIENT: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
JOINABLE_FORMATS = ("mpegts", "mpeg")  # their clock may jump anywhere, and no header says so
JITTER_SECONDS = 0.2  # encoders' delays shift the sound against the picture by less than this
JUMP_SECONDS = 10  # as in FFmpeg, a longer gap is a new clock and not a pause
PROGRAMME_SECONDS = 60  # in an MPEG stream, sound that starts earlier than this belongs to another programme
TRUNCATION_SECONDS = 0.5
FAR_SECONDS = 10**7  # past the end of any video
PROBE_PACKETS = 1000


@contextmanager
def open_video(path: Path) -> Iterator["Demuxer"]:
    """Open a video file. FFmpeg's errors within the block become `UserError`s."""
    try:
        if path.is_file() and not path.stat().st_size:
            raise UserError(f"{path} is empty. Replace the file.")
        with _open(path) as container:
            yield Demuxer(path, container)
    except av.FFmpegError as error:
        raise UserError(f"Cannot decode {path}: {error.strerror}. Replace the file.") from None


def _open(path: Path) -> InputContainer:
    # A playlist under a video's name must not reach the network.
    return av.open(str(path.resolve()), container_options={"protocol_whitelist": "file"}, **LENIENT)


def _moving_streams(path: Path, streams: list[av.VideoStream]) -> list[av.VideoStream]:
    """Leave out the streams that hold one still picture, unless all do."""
    if len(streams) == 1:
        return streams
    with _open(path) as container:
        packets = itertools.islice(container.demux(*(container.streams[each.index] for each in streams)), PROBE_PACKETS)
        counts = Counter(packet.stream_index for packet in packets if packet.size)
    return [stream for stream in streams if counts[stream.index] > 1] or streams


def _seconds(ticks: int | None, timed: Any) -> float:
    """Convert a time in the units of a stream or a packet. An unknown time is 0."""
    return float(ticks * timed.time_base) if ticks and timed.time_base else 0.0


class Demuxer:
    """One pass over the packets of a file's picture. Times are in seconds, on the clock that the file starts with."""

    def __init__(self, path: Path, container: InputContainer) -> None:
        self.path, self.container = path, container
        cover = av.stream.Disposition.attached_pic
        streams = [stream for stream in container.streams.video if not stream.disposition & cover]
        if not streams:
            raise UserError(f"{path} has no video stream. Replace the file.")
        self.moving = _moving_streams(path, streams)
        defaults = [stream for stream in self.moving if stream.disposition & av.stream.Disposition.default]
        self.stream = (defaults or self.moving)[0]
        self.is_joinable = container.format.name in JOINABLE_FORMATS
        self.is_first_stream = self.stream is streams[0]
        self.step = 1 / float(self.stream.average_rate or self.stream.guessed_rate or 25)  # from frame to frame
        self.start: float | None = None  # of the first frame, once that is known
        self.starts_on_key_frame: bool | None = None
        self.restarts = 0  # of the clock, so far
        self.held_until = -math.inf  # the end of the last packet that only repeats a frame

    @property
    def delay(self) -> float:
        """How long the sound plays before the first frame. It is known once a frame has been decoded."""
        sounds = [
            _seconds(each.start_time, each) for each in self.container.streams.audio if each.start_time is not None
        ]
        if self.start is None or not sounds:
            return 0.0
        if self.is_joinable:
            start = min((sound for sound in sounds if sound > self.start - PROGRAMME_SECONDS), default=self.start)
        else:
            start = max(min(sounds), 0.0)  # sound before zero is not played
        return self.start - start if self.start - start > JITTER_SECONDS else 0.0

    def frames(self) -> Iterator[av.VideoFrame]:
        """Decode the picture from its first frame that can be decoded."""
        for packet in self.packets():
            yield from self._decode(packet)

    def _decode(self, packet: av.Packet) -> list[Any]:
        if self.start is not None:
            return packet.decode()
        try:
            frames: list[Any] = packet.decode()
        except av.FFmpegError:
            if packet.is_keyframe:
                raise
            return []  # it needs a key frame from before the file's start
        if frames:
            self.start = frames[0].time or 0.0
        return frames

    def packets(self, check: bool = True) -> Iterator[av.Packet]:
        """Yield the picture's packets. Where the clock restarts or jumps, their times go on from the last frame.

        With `check`, a file whose packets end early is refused.
        """
        stream, joinable = self.stream, self.is_joinable
        clock = _Clock(stream, self.step, joinable)
        reach = 0.0
        # Where only the file states a length, which may be the sound's, any stream may reach it.
        for packet in self.container.demux(*([stream] if stream.duration and not joinable else [])):
            if not stream.duration and packet.pts is not None:
                reach = max(reach, _seconds(packet.pts + (packet.duration or 0), packet))
            if packet.stream is not stream:
                clock.note_sound(packet)
                continue
            if self.starts_on_key_frame is None:
                self._note_start(packet)
            self.restarts += clock.correct(packet)
            if packet.size or packet.pts is None:
                yield packet
            else:  # a decoder would take an empty packet for the end of the stream
                self.held_until = _seconds(packet.pts, packet) + self.step
        if check and reach and self.container.duration:
            self._check_reach(reach, self.container.duration / av.time_base)

    def _note_start(self, packet: av.Packet) -> None:
        self.starts_on_key_frame = packet.is_keyframe
        if packet.is_keyframe:
            self.start = _seconds(self.stream.start_time if packet.is_discard else packet.pts, self.stream)

    def _undecodable_seconds(self) -> float:
        """Return the time from the stream's stated start to its first frame."""
        gap = (self.start or 0.0) - _seconds(self.stream.start_time, self.stream)
        return gap if self.start is not None and (gap > JITTER_SECONDS or not self.starts_on_key_frame) else 0.0

    def check_whole(self, decoded: float) -> None:
        """Refuse a truncated file, which a decoder ends without an error. `decoded` counts from the first frame."""
        stated = _seconds(self.stream.duration, self.stream)
        if self.container.format.name == "avi":  # FFmpeg fits an AVI's duration to what is left of it
            stated = max(stated, _seconds(self.stream.frames, self.stream))
        self._check_reach(decoded, stated - self._undecodable_seconds())

    def _check_reach(self, found: float, stated: float) -> None:
        is_short = found < stated - max(TRUNCATION_SECONDS, 0.02 * stated)
        if found <= 0 or (is_short and not self.restarts):
            raise UserError(f"{self.path} is cut short: {found:.1f} s of its {stated:.1f} s decode. Replace the file.")

    def measure(self) -> float:
        """Return the time at which the picture ends in a player, or 0 if only decoding all of it can tell.

        The last packets are read, for a header may state no length or too little. MPEG streams are read through.
        """
        stream = self.stream
        length = _seconds(stream.duration, stream)
        packets = self.packets(check=False)
        for packet in packets:
            if self.start is not None or self._decode(packet):
                packets = itertools.chain([packet], packets)
                break
        if stream.start_time is not None and stream.time_base and self.container.format.name != "avi":
            if not self.is_joinable:
                with suppress(av.FFmpegError):  # a file that cannot seek is read through
                    self.container.seek(stream.start_time + round(FAR_SECONDS / stream.time_base), stream=stream)
                    packets = self.packets(check=False)
            # With reordered frames at a variable rate, an MP4 packet's duration is not that of its frame.
            longest = 1 / float(stream.guessed_rate or 25) if length else math.inf
            ends = (
                _seconds(packet.pts, packet) + min(_seconds(packet.duration, packet), longest)
                for packet in packets
                if packet.pts is not None and not packet.is_discard
            )
            found = max(ends, default=-math.inf) - _seconds(stream.start_time, stream)
            length = found if self.restarts else max(length, found)
        return length - self._undecodable_seconds() + self.delay if length else 0.0


class _Clock:
    """Moves the times of a stream's packets, so that they go on without a break where its clock restarts or jumps."""

    def __init__(self, stream: av.VideoStream, step: float, joinable: bool) -> None:
        self.joinable = joinable
        self.second = float(1 / stream.time_base) if stream.time_base else 1.0  # all below is in the stream's ticks
        self.step = round(step * self.second)
        self.shift = 0
        self.latest: int | None = None  # the start of the latest frame so far
        self.end = 0  # of that frame
        self.decoded = -math.inf  # the last packet's decoding time
        self.first = 0  # the start of the first frame
        self.sound = 0.0  # the length of all sound so far

    def note_sound(self, packet: av.Packet) -> None:
        """Count another stream's packet, for a picture that pauses while the sound goes on has not jumped."""
        if packet.stream and packet.stream.type == "audio":
            self.sound += _seconds(packet.duration, packet) * self.second

    def correct(self, packet: av.Packet) -> bool:
        """Put the next packet on the clock. Return whether the file's own clock broke just before it."""
        if (pts := packet.pts) is None or packet.is_discard:
            return False
        dts = packet.dts
        if broke := self._breaks(pts + self.shift, None if dts is None else dts + self.shift, packet.is_keyframe):
            self.shift, self.decoded = self.end - pts, -math.inf
        if self.shift:
            packet.pts = pts = pts + self.shift
        if dts is not None:
            self.decoded = dts + self.shift
        if self.latest is None:
            self.first = pts
        if self.latest is None or pts > self.latest:
            self.latest, self.end = pts, pts + (packet.duration or self.step)
        return broke

    def _breaks(self, pts: int, dts: int | None, is_key: bool) -> bool:
        if self.latest is None:
            return False
        jitter = JITTER_SECONDS * self.second
        if is_key and pts < self.latest - jitter:  # only other frames are stored out of order
            return True
        if not self.joinable or dts is None:
            return False
        gap = dts - self.end
        sound_goes_on = self.first + self.sound > self.end + gap / 2
        return dts < self.decoded - jitter or (gap > JUMP_SECONDS * self.second and not sound_goes_on)

"""The `features` backbone: features that were extracted elsewhere."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import MinLen

from vtgbench.api import Backbone, Clips, Positive, UserError, Video
from vtgbench.errors import Problems
from vtgbench.io.padding import Padding, unpadded_length
from vtgbench.plugins.backbones.feature_files import ARRAY_SUFFIXES, FeatureFiles, Stream, as_rows

JOIN_SLACK_ROWS = 2
JOIN_SLACK_SHARE = 0.05
RATE_TOLERANCE = 0.01  # between a typed rate and an export's


class Features(Backbone):
    """Features that were extracted elsewhere, read from HDF5 files or from folders of arrays.

    Args:
        path: one for each stream. Streams are joined side by side in this order, and cut to the shortest.
        key: which array to read, where a video has several.
        rate: rows per second. An export knows its own. Otherwise a video's rows are spread evenly over its duration.
        capped: how long videos were limited to a number of rows: `cut` off, or `pooled` over the whole video.
        padding: what was appended to short videos, and is dropped: `zeros`, `repeats` of the last row, or `none`.
        unit_streams: scale each stream's rows to unit length before they are joined.
        label: the name in tables.
    """

    extracts = False

    def __init__(
        self,
        *,
        path: Annotated[tuple[Path, ...], MinLen(1)],
        key: str | None = None,
        rate: Positive | None = None,
        capped: Literal["cut", "pooled"] | None = None,
        padding: Padding | None = None,
        unit_streams: bool = False,
        label: str | None = None,
    ) -> None:
        self.sources = [FeatureFiles(each, key) for each in path]
        self.key, self.rate, self.capped, self.padding, self.unit_streams = key, rate, capped, padding, unit_streams
        self.label = label or " + ".join(each.absolute().stem for each in path)

    def check(self) -> None:
        problems = Problems()
        for source in self.sources:
            with problems.caught():
                if not source.path.exists():
                    raise UserError(
                        f"The features {source.path} are missing. Put there an HDF5 file with an array per "
                        "video, or a folder of VIDEO.npy, .npz or .pt files; or correct the path."
                    )
                if source.example() is None:
                    raise UserError(f"{source.path} is empty: it has no array, .npy, .npz or .pt for any video.")
        problems.check()

    def detail(self) -> str:
        return self.label

    def locate(self, video: Video) -> list[Path]:
        found = [source.files(video.id) for source in self.sources]
        return list(dict.fromkeys(file for files in found for file in files)) if all(found) else []

    def advice(self, video: Video) -> str:
        source = next(source for source in self.sources if not source.entry(video.id))
        return f"Add them to {source.path}, whose entries look like '{source.example()}'."

    def features(self, video: Video) -> Clips:
        streams = [source.read(video.id) for source in self.sources]
        return self._clips(video, streams, self._row_seconds(streams), _spans(streams))

    def layout(self, video: Video) -> dict[str, Any]:
        """Return the streams' widths and what is known of the rows' times. The length audit reads it too."""
        streams = [source.read(video.id) for source in self.sources]
        row_seconds, spans = self._row_seconds(streams), _spans(streams)
        return {
            "widths": [stream.values.shape[1] for stream in streams],
            "row_seconds": row_seconds,
            "exported": row_seconds is not None or spans is not None,
            "uneven": spans is not None and not np.allclose(spans, Clips.evenly(spans, spans[-1, 1]).spans),
            "rate": self.rate,
            "capped": self.capped,
            "padding": self.padding,
        }

    def given_features(self, video: Video, given: Sequence[np.ndarray | Path], layout: Mapping[str, Any]) -> Clips:
        streams = [self._read_given(video, each) for each in given]
        row_seconds = spans = None
        if layout.get("exported"):  # otherwise training knew no exported times, and so they are not used here
            row_seconds, spans = self._row_seconds(streams, layout["row_seconds"]), _spans(streams)
        if layout.get("uneven") and spans is None:
            raise UserError("This run's rows have times of their own. Name an export of the video with features=.")
        return self._clips(video, self._as_trained(streams, layout.get("widths")), row_seconds, spans)

    def _read_given(self, video: Video, given: np.ndarray | Path) -> Stream:
        """Read an array, one video's file, or the video's entry in an HDF5 file or a folder."""
        if not isinstance(given, Path):
            stream = Stream(as_rows(given, "The features"))
        elif not given.exists():
            raise UserError(f"The features {given} are missing. Correct features=.")
        elif given.suffix in ARRAY_SUFFIXES and given.is_file():
            stream = FeatureFiles(given.parent, self.key).read_entry(given.name, "The features")
        else:
            source = FeatureFiles(given, self.key)
            example = source.example()
            if not (video.id and source.entry(video.id)):
                raise UserError(
                    f"{given} holds features by video, such as '{example}', and has none for '{video.id}'. "
                    "Name the video with video=ID."
                )
            stream = source.read(video.id)
        if stream.values.ndim != 2 or not stream.values.size or not np.isfinite(stream.values).all():
            place = f" in {given}" if isinstance(given, Path) else ""
            raise UserError(f"The features{place} are not one array of finite numbers, rows x dimensions.")
        return stream

    def _as_trained(self, streams: list[Stream], widths: list[int] | None) -> list[Stream]:
        """Return the given streams as training had them, taking apart an array that is already joined."""
        count, found = len(self.sources), [stream.values.shape[1] for stream in streams]
        joined = len(streams) == 1 and count > 1
        if joined and widths and found == [sum(widths)]:
            return [Stream(part) for part in np.split(streams[0].values, np.cumsum(widths)[:-1], axis=1)]
        if widths and found != widths:
            have, had = (" + ".join(map(str, each)) for each in (found, widths))
            raise UserError(f"The features have {have} dimensions, and this run's had {had} ({self.label}).")
        if len(streams) != count and (self.unit_streams or not joined):
            raise UserError(f"This run was trained on {self.label}. Give features= {count} in all, one for each.")
        return streams

    def _row_seconds(self, streams: list[Stream], trained: float | None = None) -> float | None:
        """Return the length of a row that exports record, which must agree with each other and with `rate`."""
        lengths = [seconds for seconds in (trained, *(stream.row_seconds for stream in streams)) if seconds]
        if not lengths:
            return None
        if not math.isclose(min(lengths), max(lengths)):
            raise UserError(
                f"Rows of {min(lengths):g} s and of {max(lengths):g} s cannot be used together as {self.label}. "
                "Export all of them at one rate."
            )
        if self.rate and abs(self.rate * lengths[0] - 1) > RATE_TOLERANCE:
            raise UserError(
                f"{self.label} was exported with {1 / lengths[0]:g} rows per second, not {self.rate:g}. "
                "Leave out the setting 'rate'."
            )
        return lengths[0]

    def _clips(self, video: Video, streams: list[Stream], row_seconds: float | None, spans: np.ndarray | None) -> Clips:
        """Join a video's streams and give the rows their times. Training and prediction share this."""
        values = self._join(video, [stream.values for stream in streams])
        if spans is not None:
            return Clips(values, spans[: len(values)])
        return Clips.evenly(values, len(values) * row_seconds if row_seconds else self._seconds(video, len(values)))

    def _join(self, video: Video, parts: list[np.ndarray]) -> np.ndarray:
        if self.padding:
            parts = [part[: unpadded_length(part, self.padding)] for part in parts]
        if self.unit_streams:
            parts = [part / np.linalg.norm(part.astype("f4"), axis=-1, keepdims=True).clip(1e-12) for part in parts]
        if len(parts) == 1:
            return parts[0]
        counts = [len(part) if part.ndim == 2 else 0 for part in parts]
        if not min(counts) or max(counts) - min(counts) > max(JOIN_SLACK_ROWS, JOIN_SLACK_SHARE * max(counts)):
            shapes = " and ".join(str(part.shape) for part in parts)
            raise UserError(f"The streams of video {video.id} cannot be joined: their shapes are {shapes}.")
        return np.concatenate([part[: min(counts)] for part in parts], axis=1)

    def _seconds(self, video: Video, rows: int) -> float:
        """Return the time that a video's rows cover."""
        if self.rate and self.capped != "pooled":
            return rows / self.rate
        if self.capped == "cut":
            raise UserError("Features that were cut need their rows per second. Give it as the setting 'rate'.")
        duration = video.duration or self._duration(video)
        if self.rate and rows + 1 >= duration * self.rate:  # too short to have been pooled
            return rows / self.rate
        return duration

    def _duration(self, video: Video) -> float:
        if video.path and video.path.is_file():
            from vtgbench.api.video import video_seconds  # PyAV is slow to import

            return video_seconds(video.path)
        other_way = "" if self.capped else ", or give the features' rows per second as the setting 'rate'"
        raise UserError(
            f"The rows of {self.label} are spread over each video's duration, which is not known. "
            f"Supply the video file (`predict` also takes duration=){other_way}."
        )


def _spans(streams: list[Stream]) -> np.ndarray | None:
    """Return the rows' own times, from the first stream that was exported with them."""
    return next((stream.spans for stream in streams if stream.spans is not None), None)

"""The base class of datasets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from vtgbench.api.plugin import Plugin
from vtgbench.api.records import Detection, Download, Measures, Query, Role, Video
from vtgbench.api.task import DEFAULT_TASK


class Dataset(Plugin):
    """Annotations. One training serves all test splits."""

    splits: Mapping[str, Role]
    streams: ClassVar[bool] = False  # True: too large to hold, and for pre-training only, through `stream`
    task_name: ClassVar[str] = DEFAULT_TASK
    measures: Measures = Measures()
    family: ClassVar[str | None] = None  # the dataset whose recipe sections apply where this one has none
    redivides: ClassVar[str | None] = None  # the benchmark whose videos it divides anew between training and test
    video_source: ClassVar[str] = "the dataset's videos"  # completes "Get ..."
    feature_source: ClassVar[str | None] = None  # the features that papers use, likewise

    def files(self, split: str) -> Iterable[Download]:
        """The published files that a split is read from. The harness fetches those that are absent."""
        return ()

    def downloads(self) -> Iterable[Download]:
        return dict.fromkeys(file for split in self.splits for file in self.files(split))

    def videos(self, split: str) -> Iterable[Video]:
        raise NotImplementedError

    def queries(self, split: str) -> Iterable[Query]:
        raise NotImplementedError

    def narration(self, split: str) -> Iterable[Query]:
        """Timed subtitles that came with the videos, as opposed to labels made for the task."""
        return ()

    def stream(self) -> Iterable[tuple[Video, Iterable[Query]]]:
        """Each video with its narration. A duration of 0 is taken from the video's features."""
        raise NotImplementedError

    def detections(self, video: Video) -> Sequence[Detection]:
        """What a detector saw in the video, if that comes with the dataset. It is no label for the task."""
        return ()

    def prepare_videos(self) -> None:
        """Put the video files in place, if the dataset can. Called only when a backbone needs them."""

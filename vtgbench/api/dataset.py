"""The base class of datasets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from vtgbench.api.plugin import Plugin
from vtgbench.api.records import Detection, Download, Measures, Query, Role, Video
from vtgbench.api.task import DEFAULT_TASK


class Dataset(Plugin):
    """Videos and labelled queries, in named splits. One training serves all of its test splits."""

    splits: Mapping[str, Role]
    streams: ClassVar[bool] = False  # True: too large to hold, and for pre-training only, through `stream`
    task_name: ClassVar[str] = DEFAULT_TASK
    measures: Measures = Measures()
    family: ClassVar[str | None] = None  # the dataset whose recipe sections apply where this one has none
    redivides: ClassVar[str | None] = None  # the benchmark whose videos it divides anew between training and test
    video_source: ClassVar[str] = "the dataset's videos"  # completes "Get ..."
    feature_source: ClassVar[str | None] = None  # the features that papers use; also completes "Get ..."

    def files(self, split: str) -> Iterable[Download]:
        """List the published files that a split is read from. The harness fetches those that are absent."""
        return ()

    def downloads(self) -> Iterable[Download]:
        return dict.fromkeys(file for split in self.splits for file in self.files(split))

    def videos(self, split: str) -> Iterable[Video]:
        """List the videos of a split."""
        raise NotImplementedError

    def queries(self, split: str) -> Iterable[Query]:
        """List the queries of a split, with their labels in seconds."""
        raise NotImplementedError

    def narration(self, split: str) -> Iterable[Query]:
        """List the timed subtitles that came with a split's videos. They are not labels made for the task."""
        return ()

    def stream(self) -> Iterable[tuple[Video, Iterable[Query]]]:
        """Yield each video with its narration. A duration of 0 is taken from the video's features."""
        raise NotImplementedError

    def detections(self, video: Video) -> Sequence[Detection]:
        """List the objects that a detector saw in the video, if those come with the dataset."""
        return ()

    def prepare_videos(self) -> None:
        """Put the video files in place, if the dataset can. Called only when a backbone needs them."""

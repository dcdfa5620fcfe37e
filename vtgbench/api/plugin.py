"""Base classes of the plugins that need no torch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from vtgbench.api.records import Clips, Download, Measures, Query, Role, Video
from vtgbench.api.settings import Choice, Scale, Training

if TYPE_CHECKING:
    from torch import Tensor

    from vtgbench.api.models import Head, Inputs

OWN_CAPTIONS = "train"
OWN_NARRATION = "narration"


class Plugin:
    """What all four kinds share. A constructor is cheap, since planning builds every plugin of a sweep."""

    version: ClassVar[int] = 1  # raise it when the same settings give another output

    def check(self) -> None:
        """Raise a `UserError` for whatever is missing, saying what to get and where to put it."""

    def downloads(self) -> Iterable[Download]:
        """What `vtgbench fetch` gets."""
        return ()

    def fingerprint(self) -> dict[str, Any]:
        """Whatever decides the output besides the settings and the files they name: weights, a decoder."""
        return {}

    def detail(self) -> str:
        """What tables print beside the name."""
        return ""


class Dataset(Plugin):
    """Annotations. One training serves all test splits."""

    splits: Mapping[str, Role]
    measures: Measures = Measures()
    family: ClassVar[str | None] = None  # the dataset whose recipe sections apply where this one has none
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

    def prepare_videos(self) -> None:
        """Put the video files in place, if the dataset can. Called only when a backbone needs them."""


@dataclass(frozen=True)
class Pretraining:
    """A model that the harness trains over a base backbone, caches and hands to `Backbone.transform`."""

    base: Choice
    corpus: Choice  # a dataset, or the keyword OWN_CAPTIONS or OWN_NARRATION for the run's training videos
    text: Choice
    head: Callable[[Inputs], Head]
    training: Training
    scale: Scale = "standard"
    seed: int = 0
    afterwards: tuple[str, ...] = ()  # the backbone's settings that only `transform` uses


class Backbone(Plugin):
    """Turns a video into a sequence of features. It is frozen while a head trains."""

    extracts: ClassVar[bool] = True  # it reads video files, and the harness caches what it returns

    def locate(self, video: Video) -> list[Path]:
        """The files that this video's features come from; none if any is absent."""
        return [video.path] if video.path and video.path.is_file() else []

    def advice(self, video: Video) -> str:
        """For a backbone that reads no video files: where this video's features should be put."""
        return ""

    def features(self, video: Video) -> Clips:
        """What `extracts` is cached by the file's content, so it may not depend on `video.duration`."""
        raise NotImplementedError

    def pretraining(self) -> Pretraining | None:
        """A backbone that returns a plan here has `transform` in place of `features`."""
        return None

    def transform(self, head: Head, rows: Tensor) -> Tensor:
        """One video's base features [n, D] through the pre-trained head: [n, D']."""
        raise NotImplementedError

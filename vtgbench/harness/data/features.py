"""The feature store: where each video's features come from, and the cache that holds them."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from vtgbench.api import Backbone, Choice, Clips, UserError, Video
from vtgbench.api.digests import digest, file_digest, file_digests
from vtgbench.harness.identity import identify, label
from vtgbench.io.cache import cache_folder
from vtgbench.io.files import replacing

FEATURES_FORMAT = 1


class Source:
    """Features of any video, computed at most once if `cached`."""

    label: str
    detail: str  # how a backbone on top of this one names it
    cached: bool = True
    lasting: bool = True  # False: made up on the spot, so it has no digests and nothing about it is kept
    uses_timestamps: bool = False

    @property
    def digest(self) -> str:
        """Of everything that decides the features, apart from the video."""
        raise NotImplementedError

    @property
    def stored_as(self) -> str:
        """Names the features in the cache, once `prepare` has run."""
        return self.digest

    @property
    def root(self) -> "Extracted":
        """The source that reads files, at the bottom of any pre-trained ones."""
        raise NotImplementedError

    @property
    def corpus_videos(self) -> list[Video]:
        """The videos that pre-training reads."""
        return []

    def key(self, video: Video) -> str:
        """A digest of what is read for this video."""
        raise NotImplementedError

    def compute(self, video: Video) -> Clips:
        raise NotImplementedError

    def prepare(self) -> dict[str, Any] | None:
        """Do the pre-training that `compute` needs, if any, and return its record."""
        return None

    def digest_of(self, videos: Sequence[Video]) -> str:
        return digest([self.digest, [(video.id, self.key(video)) for video in videos]])

    def place(self, video: Video) -> Path:
        """Where the cache keeps this video's features."""
        return cache_folder() / "features" / f"v{FEATURES_FORMAT}" / self.stored_as / f"{self.key(video)}.safetensors"

    def holds(self, video: Video) -> bool:
        """Whether they are there, and whole."""
        try:
            with safe_open(self.place(video), "np"):
                return True
        except (FileNotFoundError, SafetensorError):
            return False

    def clips(self, video: Video) -> Clips:
        if not self.cached:
            return self._checked(video, self.compute(video))
        try:
            return Clips(**load_file(self.place(video)))
        except (FileNotFoundError, SafetensorError):  # absent, or torn by a power cut
            return self.store(video, self.compute(video))

    def store(self, video: Video, clips: Clips) -> Clips:
        clips = self._checked(video, clips)
        with replacing(self.place(video), durable=False) as scratch:
            save_file({"values": clips.values, "spans": clips.spans}, scratch)
        return clips

    def _checked(self, video: Video, clips: Clips) -> Clips:
        values, spans = np.asarray(clips.values), np.asarray(clips.spans, np.float64)
        if values.ndim != 2 or not values.size:
            fault = f"are {'not rows x dimensions' if values.size else 'empty'}: their shape is {values.shape}"
        elif not (finite := np.isfinite(values).all(1)).all():
            fault = f"hold NaN or infinity, first in row {finite.argmin()}"
        elif spans.shape != (len(values), 2) or not (np.diff(spans.sum(1), prepend=-np.inf) > 0).all():
            fault = "do not come with one span per row, in order of time"
        else:
            return Clips(np.ascontiguousarray(values), np.ascontiguousarray(spans))
        raise UserError(f"The features of video {video.id}, from {self.label}, {fault}. Extract them again.")


class Extracted(Source):
    """A backbone that reads files: videos, or features made elsewhere."""

    def __init__(self, choice: Choice, backbone: Backbone) -> None:
        self.choice, self.backbone = choice, backbone
        self.cached = backbone.extracts
        self.label = label(choice, backbone.detail())
        self.detail = f"{backbone.detail()} {choice.name}".strip()
        self._files: dict[Video, list[Path]] = {}
        self._digests: dict[Path, str] = {}
        self._keys: dict[Video, str] = {}

    @cached_property
    def digest(self) -> str:
        return digest(identify(self.choice, self.backbone, for_cache=True))

    @property
    def root(self) -> "Extracted":
        return self

    def available(self, videos: Sequence[Video]) -> set[str]:
        """The ids of the videos whose files are there. These videos are remembered, for planning asks often."""
        self._files |= {video: self.backbone.locate(video) for video in videos if video not in self._files}
        return {video.id for video in videos if self._files[video]}

    def key(self, video: Video) -> str:
        """A video file counts by its content alone, so that it is found again under any name and in any dataset."""
        if video in self._keys:
            return self._keys[video]
        files = self._files.get(video) or self.backbone.locate(video)
        if not files:
            raise UserError(f"Video {video.id} is missing: there is no file {video.path}.")
        if self.cached and files == [video.path]:
            key = file_digest(files[0])
        else:
            if any(path not in self._digests for path in files):
                self._digests = file_digests([*files, *(path for paths in self._files.values() for path in paths)])
            key = digest([video.id, [self._digests[path] for path in files]])
        if video in self._files:
            self._keys[video] = key
        return key

    def compute(self, video: Video) -> Clips:
        return self.backbone.features(video)

"""Sources of features: a backbone that extracts them from videos, or files that were made elsewhere."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from vtgbench.api import Backbone, Choice, Clips, UserError, Video
from vtgbench.api.digests import LENGTH, digest, file_digests
from vtgbench.formats.v1.features import feature_folder
from vtgbench.harness.data.feature_cache import FeatureCache
from vtgbench.harness.identity import describe, identify, label
from vtgbench.io.cache import notes, stamp
from vtgbench.io.progress import progress
from vtgbench.registry.sources import is_built_in, plugin_files_of, source_digest

TELLING_ROWS = 8  # equal features of fewer rows mark a copy only if the durations are equal too


@dataclass(frozen=True)
class VideoInfo:
    """What is known of a video's features without extracting them."""

    key: str  # a digest of all that they are made from
    content: str | None = None  # a digest that only copies of the video share
    rows: int | None = None
    dim: int | None = None
    seconds: float | None = None  # where the last row ends


class Source:
    """The features of any video, which are computed only once if it has a `cache`."""

    label: str
    detail: str  # how a backbone on top of this one names it
    lasting: bool = True  # False: made up on the spot, so it has no digests and nothing about it is kept
    uses_timestamps: bool = False

    @property
    def cache(self) -> FeatureCache | None:
        """Where the features are kept, if they are costly."""
        return None

    @property
    def digest(self) -> str:
        """A hash of all that decides the features, apart from the video."""
        raise NotImplementedError

    @property
    def stored_as(self) -> str:
        """The name of the features among cached tables and statistics, once `prepare` has run."""
        return self.digest

    @property
    def root(self) -> "Reader":
        """The source that reads files, at the bottom of any pre-trained ones."""
        raise NotImplementedError

    @property
    def corpus_videos(self) -> list[Video]:
        """The videos that pre-training reads."""
        return []

    def key(self, video: Video) -> str:
        """Return a hash of what is read for this video."""
        raise NotImplementedError

    def compute(self, video: Video) -> Clips:
        """Make a video's features, without the cache."""
        raise NotImplementedError

    def transform(self, clips: Clips, video: Video) -> Clips:
        """Turn features of the `root` into this source's."""
        return clips

    def prepare(self) -> dict[str, Any] | None:
        """Do the pre-training that `compute` needs, if any, and return its record."""
        return None

    def keys(self, videos: Iterable[Video]) -> str:
        """Return a hash of what is read for these videos."""
        return digest([(video.id, self.key(video)) for video in videos])

    def holds(self, video: Video) -> bool:
        """Return whether the video's features are in the cache."""
        return self.cache is not None and self.cache.holds(self.key(video))

    def clips(self, video: Video) -> Clips:
        """Return a video's features."""
        stored = None if self.cache is None else self.cache.read(self.key(video))
        return stored or self.store(video, self.compute(video))

    def store(self, video: Video, clips: Clips) -> Clips:
        """Check a video's features, and put them in the cache if there is one."""
        clips = checked(clips, f"The features of video {video.id}, from {self.label},")
        if self.cache is not None:
            self.cache.write(self.key(video), clips)
        return clips


def checked(clips: Clips, subject: str) -> Clips:
    """Return the features as contiguous arrays, or raise a `UserError` that begins with `subject`."""
    values, spans = np.asarray(clips.values), np.asarray(clips.spans, np.float64)
    if values.ndim != 2 or not values.size:
        fault = f"are {'not rows x dimensions' if values.size else 'empty'}: their shape is {values.shape}"
    elif not (finite := np.isfinite(values).all(1)).all():
        fault = f"hold NaN or infinity, first in row {finite.argmin()}"
    elif spans.shape != (len(values), 2) or not (np.diff(spans.sum(1), prepend=-np.inf) > 0).all():
        fault = "do not come with one span per row, in order of time"
    else:
        return Clips(np.ascontiguousarray(values), np.ascontiguousarray(spans))
    raise UserError(f"{subject} {fault}. Extract them again.")


class Reader(Source):
    """A backbone that reads files. It remembers the videos that it is asked about, until `forget`."""

    def __init__(self, choice: Choice, backbone: Backbone) -> None:
        self.choice, self.backbone = choice, backbone
        self.label = label(choice, backbone.detail())
        self.detail = f"{backbone.detail()} {choice.name}".strip()
        self._files: dict[Video, list[Path]] = {}
        self._infos: dict[Video, VideoInfo | UserError] = {}

    @property
    def root(self) -> "Reader":
        return self

    def forget(self) -> None:
        """Free what is remembered, for a caller that goes through a large corpus."""
        self._files, self._infos = {}, {}

    def available(self, videos: Sequence[Video]) -> set[str]:
        """Return the ids of the videos whose files are there."""
        self._files |= {video: self.backbone.locate(video) for video in videos if video not in self._files}
        return {video.id for video in videos if self._files[video]}

    def scan(self, videos: Sequence[Video]) -> dict[Video, VideoInfo | UserError]:
        """Return what is known of each video that is there, or why its files cannot be used."""
        self.available(videos)
        if new := {video: self._files[video] for video in videos if self._files[video] and video not in self._infos}:
            self._infos |= self._inspect(new)
        return {video: self._infos[video] for video in videos if video in self._infos}

    def key(self, video: Video) -> str:
        info = self._infos.get(video)
        if info is None and (files := self.backbone.locate(video)):
            info = self._inspect({video: files})[video]
        if not isinstance(info, VideoInfo):
            raise info or UserError(f"Video {video.id} is missing: there is no file {video.path}.")
        return info.key

    def compute(self, video: Video) -> Clips:
        return self.backbone.features(video)

    def _inspect(self, files: dict[Video, list[Path]]) -> dict[Video, VideoInfo | UserError]:
        raise NotImplementedError


class Extracted(Reader):
    """Features of video files. A file counts by its content, so it is found again under any name."""

    @cached_property
    def digest(self) -> str:
        return digest(identify(self.choice, self.backbone))

    @cached_property
    def cache(self) -> FeatureCache:
        backbone = self.backbone
        identity = {"settings": describe(self.choice), "version": backbone.version}
        identity["fingerprint"] = backbone.fingerprint()
        kind: type = type(backbone)
        if is_built_in(kind):
            return FeatureCache(digest(identity), source_digest(kind))
        released = feature_folder(identity, [file.content for file in plugin_files_of(kind).values()])
        return FeatureCache(digest(identity), source_digest(kind), released)

    def _inspect(self, files: dict[Video, list[Path]]) -> dict[Video, VideoInfo | UserError]:
        contents = file_digests(path for paths in files.values() for path in paths)
        infos: dict[Video, VideoInfo | UserError] = {}
        seconds = getattr(self.backbone, "clip_seconds", None)
        with notes() as recall:
            for video, paths in files.items():
                own, content = [contents[path] for path in paths], contents.get(video.path or Path())
                key = own[0] if paths == [video.path] else digest([video.id, own])
                if content and (odd := recall(f"timeline {content}", partial(_timeline, video))):
                    key = digest([key, odd])
                infos[video] = VideoInfo(key, content, max(1, round(video.duration / seconds)) if seconds else None)
        return infos


def _timeline(video: Video) -> str:
    from vtgbench.io.decoding import timeline  # PyAV is slow to import

    return (video.path and timeline(video.path)) or ""


class Precomputed(Reader):
    """Features that were made elsewhere. They count by their values alone, wherever and however they are stored."""

    digest = "by value"

    @cached_property
    def _reading(self) -> str:
        """A hash of how the files are read, under which their values' digests are remembered."""
        options, backbone = self.choice.options, self.backbone
        named = [stamp(value) for value in options.values() if isinstance(value, Path) and value.is_file()]
        return digest([repr(options), named, backbone.version, backbone.fingerprint(), source_digest(type(backbone))])

    def _inspect(self, files: dict[Video, list[Path]]) -> dict[Video, VideoInfo | UserError]:
        infos: dict[Video, VideoInfo | UserError] = {}
        stamp_once = cache(stamp)
        with notes() as recall:
            for video, paths in progress(files.items(), f"Reading {self.label}", "video"):
                key = digest([self._reading, video.id, video.duration, list(map(stamp_once, paths))])
                try:
                    infos[video] = VideoInfo(*json.loads(recall(key, partial(self._summary, video))))
                except UserError as error:
                    infos[video] = UserError(*error.problems)
        return infos

    def _summary(self, video: Video) -> str:
        clips = self.clips(video)
        values = clips.values.astype(np.float32, copy=False)
        content = hashlib.sha256(values.data).hexdigest()[:LENGTH]
        key = digest([content, hashlib.sha256(clips.spans.data).hexdigest()])
        # Blank, schematic or very short features can be equal without being copies.
        distinct = len(np.unique(values.sum(1)))
        mark = content if distinct >= TELLING_ROWS else digest([content, video.duration])
        info = VideoInfo(
            key, mark if distinct > max(1, len(values) / 2) else None, len(values), values.shape[1], clips.spans[-1, 1]
        )
        return json.dumps(astuple(info))


def open_reader(choice: Choice, backbone: Backbone) -> Reader:
    """Return the source for a backbone that is not pre-trained."""
    return (Extracted if backbone.extracts else Precomputed)(choice, backbone)

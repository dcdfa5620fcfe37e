"""A narrated corpus of any size, kept on disk. Memory holds a few numbers for each video."""

import itertools
import json
import logging
import os
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from vtgbench.api import Clips, Query, UserError, Video
from vtgbench.api.video import video_seconds
from vtgbench.errors import Problems, some
from vtgbench.harness import ranks
from vtgbench.harness.data.extraction import extract
from vtgbench.harness.data.features import Reader, VideoInfo, open_reader
from vtgbench.harness.data.splits import Split, hash64, video_hashes
from vtgbench.harness.runtime import Runtime
from vtgbench.io.cache import scratch_file
from vtgbench.io.progress import progress

log = logging.getLogger(__name__)

CHUNK = 1024
MAX_PROBLEMS = 1000
SKIP = "To go on without them, add data.missing=skip."


class CorpusIndex:
    """Videos with their subtitles, in the order of their ids' hashes: a shuffle that no file's order changes.

    Under torchrun every process lists the whole corpus, and looks at the files of its own share.
    """

    reader: Reader  # set by `locate`

    def __init__(self, narrated: Iterable[tuple[Video, Iterable[Query]]], *, skip: bool) -> None:
        """With `skip`, videos whose subtitles or files are missing or unreadable are left out, and else refused."""
        self.skip, self.file = skip, scratch_file()
        hashes, edges, unreadable, count = array("q"), array("q", [0]), Problems(), 0
        for video, queries in progress(narrated, "Reading subtitles", "video"):
            try:
                lines = [[*query.windows[0], query.text] for query in queries]
            except UserError as error:
                lines, count = [], count + 1
                unreadable += error.problems if count <= MAX_PROBLEMS else []
            if lines:
                entry = json.dumps([video.id, video.duration, video.path and str(video.path), lines])
                hashes.extend(video_hashes(video.id))
                edges.append(edges[-1] + self.file.write(entry.encode()))
        self.file.flush()
        if count:
            self._leave_out(f"The subtitles of {count:,} videos cannot be read.", unreadable, hopeless=not hashes)
        self.edges, self.places = np.array(edges), np.argsort(hashes[::3])
        self.hashes = np.array(hashes, np.int64).reshape(-1, 3)[self.places]
        self.contents = np.zeros(len(self), np.int64)  # a hash of each video's files and subtitles
        if len(repeated := np.flatnonzero(np.diff(self.hashes[:, 0]) == 0)):
            raise UserError(f"The corpus has subtitles twice for {self._names(repeated)}. Keep one set for each video.")

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[Video]:
        """Yield this process's share of the videos."""
        return (self.entry(place)[0] for place in self._share())

    @property
    def digest(self) -> int:
        """A hash of the videos' files and subtitles, once they are located."""
        return int(self.contents.sum())

    def entry(self, place: int) -> tuple[Video, list[Query]]:
        """Return a video and its subtitles."""
        start, stop = self.edges[self.places[place] :][:2]
        name, duration, path, lines = json.loads(os.pread(self.file.fileno(), stop - start, start))
        queries = [Query(f"{name}#{n}", name, text, ((begin, end),)) for n, (begin, end, text) in enumerate(lines)]
        return Video(name, duration, path and Path(path)), queries

    def read(self, place: int) -> tuple[Split, Clips]:
        """Return a video with the subtitles that lie inside it, and its features."""
        video, queries = self.entry(place)
        clips = self.reader.clips(video)
        return _inside(video, queries, float(clips.spans[-1, 1])), clips

    def drop(self, hashes: np.ndarray) -> None:
        """Leave out the videos that are the same as any of those with these `video_hashes`."""
        self._keep(np.isin(self.hashes, hashes).sum(1) == 0)

    def locate(self, reader: Reader) -> None:
        """Keep the videos whose files are there, and note their content."""
        self.reader = open_reader(reader.choice, reader.backbone)  # one that may forget
        found = np.zeros((len(self), 2), np.int64)
        for place, video, queries, info in self._scan("Finding files"):
            key, content = (info.key, info.content) if isinstance(info, VideoInfo) else (None, None)
            found[place] = hash64(repr([video.duration, key, queries])) | 1, video_hashes(video.id, content)[2]
        self.contents, self.hashes[:, 2] = ranks.total(found).T
        if len(absent := np.flatnonzero(self.contents == 0)) and not (self.skip and len(absent) < len(self)):
            video, backbone = self.entry(absent[0])[0], reader.backbone
            advice = f"Put {video.id} at {video.path}." if backbone.extracts else backbone.advice(video)
            raise UserError(
                f"{len(absent):,} of the corpus's {len(self):,} videos are missing for {reader.label} "
                f"({self._names(absent)}). {advice} {SKIP if len(absent) < len(self) else ''}".strip()
            )
        self._keep(self.contents != 0)

    def prepare(self, runtime: Runtime, *, decode: bool = True) -> None:
        """Extract what is not cached and look at everything once, so that no bad file stops the training.

        Without `decode`, which is for a quick check, video files are only opened.
        """
        problems = extract(self.reader, self, runtime) if decode else Problems()
        dims = np.zeros(len(self), np.int32)
        for place, video, queries, info in self._scan(f"Reading {self.reader.label}"):
            dims[place] = -1
            with problems.caught():
                if isinstance(info, UserError):
                    raise info
                if info.dim and info.seconds:
                    dims[place] = info.dim if _inside(video, queries, info.seconds).queries else 0
                elif not decode and video.path:
                    dims[place] = bool(_inside(video, queries, video_seconds(video.path)).queries)
                elif self.reader.holds(video):
                    split, clips = self.read(place)
                    dims[place] = clips.values.shape[1] if split.queries else 0
        dims = ranks.total(dims)
        usual = np.bincount(dims.clip(0))[1:].argmax() + 1 if dims.max() > 0 else 1
        if len(bad := np.flatnonzero((dims != usual) & (dims != 0))):
            summary = f"{len(bad):,} videos of the corpus have no usable features of {usual} dimensions"
            self._leave_out(f"{summary} ({self._names(bad)}).", problems, hopeless=len(bad) == len(self))
        if silent := int((dims == 0).sum()):
            log.info("%d videos have no subtitle inside them, and are left out.", silent)
        self._keep(dims == usual)

    def _scan(self, title: str) -> Iterator[tuple[int, Video, list[Query], VideoInfo | UserError]]:
        """Yield this process's videos that are there, a chunk at a time."""
        share = iter(progress(self._share(), title, "video"))
        while entries := {place: self.entry(place) for place in itertools.islice(share, CHUNK)}:
            infos = self.reader.scan([video for video, _ in entries.values()])
            yield from ((place, video, x, infos[video]) for place, (video, x) in entries.items() if video in infos)
            self.reader.forget()

    def _leave_out(self, summary: str, problems: Problems, *, hopeless: bool) -> None:
        if not self.skip or hopeless:
            Problems([summary if hopeless else f"{summary} {SKIP}", *problems]).check()
        log.warning("%s They are left out.", summary)

    def _names(self, places: np.ndarray) -> str:
        rest = f" and {len(places) - 3:,} more" if len(places) > 3 else ""
        return some([self.entry(place)[0].id for place in places[:3]]) + rest

    def _keep(self, mask: np.ndarray) -> None:
        self.hashes, self.places, self.contents = self.hashes[mask], self.places[mask], self.contents[mask]
        if not len(self):
            raise UserError("No video of the corpus is left that has both subtitles and features.")

    def _share(self) -> range:
        return range(ranks.rank(), len(self), ranks.world_size())


def _inside(video: Video, queries: list[Query], seconds: float) -> Split:
    """Return the video with the subtitles that lie inside it. If its duration is not known, its features' is taken."""
    video = replace(video, duration=video.duration or seconds)
    return Split.of("train", "train", [video], queries).visible_to("full")

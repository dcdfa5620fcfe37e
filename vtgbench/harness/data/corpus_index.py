"""A corpus of any size, kept on disk. Memory holds two numbers for each video."""

import hashlib
import itertools
import json
import logging
import os
import tempfile
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from vtgbench.api import Clips, Query, UserError, Video
from vtgbench.errors import Problems, some
from vtgbench.harness import ranks
from vtgbench.harness.data.extraction import extract
from vtgbench.harness.data.features import Extracted
from vtgbench.harness.data.splits import Split
from vtgbench.harness.runtime import Runtime
from vtgbench.io.cache import cache_folder
from vtgbench.io.ids import bare_id
from vtgbench.io.progress import progress

log = logging.getLogger(__name__)

CHUNK = 1024
SKIP = "To go on without them, add data.missing=skip."


def _number(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)


def id_numbers(names: Iterable[str]) -> np.ndarray:
    """Video ids as 64-bit digests, however they are spelt. An encoder's file lists its corpus this way."""
    return np.fromiter((_number(bare_id(name)) for name in names), np.int64)


class CorpusIndex:
    """Videos stand in the order of their ids' digests, which is a shuffle that no file's order changes.

    Under torchrun every process lists the whole corpus, and looks at the files of its own share.
    """

    def __init__(self, narrated: Iterable[tuple[Video, Iterable[Query]]], source: Extracted, skip: bool) -> None:
        self.source, self.skip = Extracted(source.choice, source.backbone), skip  # one that remembers no videos
        cache_folder().mkdir(parents=True, exist_ok=True)
        self.file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115
        numbers, edges = array("q"), array("q", [0])
        for video, queries in progress(narrated, "Reading subtitles", "video"):
            if lines := [[*query.windows[0], query.text] for query in queries]:
                row = json.dumps([video.id, video.duration, video.path and str(video.path), lines])
                numbers.append(_number(bare_id(video.id)))
                edges.append(edges[-1] + self.file.write(row.encode()))
        self.file.flush()
        self.edges, self.places = np.array(edges), np.argsort(numbers)
        self.ids = np.array(numbers)[self.places]
        if len(repeated := np.flatnonzero(np.diff(self.ids) == 0)):
            raise UserError(f"The corpus has subtitles twice for {self.names(repeated)}. Keep one set for each video.")

    def __len__(self) -> int:
        return len(self.ids)

    def entry(self, place: int) -> tuple[Video, list[Query]]:
        start, stop = self.edges[self.places[place] :][:2]
        name, duration, path, lines = json.loads(os.pread(self.file.fileno(), stop - start, start))
        queries = [Query(f"{name}#{n}", name, text, ((begin, end),)) for n, (begin, end, text) in enumerate(lines)]
        return Video(name, duration, path and Path(path)), queries

    def read(self, place: int) -> tuple[Split, Clips]:
        """A video with the subtitles that lie inside it. If its duration is not known, its features tell."""
        video, queries = self.entry(place)
        clips = self.source.clips(video)
        video = replace(video, duration=video.duration or float(clips.spans[-1, 1]))
        return Split.of("train", "train", [video], queries).visible_to("full"), clips

    def names(self, places: np.ndarray) -> str:
        rest = f" and {len(places) - 3:,} more" if len(places) > 3 else ""
        return some([self.entry(place)[0].id for place in places[:3]]) + rest

    def keep(self, mask: np.ndarray) -> None:
        self.ids, self.places = self.ids[mask], self.places[mask]
        if not len(self):
            raise UserError("No video of the corpus is left that has both subtitles and features.")

    def _share(self) -> range:
        return range(ranks.rank(), len(self), ranks.world_size())

    def locate(self) -> int:
        """Keep the videos whose files are there, and return a digest of their content and subtitles."""
        contents, share = np.zeros(len(self), np.int64), iter(progress(self._share(), "Finding files", "video"))
        while places := list(itertools.islice(share, CHUNK)):
            entries, source = list(map(self.entry, places)), Extracted(self.source.choice, self.source.backbone)
            found = source.available([video for video, _ in entries])
            for place, (video, queries) in zip(places, entries, strict=True):
                if video.id in found:
                    contents[place] = _number(repr([video.duration, source.key(video), queries])) | 1
        contents = ranks.total(contents)
        if len(absent := np.flatnonzero(contents == 0)) and not (self.skip and len(absent) < len(self)):
            video = self.entry(absent[0])[0]
            advice = f"Put {video.id} at {video.path}." if self.source.cached else self.source.backbone.advice(video)
            raise UserError(
                f"{len(absent):,} of the corpus's {len(self):,} videos are missing for {self.source.label} "
                f"({self.names(absent)}). {advice} {SKIP if len(absent) < len(self) else ''}".strip()
            )
        self.keep(contents != 0)
        return int(contents.sum())

    def _videos(self) -> Iterator[Video]:
        return (self.entry(place)[0] for place in self._share())

    def prepare(self, runtime: Runtime) -> None:
        """Extract what is not cached and read everything once, so that no bad file stops the training."""
        problems, dims = extract(self.source, self._videos(), runtime), np.zeros(len(self), np.int32)
        for place in progress(self._share(), f"Reading {self.source.label}", "video"):
            dims[place] = -1
            with problems.caught():
                if not self.source.cached or self.source.holds(self.entry(place)[0]):
                    split, clips = self.read(place)
                    dims[place] = clips.values.shape[1] if split.queries else 0
        dims = ranks.total(dims)
        usual = np.bincount(dims.clip(0))[1:].argmax() + 1 if dims.max() > 0 else 1
        if len(bad := np.flatnonzero((dims != usual) & (dims != 0))):
            summary = (
                f"{len(bad):,} videos of the corpus have no usable features of {usual} dimensions ({self.names(bad)})."
            )
            if not self.skip or len(bad) == len(self):
                Problems([f"{summary} {SKIP}", *problems]).check()
            log.warning("%s They are left out.", summary)
        if silent := int((dims == 0).sum()):
            log.info("%d videos have no subtitle inside them, and are left out.", silent)
        self.keep(dims == usual)

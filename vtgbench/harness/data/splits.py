"""A dataset's split, and the one definition of "the same video"."""

import hashlib
import math
from collections import Counter
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from vtgbench.api import Dataset, Measures, Query, Role, Supervision, UserError, Video
from vtgbench.api.digests import digest
from vtgbench.api.task import DEFAULT_TASK, Task
from vtgbench.errors import some, unknown
from vtgbench.formats.results import SplitRecord, TaskRecord
from vtgbench.io.ids import bare_id, source_id
from vtgbench.registry import load_task


def hash64(text: str) -> int:
    """Return a 64-bit digest of a text."""
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)


def video_hashes(name: str, content: str | None = None) -> tuple[int, int, int]:
    """Return the hashes of a video's id, its source video and its content. Videos that share any are the same."""
    source = hash64(source_id(name))
    return hash64(bare_id(name)), source, hash64(content) if content else source


@dataclass(frozen=True)
class Split:
    """Videos, and the queries on them."""

    name: str
    role: Role
    videos: Mapping[str, Video]
    queries: tuple[Query, ...]
    published: int  # the number of queries before any were left out
    task: Task = field(default_factory=lambda: load_task(DEFAULT_TASK))
    contents: Mapping[str, str | None] = field(default_factory=dict)  # digests of the videos' files or features

    @classmethod
    def of(
        cls, name: str, role: Role, videos: Iterable[Video], queries: Iterable[Query], task: Task | None = None
    ) -> Self:
        """Make a split, or raise a `UserError` if its videos and queries do not fit together."""
        by_id, queries, task = {video.id: video for video in videos}, tuple(queries), task or load_task(DEFAULT_TASK)
        if strays := sorted({query.video for query in queries} - by_id.keys()):
            raise UserError(f"The split {name} has queries on videos that it does not list: {some(strays)}.")
        if timeless := [video.id for video in by_id.values() if not 0 < video.duration < math.inf]:
            raise UserError(f"The split {name} has videos without a positive duration: {some(timeless)}.")
        if repeated := [qid for qid, count in Counter(str(query.id) for query in queries).items() if count > 1]:
            raise UserError(f"The split {name} gives one id to several queries: {some(repeated)}.")
        if 0 < len(bare := [str(query.id) for query in queries if not task.is_labelled(query)]) < len(queries):
            raise UserError(f"The split {name} has labels, but none for the queries {some(bare)}.")
        return cls(name, role, by_id, queries, len(queries), task)

    @property
    def measures(self) -> Measures:
        """What the dataset is scored on besides its task's usual metrics."""
        return self.task.measures

    @property
    def labelled(self) -> bool:
        """Whether the queries have labels."""
        return any(map(self.task.is_labelled, self.queries))

    @cached_property
    def digest(self) -> str:
        """A hash of the queries, their labels and the videos' durations."""
        durations = {video.id: video.duration for video in self.videos.values()}
        return digest([durations, [(q.id, q.video, q.text, *self.task.label(q)) for q in self.queries]])

    @property
    def record(self) -> SplitRecord:
        """What a result says of the split."""
        return {"queries": len(self.queries), "published": self.published, "digest": self.digest}

    @property
    def task_record(self) -> TaskRecord:
        """What a result says of the task."""
        return {"name": self.task.name, "main": self.task.main_metric, "columns": self.task.columns}

    @cached_property
    def hashes(self) -> np.ndarray:
        """[videos, 3]: each video's `video_hashes`."""
        return np.array([video_hashes(name, self.contents.get(name)) for name in self.videos], np.int64).reshape(-1, 3)

    def among(self, hashes: np.ndarray) -> list[str]:
        """Return the ids of the videos that are the same as any of those with these `video_hashes`."""
        found = np.isin(self.hashes, hashes).sum(1)
        return sorted(name for name, is_among in zip(self.videos, found, strict=True) if is_among)

    @property
    def sources(self) -> list[str]:
        """Each query's source video. Copies of one video count as the first of them."""
        by_content: dict[str, str] = {}
        by_video = {
            name: by_content.setdefault(self.contents.get(name) or name, source_id(name)) for name in self.videos
        }
        return [by_video[query.video] for query in self.queries]

    def is_inside(self, query: Query) -> bool:
        """Return whether the query's windows lie within its video."""
        return all(0 <= time <= self.videos[query.video].duration for window in query.windows for time in window)

    def keeping(self, queries: str) -> Self:
        """Return the split with "all" queries or, as some authors have it, only those "inside" their video."""
        return self if queries == "all" else replace(self, queries=tuple(filter(self.is_inside, self.queries)))

    def only(self, videos: Container[str]) -> Self:
        """Return the split with these videos and their queries alone."""
        return replace(
            self,
            videos={name: video for name, video in self.videos.items() if name in videos},
            queries=tuple(query for query in self.queries if query.video in videos),
        )

    def without(self, hashes: np.ndarray) -> Self:
        """Return the split less the videos that are `among` these."""
        return self.only(self.videos.keys() - self.among(hashes))

    def visible_to(self, supervision: Supervision) -> Self:
        """Return what a head with this supervision may see. Labels that are of no use for training are dropped."""
        if supervision == "full":
            usable = (self.task.for_training(query, self.videos[query.video]) for query in self.queries)
            return replace(self, queries=tuple(filter(None, usable)))
        return replace(self, queries=tuple(map(self.task.unlabelled, self.queries)) if supervision == "weak" else ())


def read_split(dataset: Dataset, name: str) -> Split:
    """Read one split, whose files must be in place."""
    if dataset.streams:
        raise UserError("This dataset has narration and no queries. It serves `pretrain` and backbone.corpus=.")
    videos, queries = list(dataset.videos(name)), dataset.queries(name)
    return Split.of(name, dataset.splits[name], videos, queries, load_task(dataset.task_name, dataset.measures))


def splits_to_score(dataset: Dataset, dataset_name: str, asked: Iterable[str]) -> list[str]:
    """Return the names that were asked for or, without any, those of the test splits, or else of all splits."""
    known = list(dataset.splits)
    names = list(dict.fromkeys(asked)) or [name for name in known if dataset.splits[name] == "test"] or known
    if odd := [name for name in names if name not in known]:
        raise UserError(f"{dataset_name} has no such split. {unknown('split', odd[0], known)}")
    return names


def videos_of(splits: Iterable[Split]) -> list[Video]:
    """Return each video of the splits once."""
    return list({name: video for split in splits for name, video in split.videos.items()}.values())


def hashes_of(splits: Iterable[Split]) -> np.ndarray:
    """Return the distinct `video_hashes` of the splits' videos."""
    return np.unique(np.concatenate([np.empty((0, 3), np.int64), *(split.hashes for split in splits)]))

"""A dataset's splits, and the protocol's division of them into training, selection and test."""

import math
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from vtgbench.api import Dataset, Measures, Query, Role, Span, Supervision, UserError, Video
from vtgbench.api.digests import digest
from vtgbench.api.task import DEFAULT_TASK, Task
from vtgbench.errors import some
from vtgbench.formats.results import SplitRecord, TaskRecord
from vtgbench.io.ids import bare_id, source_id
from vtgbench.registry import load_task

HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class Split:
    name: str
    role: Role
    videos: Mapping[str, Video]
    queries: tuple[Query, ...]
    published: int  # the number of queries before any were left out
    task: Task = field(default_factory=lambda: load_task(DEFAULT_TASK))

    @classmethod
    def of(cls, name: str, role: Role, videos: Iterable[Video], queries: Iterable[Query]) -> Self:
        by_id, queries = {video.id: video for video in videos}, tuple(queries)
        if strays := sorted({query.video for query in queries} - by_id.keys()):
            raise UserError(f"The split {name} has queries on videos that it does not list: {some(strays)}.")
        if timeless := [video.id for video in by_id.values() if not 0 < video.duration < math.inf]:
            raise UserError(f"The split {name} has videos without a positive duration: {some(timeless)}.")
        if repeated := [qid for qid, count in Counter(str(query.id) for query in queries).items() if count > 1]:
            raise UserError(f"The split {name} gives one id to several queries: {some(repeated)}.")
        if 0 < len(bare := [str(query.id) for query in queries if not query.windows]) < len(queries):
            raise UserError(f"The split {name} has labels, but none for the queries {some(bare)}.")
        return cls(name, role, by_id, queries, len(queries))

    @property
    def measures(self) -> Measures:
        """What the split is scored on besides recall and mIoU."""
        return self.task.measures

    @property
    def sources(self) -> list[str]:
        """Each query's source video."""
        by_video = {name: source_id(name) for name in self.videos}
        return [by_video[query.video] for query in self.queries]

    @property
    def labelled(self) -> bool:
        return any(query.windows for query in self.queries)

    @cached_property
    def digest(self) -> str:
        durations = {video.id: video.duration for video in self.videos.values()}
        return digest([durations, [(q.id, q.video, q.text, q.windows, q.saliency) for q in self.queries]])

    @property
    def record(self) -> SplitRecord:
        return {"queries": len(self.queries), "published": self.published, "digest": self.digest}

    @property
    def task_record(self) -> TaskRecord:
        """What a result says of the task."""
        return {"name": self.task.name, "main": self.task.main_metric, "columns": self.task.columns}

    def is_inside(self, query: Query) -> bool:
        return all(0 <= time <= self.videos[query.video].duration for window in query.windows for time in window)

    def keeping(self, queries: str) -> Self:
        """All queries, or, as some authors do, only those whose moments lie "inside" their video."""
        return self if queries == "all" else replace(self, queries=tuple(filter(self.is_inside, self.queries)))

    def only(self, videos: Container[str]) -> Self:
        return replace(
            self,
            videos={name: video for name, video in self.videos.items() if name in videos},
            queries=tuple(query for query in self.queries if query.video in videos),
        )

    def visible_to(self, supervision: Supervision) -> Self:
        """What a learner may see. Under full supervision, rows with no extent in their video are dropped."""
        if supervision == "full":
            clipped = (replace(q, windows=_inside(q.windows, self.videos[q.video])) for q in self.queries)
            return replace(self, queries=tuple(query for query in clipped if query.windows))
        unlabelled = tuple(Query(query.id, query.video, query.text) for query in self.queries)
        return replace(self, queries=unlabelled if supervision == "weak" else ())


def _inside(windows: tuple[Span, ...], video: Video) -> tuple[Span, ...]:
    clipped = ((max(start, 0.0), min(end, video.duration)) for start, end in windows)
    return tuple((start, end) for start, end in clipped if start < end)


def read_split(dataset: Dataset, name: str) -> Split:
    if dataset.streams:
        raise UserError("This dataset has narration and no queries. It serves `pretrain` and backbone.corpus=.")
    split = Split.of(name, dataset.splits[name], dataset.videos(name), dataset.queries(name))
    return replace(split, task=load_task(dataset.task_name, dataset.measures))


def videos_of(splits: Iterable[Split]) -> list[Video]:
    """Each video once, though splits may share it."""
    return list({name: video for split in splits for name, video in split.videos.items()}.values())


def shared_videos(these: Iterable[Split], those: Iterable[Split]) -> list[str]:
    """The videos of `these` that are also among `those`, however their ids are spelt."""
    others = {bare_id(video) for split in those for video in split.videos}
    return sorted({video for split in these for video in split.videos if bare_id(video) in others})


def check_no_leak(splits: Sequence[Split]) -> None:
    if leaked := shared_videos((s for s in splits if s.role == "train"), (s for s in splits if s.role == "test")):
        raise UserError(
            f"{len(leaked):,} test videos are also training videos ({some(leaked, 3)}). Give each video to one split; "
            "if that is meant, add data.overlap=allow, which tables will show."
        )


@dataclass(frozen=True)
class DataSplits:
    train: Split
    selection: Split | None  # where the checkpoint is chosen
    tests: tuple[Split, ...]

    @property
    def splits(self) -> list[Split]:
        return [self.train, *([self.selection] if self.selection else []), *self.tests]

    @property
    def videos(self) -> list[Video]:
        return videos_of(self.splits)

    @property
    def digest(self) -> str:
        return digest([(split.name, split.role, split.digest) for split in self.splits])


def training_split(splits: Iterable[Split]) -> Split:
    found = [split for split in splits if split.role == "train"]
    if len(found) != 1:
        raise UserError(f"Training takes a dataset with one training split, and this has {len(found)}.")
    return found[0]


def divide(splits: list[Split], select: str, needs_training: bool = True) -> DataSplits:
    train, tests = training_split(splits), tuple(split for split in splits if split.role == "test")
    if not tests:
        raise UserError("Training takes a dataset with a test split to report on, and this has none.")
    if needs_training and not train.videos:
        raise UserError(f"No video of the split {train.name} is left to train on.")
    if select == "last" or not train.labelled:
        return DataSplits(train, None, tests)
    if select == "test":
        if not (labelled := [split for split in tests if split.labelled]):
            raise UserError("train.select=test needs a test split with labels. Use train.select=val or last.")
        return DataSplits(train, labelled[0], tests)
    for split in splits:
        if split.role == "val" and split.labelled and not shared_videos([split], tests):
            return DataSplits(train, split, tests)
    # Ordering by a digest of the id fixes the choice, whatever the seed and the order of the file.
    order = sorted(train.videos, key=digest)
    count = math.ceil(HELD_OUT_SHARE * len(order))
    held_out = replace(train.only(set(order[:count])), name=f"held-out tenth of {train.name}", role="val")
    if len(order) < 2 or not held_out.labelled:
        raise UserError("The training videos are too few to hold any out. Use train.select=last.")
    return DataSplits(train.only(set(order[count:])), held_out, tests)

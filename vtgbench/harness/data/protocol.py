"""The protocol's division of a dataset into training, selection and test, and its rules against leaks."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from vtgbench.api import UserError, Video
from vtgbench.api.digests import digest
from vtgbench.errors import Problems, some
from vtgbench.formats.results import Overlap
from vtgbench.harness.data.splits import Split, hashes_of, videos_of
from vtgbench.io.ids import source_id

HELD_OUT_SHARE = 0.1
ROLES = {"train": "training", "val": "validation", "test": "test"}
SAME_VIDEO = "Videos are the same if their names, their source videos or their contents are."

Seen = Mapping[str, np.ndarray]  # the `video_hashes` of a model's "training", "validation" and "pre-training" videos


@dataclass(frozen=True)
class DataSplits:
    """The splits of one run."""

    train: Split
    selection: Split | None  # where the checkpoint is chosen
    tests: tuple[Split, ...]

    @property
    def fitted(self) -> list[Split]:
        """The splits that decide the model's weights."""
        return [self.train, *([self.selection] if self.selection else [])]

    @property
    def videos(self) -> list[Video]:
        """The videos of all splits."""
        return videos_of([*self.fitted, *self.tests])


def training_split(splits: Iterable[Split]) -> Split:
    """Return a dataset's one training split."""
    found = [split for split in splits if split.role == "train"]
    if len(found) != 1:
        raise UserError(f"Training takes a dataset with one training split, and this has {len(found)}.")
    return found[0]


def divide(splits: Sequence[Split], select: str, needs_training: bool = True) -> DataSplits:
    """Choose the split that picks the checkpoint, by `train.select`, and hold it out of training if need be."""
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
        if split.role == "val" and split.labelled and not split.among(hashes_of(tests)):
            return DataSplits(train, split, tests)
    return DataSplits(*_hold_out(train), tests)


def _hold_out(train: Split) -> tuple[Split, Split]:
    """Take whole source videos in the order of a digest, which no seed and no order of the file changes."""
    clips = defaultdict(list)
    for name in sorted(train.videos):
        clips[source_id(name)].append(name)
    chosen: set[str] = set()
    for names in sorted(clips.values(), key=lambda names: digest(names[0])):
        if len(chosen) < math.ceil(HELD_OUT_SHARE * len(train.videos)):
            chosen.update(names)
    rest = train.only(train.videos.keys() - chosen)
    held_out = train.only(chosen).without(rest.hashes)  # a copy of a training video is no validation
    if not (rest.videos and held_out.labelled):
        raise UserError("The training videos are too few to hold any out. Use train.select=last.")
    return rest, replace(held_out, name=f"held-out tenth of {train.name}", role="val")


def leaks(splits: Sequence[Split]) -> Problems:
    """Name the videos that splits of different roles share."""
    problems = Problems()
    for first, second in combinations(sorted(splits, key=lambda split: list(ROLES).index(split.role)), 2):
        if first.role != second.role and (shared := second.among(first.hashes)):
            problems.append(
                f"{len(shared):,} {ROLES[second.role]} videos are also {ROLES[first.role]} videos ({some(shared, 3)}). "
                f"{SAME_VIDEO} Give each video to one split, or add data.overlap=skip to leave them out. If the "
                "overlap is meant, add data.overlap=allow, which tables will show."
            )
    return problems


def count_overlap(splits: Iterable[Split], seen: Seen, *, left_out: bool = False) -> list[Overlap]:
    """Count each split's videos that were seen, for the result."""
    counts = ((split.name, stage, len(split.among(hashes))) for split in splits for stage, hashes in seen.items())
    return [Overlap(split=name, seen_in=stage, videos=n, left_out=left_out) for name, stage, n in counts if n]


def separate(splits: Sequence[Split]) -> tuple[list[Split], list[Overlap]]:
    """Carry out `data.overlap=skip`: training videos leave the other splits, and test videos leave validation."""
    training, tests = (hashes_of(split for split in splits if split.role == role) for role in ("train", "test"))
    unwanted = {"train": training[:0], "val": np.union1d(training, tests), "test": training}
    dropped = count_overlap((s for s in splits if s.role != "train"), {"training": training}, left_out=True)
    return [split.without(unwanted[split.role]) for split in splits], dropped

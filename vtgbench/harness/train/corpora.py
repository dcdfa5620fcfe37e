"""What a backbone is pre-trained on: a split that fits in memory, or a corpus that is streamed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from vtgbench.api import Scale, Video
from vtgbench.configs.settings import FeatureSettings
from vtgbench.harness.data.corpus_index import CorpusIndex, id_numbers
from vtgbench.harness.data.feature_table import Scaler, VideoTable, prepare_rows
from vtgbench.harness.data.features import Source
from vtgbench.harness.data.ragged import Ragged
from vtgbench.harness.data.splits import Split
from vtgbench.harness.runtime import Runtime
from vtgbench.harness.train.learner import Learner, ModelFactory
from vtgbench.harness.train.streaming import Streamed, check_batch_size
from vtgbench.harness.train.trainer import History

SAMPLE_VIDEOS = 1024  # of a streamed corpus, for the features' statistics and a learned vocabulary


class PretrainingCorpus(Protocol):
    label: str
    labelled: bool  # its captions are a dataset's labelled moments, and not narration

    @property
    def ids(self) -> np.ndarray: ...
    @property
    def videos(self) -> list[Video]:
        """Those that are to be extracted and audited beforehand."""

    def digest(self, base: Source) -> object: ...
    def train(
        self,
        factory: ModelFactory,
        base: Source,
        scale: Scale,
        others: Sequence[Video],
        runtime: Runtime,
        checkpoint: Path,
    ) -> tuple[Learner, History]:
        """The learner can afterwards answer queries on the `others`."""


@dataclass
class SplitCorpus:
    split: Split
    label: str
    labelled: bool

    @property
    def ids(self) -> np.ndarray:
        return id_numbers(self.split.videos)

    @property
    def videos(self) -> list[Video]:
        return list(self.split.videos.values())

    def digest(self, base: Source) -> object:
        return [self.split.digest, base.digest_of(self.videos)]

    def train(
        self,
        factory: ModelFactory,
        base: Source,
        scale: Scale,
        others: Sequence[Video],
        runtime: Runtime,
        checkpoint: Path,
    ) -> tuple[Learner, History]:
        table = VideoTable.build(base, [*others, *self.videos], self.videos, FeatureSettings(scale), runtime)
        learner = Learner(factory, self.split, table, runtime)
        return learner, learner.train(checkpoint)


class StreamedCorpus:
    def __init__(self, index: CorpusIndex, label: str, labelled: bool, batch_size: int) -> None:
        self.index, self.label, self.labelled = index, label, labelled
        self.content = index.locate()
        check_batch_size(batch_size, len(index))

    @property
    def ids(self) -> np.ndarray:
        return self.index.ids

    @property
    def videos(self) -> list[Video]:
        return []

    def digest(self, base: Source) -> object:
        return [self.content, base.digest]

    def train(
        self,
        factory: ModelFactory,
        base: Source,
        scale: Scale,
        others: Sequence[Video],
        runtime: Runtime,
        checkpoint: Path,
    ) -> tuple[Learner, History]:
        self.index.prepare(runtime)
        check_batch_size(factory.training.batch_size, len(self.index))
        splits, clips = zip(*map(self.index.read, range(min(SAMPLE_VIDEOS, len(self.index)))), strict=True)
        videos = [video for split in splits for video in split.videos.values()]
        sample = Split.of("train", "train", videos, (query for split in splits for query in split.queries))
        scaler, every = Scaler.fit(scale, (each.values for each in clips)), [*videos, *others]
        read = zip([*clips, *map(base.clips, others)], every, strict=True)
        rows = Ragged.of((prepare_rows(*each, scaler, FeatureSettings()) for each in read), runtime)
        table = VideoTable(rows, {video.id: place for place, video in enumerate(every)}, scaler)
        del splits, clips, read
        learner = Learner(factory, sample, table, runtime)
        course = Streamed(self.index, learner.model, scaler, factory.training, factory.seed, runtime)
        return learner, learner.train(checkpoint, course=course)

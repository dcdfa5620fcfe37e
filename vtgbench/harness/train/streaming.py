"""Batches drawn from a corpus on disk, a block of videos at a time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from torch import Tensor

from vtgbench.api import Corpus, Query, RunError, Scale, Training, UserError, Video
from vtgbench.api.task import DEFAULT_TASK
from vtgbench.configs.settings import FeatureSettings
from vtgbench.harness import ranks
from vtgbench.harness.data.corpus_index import CorpusIndex
from vtgbench.harness.data.feature_table import FeatureTable, Scaler, prepare_rows
from vtgbench.harness.data.ragged import Ragged, chunks
from vtgbench.harness.data.splits import Split
from vtgbench.harness.model.dataset import TensorDataset
from vtgbench.harness.model.module import Model, Tensors
from vtgbench.harness.runtime import Runtime
from vtgbench.registry import load_task

BLOCK_VIDEOS = 1024
SAMPLE_VIDEOS = 1024  # for the features' statistics and a learned vocabulary

Sample = tuple[Video, Tensor, Query]


class StreamedBatches:
    """Batches from a corpus on disk. An epoch takes one example from each video, and drops the last short batch.

    Neither the batches nor the examples depend on the number of processes, each of which takes a slice of a batch.
    """

    replayable = False

    def __init__(
        self, index: CorpusIndex, model: Model, scaler: Scaler, settings: Training, seed: int, runtime: Runtime
    ) -> None:
        self.index, self.model, self.scaler, self.seed, self.runtime = index, model, scaler, seed, runtime
        self.batch_size = settings.batch_size
        self.counts = [len(index) // settings.batch_size] * settings.epochs

    def batches(self, epoch: int, rng: np.random.Generator, bucketed: bool) -> Iterator[Tensors]:
        """Yield an epoch's batches, while a thread reads the next block."""
        steps, size = self.counts[epoch], self.batch_size // ranks.world_size()
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.index))[: steps * self.batch_size]
        own = order.reshape(steps, -1, size)[:, ranks.rank()].flatten()
        blocks = chunks(own, max(1, BLOCK_VIDEOS // size) * size)
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(self._read, blocks[0], epoch)
            for following in [*blocks[1:], own[:0]]:
                dataset = self._dataset(ahead.result())
                ahead = reader.submit(self._read, following, epoch)
                yield from dataset.batches(chunks(np.arange(dataset.size), size))

    def _read(self, places: np.ndarray, epoch: int) -> list[Sample]:
        return [self._sample(place, np.random.default_rng([self.seed, epoch, place])) for place in places]

    def _sample(self, place: int, rng: np.random.Generator) -> Sample:
        split, clips = self.index.read(place)
        [video] = split.videos.values()
        rows = prepare_rows(clips, video, self.scaler, FeatureSettings())
        corpus = Corpus([video], split.queries, lambda _: rows.float().numpy(), lambda _: len(rows))
        if not (examples := list(self.model.head.examples(corpus, rng))):
            raise RunError(
                f"{type(self.model.head).__name__} made no example of video {video.id}, which has subtitles."
            )
        return video, rows, examples[rng.integers(len(examples))]

    def _dataset(self, samples: list[Sample]) -> TensorDataset:
        videos, rows, examples = zip(*samples, strict=True)
        table = FeatureTable(Ragged.of(rows, self.runtime), {video.id: n for n, video in enumerate(videos)})
        return TensorDataset(
            examples, {video.id: video for video in videos}, table, self.model, self.runtime, load_task(DEFAULT_TASK)
        )


def read_sample(index: CorpusIndex, scale: Scale, runtime: Runtime) -> tuple[Split, Scaler, FeatureTable]:
    """Return a fixed sample of the corpus, with the scaling that is fitted to it and its rows."""
    splits, clips = zip(*map(index.read, range(min(SAMPLE_VIDEOS, len(index)))), strict=True)
    videos = [video for split in splits for video in split.videos.values()]
    sample = Split.of("train", "train", videos, (query for split in splits for query in split.queries))
    scaler = Scaler.fit(scale, (each.values for each in clips))
    return sample, scaler, FeatureTable.build(videos, clips, scaler, FeatureSettings(), runtime)


def check_batch_size(size: int, videos: int | None = None) -> None:
    """Refuse a batch that a streamed corpus of so many `videos` cannot fill, or that the processes cannot share."""
    if videos is not None and size > videos:
        raise UserError(
            f"The corpus has {videos:,} videos, too few for a batch of {size:,}. Lower pretrain.batch_size."
        )
    if size % ranks.world_size():
        raise UserError(f"A batch of {size} cannot be shared equally by {ranks.world_size()} processes. Change either.")

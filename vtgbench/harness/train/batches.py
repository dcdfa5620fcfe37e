"""The batches of each epoch, as the loop takes them."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from vtgbench.api import Training, UserError
from vtgbench.harness.model.dataset import TensorDataset, chunks
from vtgbench.harness.model.module import Tensors


class BatchSource(Protocol):
    counts: list[int]  # the steps of each epoch
    replayable: bool  # its batches come in few enough shapes for graphs

    def batches(self, epoch: int, rng: np.random.Generator, bucketed: bool) -> Iterator[Tensors]: ...


class Resident:
    """Examples that are all in one feed. `epochs` holds, for each epoch, the places of its own."""

    replayable = True

    def __init__(self, feed: TensorDataset, epochs: Sequence[np.ndarray], settings: Training) -> None:
        self.feed, self.epochs, self.settings = feed, epochs, settings
        self.counts = [len(self._cut(examples)) for examples in epochs]
        if not all(self.counts):
            raise UserError(f"There are too few examples for one batch of {settings.batch_size}. Lower it.")

    def _cut(self, examples: np.ndarray) -> list[np.ndarray]:
        size = self.settings.batch_size
        return chunks(examples[: len(examples) // size * size] if self.settings.drop_last else examples, size)

    def batches(self, epoch: int, rng: np.random.Generator, bucketed: bool) -> Iterator[Tensors]:
        return self.feed.batches(self._cut(rng.permutation(self.epochs[epoch])), bucketed=bucketed)

"""The batches of each epoch, as the trainer takes them."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from vtgbench.api import Training, UserError
from vtgbench.harness import ranks
from vtgbench.harness.data.ragged import chunks
from vtgbench.harness.model.dataset import TensorDataset
from vtgbench.harness.model.module import Tensors


class BatchSource(Protocol):
    """Where a trainer's batches come from."""

    counts: list[int]  # the steps of each epoch
    replayable: bool  # its batches come in few enough shapes for graphs

    def batches(self, epoch: int, rng: np.random.Generator, bucketed: bool) -> Iterator[Tensors]:
        """Yield an epoch's batches. `bucketed` pads them to few distinct shapes."""


class ResidentBatches:
    """Shuffled batches of examples that are all in one dataset. Each of torchrun's processes takes a slice of each."""

    def __init__(self, dataset: TensorDataset, epochs: Sequence[np.ndarray], settings: Training) -> None:
        """`epochs` holds the places of each epoch's examples."""
        self.dataset, self.epochs, self.settings = dataset, epochs, settings
        self.replayable = ranks.world_size() == 1
        self.counts = [len(self._cut(examples)) for examples in epochs]
        if not all(self.counts):
            raise UserError(f"There are too few examples for one batch of {settings.batch_size}. Lower it.")

    def _cut(self, examples: np.ndarray) -> list[np.ndarray]:
        size, processes = self.settings.batch_size, ranks.world_size()
        unit = size if self.settings.drop_last else processes
        return [batch[ranks.rank() :: processes] for batch in chunks(examples[: len(examples) // unit * unit], size)]

    def batches(self, epoch: int, rng: np.random.Generator, bucketed: bool) -> Iterator[Tensors]:
        """Yield an epoch's batches."""
        return self.dataset.batches(self._cut(rng.permutation(self.epochs[epoch])), bucketed=bucketed)

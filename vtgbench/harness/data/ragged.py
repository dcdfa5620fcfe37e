"""Sequences of different lengths, stored end to end, from which a padded batch is one gather."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import IO, Self

import numpy as np
import torch
from torch import Tensor

from vtgbench.harness.runtime import Runtime
from vtgbench.io.cache import scratch_file

SPILL_BYTES = 2**26


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a tensor to the device, without waiting for the work that is queued there."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


@dataclass(frozen=True)
class Ragged:
    """Sequences of different lengths in one tensor."""

    values: Tensor  # [1 + total, ...]; row 0 is the padding
    starts: np.ndarray
    lengths: np.ndarray
    device: torch.device
    mapped: bool = False  # `values` is a memory-mapped file, not on the device

    @classmethod
    def of(cls, items: Iterable[np.ndarray | Tensor], runtime: Runtime) -> "Ragged":
        """Store the sequences on the device if they fit, and else on disk."""
        builder = RaggedBuilder(runtime)
        for item in items:
            builder.append(torch.as_tensor(item))
        return builder.finish()

    @classmethod
    def over(cls, values: Tensor, lengths: np.ndarray, runtime: Runtime) -> "Ragged":
        """Wrap sequences that lie end to end. `values` go to the device, or must be memory-mapped if too large."""
        resident, starts = runtime.fits(values.nbytes), 1 + np.cumsum(lengths) - lengths
        return cls(values.to(runtime.device) if resident else values, starts, lengths, runtime.device, not resident)

    def item(self, index: int) -> Tensor:
        """Return one sequence."""
        return self.values[self.starts[index] : self.starts[index] + self.lengths[index]]

    def view(self, index: np.ndarray, first: np.ndarray | int = 0, count: np.ndarray | None = None) -> Self:
        """Return chosen sequences, or parts of them, without a copy."""
        lengths = self.lengths[index] if count is None else count
        return replace(self, starts=self.starts[index] + first, lengths=lengths)

    def stage(self, index: np.ndarray, bucket: int = 1) -> Callable[[], tuple[Tensor, Tensor]]:
        """Do the host's part of a gather now, in any thread. The result yields values and mask on the device.

        The batch is padded to its longest sequence, rounded up to a multiple of `bucket`.
        """
        lengths = self.lengths[index]
        width = lengths.max()
        if bucket > 1:
            width = min(-(-width // bucket) * bucket, self.lengths.max())
        steps = np.arange(width)
        places = torch.from_numpy(np.where(steps < lengths[:, None], self.starts[index, None] + steps, 0))
        read = self.values.index_select(0, places.flatten()) if self.mapped else None

        def finish() -> tuple[Tensor, Tensor]:
            where = send(places, self.device)
            values = self.values.index_select(0, where.flatten()) if read is None else send(read, self.device)
            return values.unflatten(0, where.shape), where > 0

        return finish


class RaggedBuilder:
    """Collects sequences, by way of a nameless file once they are large, so that none is held twice."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.lengths: list[int] = []
        self.pending: list[Tensor] = []
        self.pending_bytes = 0
        self.file: IO[bytes] | None = None

    def append(self, item: Tensor) -> None:
        """Add a sequence."""
        if not self.lengths:
            self.padding = item.new_zeros(1, *item.shape[1:], device="cpu")
            self.pending.append(self.padding)
        self.lengths.append(len(item))
        self.pending.append(item.to(self.padding))
        self.pending_bytes += item.nbytes
        if self.pending_bytes > SPILL_BYTES:
            self._spill()

    def _spill(self) -> IO[bytes]:
        if self.file is None:
            self.file = scratch_file()
        if self.pending:
            self.file.write(torch.cat(self.pending).numpy().data)
        self.pending, self.pending_bytes = [], 0
        return self.file

    def finish(self) -> Ragged:
        """Return all the sequences."""
        lengths = np.array(self.lengths)
        if self.file is None and self.runtime.fits(self.pending_bytes + self.padding.nbytes):
            return Ragged.over(torch.cat(self.pending), lengths, self.runtime)
        with self._spill() as file:
            file.flush()
            shape = (1 + int(lengths.sum()), *self.padding.shape[1:])
            values = np.memmap(file, self.padding.numpy().dtype, "r+", shape=shape)
        return Ragged.over(torch.from_numpy(values), lengths, self.runtime)


def chunks(order: np.ndarray, size: int) -> list[np.ndarray]:
    """Cut an array into pieces of `size`. The last may be shorter."""
    return [order[start : start + size] for start in range(0, len(order), size)]

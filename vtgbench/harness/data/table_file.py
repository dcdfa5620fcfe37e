"""Sequences in half precision, kept in the cache so that the next run maps them instead of making them.

A file holds float16 rows end to end after one of zeros, then as int64 each sequence's length, the width and the count.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vtgbench.harness.data.ragged import Ragged
from vtgbench.harness.runtime import Runtime
from vtgbench.io.cache import cache_path, evict
from vtgbench.io.files import replacing

KEPT_BYTES = 2**34  # beyond this, the tables that were used longest ago are deleted


def stored_table(key: str | None, sequences: Iterable[Tensor], runtime: Runtime) -> Ragged:
    """Return the cache's table for the key, going through `sequences` only if it has none. No key keeps nothing."""
    if key is None:
        return Ragged.of(sequences, runtime)
    path = cache_path("tables", f"{key}.rows")
    with suppress(OSError, ValueError):  # absent, or cut short
        table = _mapped(path, runtime)
        path.touch()
        return table
    evict("tables", KEPT_BYTES)
    with replacing(path) as scratch:
        _write(scratch, sequences)
        return _mapped(scratch, runtime)


def _write(path: Path, sequences: Iterable[Tensor]) -> None:
    lengths: list[int] = []
    with path.open("wb", buffering=2**22) as file:
        for rows in sequences:
            if not lengths:
                file.write(bytes(rows[0].nbytes))
            file.write(rows.contiguous().numpy().data)
            lengths.append(len(rows))
        file.write(np.array([*lengths, rows.shape[1], len(lengths)], np.int64).data)


def _mapped(path: Path, runtime: Runtime) -> Ragged:
    content = np.memmap(path, np.uint8, "c")
    width, count = np.frombuffer(content[-16:].tobytes(), np.int64).tolist()
    rows, trailer = np.split(content, [len(content) - 8 * (count + 2)])
    lengths = np.frombuffer(trailer.tobytes(), np.int64)[:-2]
    values = torch.from_numpy(rows.view(np.float16).reshape(1 + lengths.sum(), width))
    return Ragged.over(values, lengths, runtime)

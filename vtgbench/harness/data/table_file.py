"""Tables of prepared rows, kept in the cache so that the next run maps one instead of making it.

A file holds float16 rows end to end after one of zeros, then as int64 each video's length, the width and the count.
"""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vtgbench.harness.data.ragged import Ragged
from vtgbench.harness.runtime import Runtime
from vtgbench.io.cache import cache_folder
from vtgbench.io.files import replacing

TABLE_FORMAT = 1
KEPT_BYTES = 2**34  # beyond this, the tables that were used longest ago are deleted
ABANDONED_SECONDS = 24 * 3600


def stored_table(key: str, videos: Iterable[Tensor], runtime: Runtime) -> Ragged:
    """`videos` is gone through only if the cache lacks the table."""
    path = cache_folder() / "tables" / f"v{TABLE_FORMAT}" / f"{key}.rows"
    with suppress(OSError, ValueError):  # absent, or cut short
        table = _mapped(path, runtime)
        path.touch()
        return table
    _make_room(path.parent)
    with replacing(path) as scratch:
        _write(scratch, videos)
        return _mapped(scratch, runtime)


def _write(path: Path, videos: Iterable[Tensor]) -> None:
    lengths: list[int] = []
    with path.open("wb", buffering=2**22) as file:
        for rows in videos:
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


def _make_room(folder: Path) -> None:
    with suppress(OSError):  # another process may be doing the same
        total = 0
        for status, path in sorted(((path.stat(), path) for path in folder.iterdir()), key=lambda x: -x[0].st_mtime):
            total += status.st_size
            if total > KEPT_BYTES if path.suffix == ".rows" else time.time() - status.st_mtime > ABANDONED_SECONDS:
                path.unlink()

"""Queries as tensors on the device, and batches gathered from them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from torch import Tensor

from vtgbench.api import Query, Video
from vtgbench.api.task import Task
from vtgbench.harness.data.feature_table import FeatureTable
from vtgbench.harness.data.ragged import Ragged
from vtgbench.harness.model.module import Model, Tensors
from vtgbench.harness.model.text import Columns, text_columns
from vtgbench.harness.runtime import Runtime

MASKED = ("video", "words", "windows")
ROW_COLUMNS = ("video", "saliency")
ROW_BUCKET, TOKEN_BUCKET = 32, 16


class TensorDataset:
    """The columns of a list of queries. Labels are among them only if a `task` is given to make targets of them."""

    def __init__(
        self,
        queries: Sequence[Query],
        videos: Mapping[str, Video],
        table: FeatureTable | None,
        model: Model,
        runtime: Runtime,
        task: Task | None = None,
    ) -> None:
        self.size = len(queries)
        self.columns: Columns = {}
        durations = np.array([videos[query.video].duration for query in queries])
        # The stretch of its video, in seconds, that each query is shown.
        self.shown = np.array([q.crop or (0, d) for q, d in zip(queries, durations, strict=True)], float)
        if table is not None:
            self.columns["video"] = self._crop(queries, durations, table)
        self.columns["duration"] = Ragged.of(np.diff(self.shown).astype(np.float32), runtime)
        if model.encoder is not None:
            self.columns |= text_columns([query.text for query in queries], model, runtime)
        if task is not None:
            targets = task.targets(queries, self.shown, self.rows)
            self.columns |= {name: Ragged.of(items, runtime) for name, items in targets.items()}

    def _crop(self, queries: Sequence[Query], durations: np.ndarray, table: FeatureTable) -> Ragged:
        """Moves `shown` to the nearest row edges."""
        index = np.array([table.index[query.video] for query in queries])
        rows = table.rows.lengths[index]
        first, stop = (self.shown.T / durations * rows).round().astype(int)
        first = first.clip(0, rows - 1)
        stop = stop.clip(first + 1, rows)
        self.shown = np.stack([first / rows * durations, stop / rows * durations], axis=1)
        return table.rows.view(index, first, stop - first)

    @property
    def rows(self) -> np.ndarray:
        """The number of video rows of each query."""
        return self.columns["video"].lengths if "video" in self.columns else np.zeros(self.size, int)

    def batches(self, indices: Sequence[np.ndarray], *, bucketed: bool = False) -> Iterator[Tensors]:
        """Yield a batch for each index. `bucketed` pads to few distinct shapes. Data on disk is read a batch ahead."""
        if not any(column.mapped for column in self.columns.values()):
            yield from (self._stage(index, bucketed)() for index in indices)
            return
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(self._stage, indices[0], bucketed)
            for index in indices[1:]:
                finish, ahead = ahead.result(), reader.submit(self._stage, index, bucketed)
                yield finish()
            yield ahead.result()()

    def _stage(self, index: np.ndarray, bucketed: bool) -> Callable[[], Tensors]:
        staged = {
            name: column.stage(index, (ROW_BUCKET if name in ROW_COLUMNS else TOKEN_BUCKET) if bucketed else 1)
            for name, column in self.columns.items()
        }

        def finish() -> Tensors:
            tensors: dict[str, Tensor] = {}
            for name, gather in staged.items():
                tensors[name], mask = gather()
                if name in MASKED:
                    tensors[f"{name}_mask"] = mask
            return tensors | {"duration": tensors["duration"][:, 0]}

        return finish

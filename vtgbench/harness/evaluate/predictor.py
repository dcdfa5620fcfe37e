"""The predictor of a head: validation, testing and `predict` all get their answers here."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from vtgbench.api import Answer, RunError, Video
from vtgbench.api.task import Task
from vtgbench.configs.settings import PredictSettings
from vtgbench.harness.data.feature_table import FeatureTable
from vtgbench.harness.data.ragged import chunks
from vtgbench.harness.data.splits import Split
from vtgbench.harness.model.dataset import TensorDataset
from vtgbench.harness.model.module import Model
from vtgbench.harness.runtime import Runtime, seeded
from vtgbench.io.progress import progress

CPU_BATCH = 64


class HeadPredictor:
    """Answers queries with a model's weights of the moment, in float32 whatever the training precision."""

    def __init__(
        self,
        model: Model,
        table: Callable[[Sequence[Video]], FeatureTable | None],
        runtime: Runtime,
        settings: PredictSettings = PredictSettings(),  # noqa: B008
    ) -> None:
        """`table` gives the rows of some videos."""
        self.model, self.table, self.runtime, self.settings = model, table, runtime, settings

    def predict(self, split: Split) -> list[Answer]:
        """Return one answer for each of the split's queries."""
        return self.answer(self.dataset(split), split.task) if split.queries else []

    def dataset(self, split: Split) -> TensorDataset:
        """Return the split's queries as tensors, without their labels."""
        videos = {query.video: split.videos[query.video] for query in split.queries}
        queries = split.visible_to("weak").queries
        return TensorDataset(queries, videos, self.table(list(videos.values())), self.model, self.runtime)

    @torch.no_grad()
    def answer(self, dataset: TensorDataset, task: Task) -> list[Answer]:
        """Return one answer for each of the dataset's queries."""
        model, settings, rows = self.model.eval(), self.settings, dataset.rows
        size = settings.batch_size or (model.head.gpu_batch if self.runtime.on_gpu else CPU_BATCH)
        batches = chunks(np.argsort(rows, kind="stable"), size)  # like lengths need little padding
        gathered = progress(dataset.batches(batches), "Predicting", "batch", len(batches))
        answers: dict[int, Answer] = {}
        with seeded(0):  # for a head that draws after all
            for index, tensors in zip(batches, gathered, strict=True):
                prediction = model.head.predict(model.batch(tensors))
                try:
                    decoded = task.decode(prediction, dataset.shown[index], rows[index], settings.top_k, settings.nms)
                except ValueError as error:
                    raise RunError(f"{type(model.head).__name__}.predict gave {error}.") from None
                answers.update(zip(index.tolist(), decoded, strict=True))
        return [answers[query] for query in range(dataset.size)]

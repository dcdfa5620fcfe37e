"""Builds a model, gives it what its supervision allows, and trains it: a head's run, or a pre-training."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import save_file
from torch import Tensor

from vtgbench.api import Answer, Corpus, Detection, Head, Inputs, Query, TextEncoder, Training, UserError, Video
from vtgbench.configs.settings import PredictSettings
from vtgbench.harness.data.feature_table import VideoTable
from vtgbench.harness.data.splits import Split
from vtgbench.harness.evaluate.predictor import answer
from vtgbench.harness.model.dataset import TensorDataset
from vtgbench.harness.model.module import Model, Tensors
from vtgbench.harness.runtime import Runtime, reseed
from vtgbench.harness.train.batches import BatchSource, Resident
from vtgbench.harness.train.trainer import History, Loop, Validation
from vtgbench.io.files import replacing

MODEL_FILE = "model.safetensors"
MODEL_FORMAT = 1


@dataclass(frozen=True)
class ModelFactory:
    """How to make a model and train it."""

    head: Callable[[Inputs], Head]
    encoder: Callable[[], TextEncoder] | None
    training: Training
    seed: int
    max_rows: int | None = None
    detections: Callable[[Video], Sequence[Detection]] = lambda video: ()
    initialise: Callable[[Model], None] = lambda model: None  # for starting from given weights


class Learner:
    def __init__(self, factory: ModelFactory, train: Split, table: VideoTable | None, runtime: Runtime) -> None:
        """Everything short of gradient steps. The same arguments always give the same state."""
        self.factory, self.table, self.runtime = factory, table, runtime
        runtime.activate()
        rng = reseed(factory.seed)
        encoder = factory.encoder() if factory.encoder else None
        if encoder is not None:
            encoder.load()
        head = factory.head(Inputs(table.dim if table else 0, encoder.dim if encoder else 0, factory.max_rows))

        self.seen = train.visible_to(head.supervision)
        corpus = Corpus(
            list(self.seen.videos.values()),
            self.seen.queries,
            self._rows,
            self._length,
            factory.detections,
            str(runtime.device),
        )
        self.examples: list[Query] = []
        self.epochs: list[np.ndarray] = []
        for epoch in range(max(1, factory.training.epochs)):
            if epoch == 0 or head.resamples:
                drawn = list(head.examples(corpus, rng))
                places = len(self.examples) + np.arange(len(drawn))
                self.examples += drawn
            self.epochs.append(places)
        learns = factory.training.epochs if head.phases() else head.supervision != "none"
        if learns and not all(map(len, self.epochs)):
            raise UserError(f"The split {train.name} leaves {type(head).__name__} nothing to train on.")
        if encoder is not None:
            encoder.fit([head.rewrite(text) for text in dict.fromkeys(query.text for query in self.examples)])
        head.fit(self.examples, {video.id: video.duration for video in corpus.videos})
        self.model = Model(head, encoder)
        factory.initialise(self.model)
        self.model.to(runtime.device)

    def _stored(self, video: Video) -> Tensor:
        if self.table is None or video.id not in self.seen.videos:
            raise KeyError(f"the features of {video.id} are not part of the training corpus")
        return self.table.rows.item(self.table.index[video.id])

    def _rows(self, video: Video) -> np.ndarray:
        return self._stored(video).float().cpu().numpy()

    def _length(self, video: Video) -> int:
        return len(self._stored(video))

    def train(self, checkpoint: Path, validate: Validation | None = None, course: BatchSource | None = None) -> History:
        """On its own examples, unless another course is given."""
        plan = self.factory
        if not (self.model.head.phases() and plan.training.epochs):
            return History()
        if course is None:
            rated = self.seen.measures.saliency_seconds
            feed = TensorDataset(self.examples, self.seen.videos, self.table, self.model, self.runtime, rated)
            course = Resident(feed, self.epochs, plan.training)
        return Loop(self.model, course, plan.training, plan.seed, self.runtime, checkpoint).run(validate)

    def predictor(self, split: Split, settings: PredictSettings) -> Callable[[], list[Answer]]:
        """A function that answers the split's queries with the weights of the moment. It holds no labels."""
        if not split.queries:
            return list
        feed = TensorDataset(split.visible_to("weak").queries, split.videos, self.table, self.model, self.runtime)
        return lambda: answer(self.model, feed, settings, split.measures.saliency_seconds)

    def save(self, folder: Path, record: dict[str, Any], more: Tensors | None = None) -> None:
        """The weights and the features' scaling, with `record` and the sizes needed to rebuild the head."""
        tensors = self.model.weights() | dict(more or {})
        if self.table is not None:
            tensors |= {f"scaler.{name}": tensor for name, tensor in self.table.scaler.tensors().items()}
        metadata = {"format": MODEL_FORMAT, "inputs": vars(self.model.head.inputs), "record": record}
        with replacing(folder / MODEL_FILE) as scratch:
            save_file(tensors, scratch, {key: json.dumps(value) for key, value in metadata.items()})

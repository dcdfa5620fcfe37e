"""Builds a model, and gives it what its supervision allows: all that comes before gradient steps."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from torch import Tensor

from vtgbench.api import Corpus, Detection, Head, Inputs, Query, TextEncoder, Training, UserError, Video
from vtgbench.harness.data.feature_table import FeatureTable
from vtgbench.harness.data.splits import Split
from vtgbench.harness.model.dataset import TensorDataset
from vtgbench.harness.model.module import Model
from vtgbench.harness.runtime import Runtime, seeded
from vtgbench.harness.train.batches import BatchSource, ResidentBatches
from vtgbench.harness.train.trainer import Callback, Trainer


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
    text_identity: Any = None

    def build(self, train: Split, table: FeatureTable | None, runtime: Runtime) -> "FittedModel":
        """Make the model and its training examples. The same arguments always give the same state."""
        runtime.activate()
        with seeded(self.seed) as rng:
            encoder = self.encoder() if self.encoder else None
            if encoder is not None:
                encoder.load()
            loaded = _loaded_tensors(encoder)
            head = self.head(Inputs(table.dim if table else 0, encoder.dim if encoder else 0, self.max_rows))
            seen = train.visible_to(head.supervision)
            examples, epochs = self._examples(head, self._corpus(seen, table, runtime), rng)
            learns = self.training.epochs if head.phases() else head.supervision != "none"
            if learns and not all(map(len, epochs)):
                raise UserError(f"The split {train.name} leaves {type(head).__name__} nothing to train on.")
            sentences = []
            if encoder is not None:
                sentences = [head.rewrite(text) for text in dict.fromkeys(query.text for query in examples)]
                encoder.fit(sentences)
            head.fit(examples, {video.id: video.duration for video in seen.videos.values()})
            model = Model(head, encoder, self.text_identity)
            self.initialise(model)
        if not model.tunes_text:
            model.public = {f"encoder.{name}" for name, *_ in loaded & _loaded_tensors(encoder)}
        return FittedModel(self, model.to(runtime.device), seen, table, runtime, examples, epochs, sentences)

    def _corpus(self, seen: Split, table: FeatureTable | None, runtime: Runtime) -> Corpus:
        def stored(video: Video) -> Tensor:
            if table is None or video.id not in seen.videos:
                raise KeyError(f"the features of {video.id} are not part of the training corpus")
            return table.item(video.id)

        return Corpus(
            videos=list(seen.videos.values()),
            queries=seen.queries,
            rows=lambda video: stored(video).float().cpu().numpy(),
            length=lambda video: len(stored(video)),
            detections=self.detections,
            device=str(runtime.device),
        )

    def _examples(self, head: Head, corpus: Corpus, rng: np.random.Generator) -> tuple[list[Query], list[np.ndarray]]:
        """A head that resamples has all its epochs drawn now, so that each sentence is encoded once."""
        examples: list[Query] = []
        epochs = []
        for epoch in range(max(1, self.training.epochs)):
            if epoch == 0 or head.resamples:
                drawn = list(head.examples(corpus, rng))
                places = len(examples) + np.arange(len(drawn))
                examples += drawn
            epochs.append(places)
        return examples, epochs


def _loaded_tensors(encoder: TextEncoder | None) -> set[tuple[str, int, int]]:
    """Identify the tensors of an encoder that has files of its own, so that those which change can be told."""
    if encoder is None or not encoder.fingerprint():
        return set()
    return {(name, tensor.data_ptr(), tensor._version) for name, tensor in encoder.state_dict().items()}


@dataclass(frozen=True)
class FittedModel:
    """A model that is ready for gradient steps, with its training data."""

    factory: ModelFactory
    model: Model
    seen: Split  # what the head's supervision lets it see of the training split
    table: FeatureTable | None
    runtime: Runtime
    examples: list[Query]
    epochs: list[np.ndarray]  # the places of each epoch's examples
    sentences: list[str]  # those that the text encoder was fitted on

    @property
    def trains(self) -> bool:
        """Whether there are gradient steps to make."""
        return bool(self.model.head.phases() and self.factory.training.epochs)

    def dataset(self, count: int | None = None) -> TensorDataset:
        """Return the examples, or the first `count`, as tensors with their targets."""
        return TensorDataset(
            self.examples[:count], self.seen.videos, self.table, self.model, self.runtime, self.seen.task
        )

    def trainer(self, *callbacks: Callback, batches: BatchSource | None = None) -> Trainer:
        """Return a trainer on the model's own examples, unless other `batches` are given."""
        settings = self.factory.training
        batches = batches or ResidentBatches(self.dataset(), self.epochs, settings)
        return Trainer(self.model, batches, settings, self.factory.seed, self.runtime, callbacks)

    def fit_arguments(self) -> dict[str, Any]:
        """Return, as JSON, what `fit` was given of each plugin that may keep what it learns outside its tensors."""
        head, encoder, arguments = self.model.head, self.model.encoder, dict[str, Any]()
        if encoder is not None and type(encoder).fit is not TextEncoder.fit and not encoder.fit_in_state_dict:
            arguments["sentences"] = self.sentences
        if type(head).fit is not Head.fit and not head.fit_in_state_dict:
            arguments["examples"] = list(map(astuple, self.examples))
            arguments["durations"] = {video.id: video.duration for video in self.seen.videos.values()}
        return arguments

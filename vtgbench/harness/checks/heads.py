"""Trains a head on planted data with the real loop, and checks it before and after."""

import itertools
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vtgbench.api import ExternalHead, Head
from vtgbench.configs.settings import FeatureSettings, PredictSettings, Settings
from vtgbench.errors import some
from vtgbench.harness.checks import outputs, steps
from vtgbench.harness.checks.findings import Fault, Findings, Skip
from vtgbench.harness.checks.planted import FixedWords, Planted
from vtgbench.harness.data.plugin_cache import TRIAL_INPUTS, PluginCache
from vtgbench.harness.data.splits import Split
from vtgbench.harness.evaluate.external import ExternalPredictor
from vtgbench.harness.evaluate.predictor import HeadPredictor
from vtgbench.harness.model.dataset import TensorDataset
from vtgbench.harness.model.module import Tensors
from vtgbench.harness.runtime import Runtime
from vtgbench.harness.train.callbacks import Checkpoints
from vtgbench.harness.train.factory import FittedModel, ModelFactory
from vtgbench.harness.train.trainer import Callback, Trainer

PROBES = 16  # queries
FEW_VIDEOS = 8
MARGIN = 30  # points of mIoU by which the right moments should beat the wrong ones
LOSS_FALL = 0.1
PATIENCE_SECONDS = 35  # of this thread's own time, so that a busy machine changes no verdict
CPU = Runtime(torch.device("cpu"))


class _Stop(Exception):
    """Ends a training from a callback."""


class _EachEpoch(Callback):
    def __init__(self, work: Callable[[], None]) -> None:
        self.work = work

    def on_epoch_end(self, trainer: Trainer, record: dict[str, Any]) -> None:
        self.work()


def check_head(settings: Settings, plugins: PluginCache, *, own_text: bool) -> Findings:
    """Check a head. With `own_text` it gets the encoder that the settings name, and else fixed word vectors."""
    head: Head = plugins.plugin(settings.head, TRIAL_INPUTS)
    build = plugins.catalog.build
    encoder = (partial(build, settings.text) if own_text else FixedWords) if head.uses_text else None
    factory = ModelFactory(
        partial(build, settings.head), encoder, settings.train, settings.seed, settings.features.max_rows
    )
    if isinstance(head, ExternalHead):
        findings = Findings()
        findings.attempt("runs", partial(_run_external, head, factory, settings))
        return findings
    with trying(factory, settings.features, head) as trial:
        return trial.check()


@contextmanager
def trying(factory: ModelFactory, features: FeatureSettings, head: Head) -> Iterator["Trial"]:
    """Yield a trial on one thread, which is the quickest for a small model and gives every machine one verdict."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with tempfile.TemporaryDirectory() as folder:
            yield Trial(factory, Planted(features, CPU, marks_both=head.uses_text), head, Path(folder))
    finally:
        torch.set_num_threads(threads)


class Trial:
    """A head on planted data, before and after training."""

    def __init__(self, factory: ModelFactory, data: Planted, head: Head, folder: Path) -> None:
        self.factory = replace(factory, detections=data.detections)
        self.data, self.head, self.folder = data, head, folder
        self.table = data.table if head.uses_video else None

    def build(self, split: Split | None = None, **training: Any) -> FittedModel:
        """Return a new model, with other `training` settings if any are given."""
        factory = replace(self.factory, training=replace(self.factory.training, **training))
        return factory.build(split or self.data.train, self.table, CPU)

    @cached_property
    def fresh(self) -> FittedModel:
        """A model that stays untrained."""
        return self.build(epochs=1)

    @cached_property
    def trained(self) -> FittedModel:
        """The model that the check `learns` trains."""
        return self.build()

    def training_batch(self, fitted: FittedModel) -> Tensors:
        """Return a batch of training examples, with their labels."""
        dataset = fitted.dataset(PROBES)
        return next(dataset.batches([np.arange(dataset.size)]))

    @cached_property
    def probes(self) -> list[Tensors]:
        """A batch of test queries, then each of them alone."""
        test = self.data.test.visible_to("weak")
        dataset = TensorDataset(test.queries[:PROBES], test.videos, self.table, self.fresh.model, CPU)
        return list(dataset.batches([np.arange(PROBES), *np.arange(PROBES)[:, None]]))

    def check(self) -> Findings:
        """Run the checks. One that the later ones rest on ends the list if it fails."""
        found = Findings()
        if not found.attempt("builds", self._builds):
            return found
        fresh, trains = self.fresh.model, bool(self.fresh.model.head.phases())
        sound = found.attempt("shapes", lambda: outputs.check_shapes(fresh, self.probes[0]))
        if trains:
            sound &= found.attempt("loss", lambda: steps.check_loss(fresh, self.training_batch(self.fresh)))
        if not sound:
            return found
        found.attempt("learns", self._learns)
        models, (batch, *tight) = [fresh, self.trained.model], self.probes
        found.attempt("range", lambda: outputs.check_range(models, batch))
        if repeatable := found.attempt("chance", lambda: outputs.check_repeatable(models, batch)):
            found.attempt("batch-mates", lambda: outputs.check_batch_mates(models, batch))
            found.attempt("padding", lambda: outputs.check_padding(models, batch, tight))
        if repeatable and trains:
            found.attempt("weights", self._weights)
        if trains:
            last = self.factory.training.epochs - 1
            states = [(fresh, 0, 0.0), (models[1], last, last / (last + 1))]
            found.attempt("gradients", lambda: steps.check_gradients(states, self.training_batch(self.fresh)))
            found.attempt("graph_safe", lambda: steps.check_graph_safe(fresh, self.training_batch(self.fresh)))
            found.attempt("resume", self._resumes)
        return found

    def _builds(self) -> str:
        head = self.fresh.model.head
        return f"{sum(p.numel() for p in head.parameters()):,} parameters, updates per batch: {len(head.phases())}"

    def _learns(self) -> str:
        fitted, started = self.trained, time.thread_time()
        predictor = HeadPredictor(fitted.model, lambda _: self.table, CPU, PredictSettings(top_k=1))
        answer = partial(predictor.answer, predictor.dataset(self.data.test), self.data.test.task)
        if not fitted.model.head.phases():
            raise Skip(f"it is not trained; its mIoU on planted moments is {self.data.overlaps(answer())[0]:.0f}")
        # Without timestamps, finding the moments can take longer than a check has.
        supervised = self.head.supervision == "full" and self.head.uses_video
        batch = self.training_batch(fitted)
        first, progress = _mean_loss(fitted, batch), ["it made no step"]

        def look() -> None:
            (right, wrong), loss = self.data.overlaps(answer()), _mean_loss(fitted, batch)
            progress.append(
                f"after epoch {len(progress)} its mIoU is {right:.0f} on the planted moments and {wrong:.0f} on the "
                f"wrong ones, and its loss went from {first:.3g} to {loss:.3g}"
            )
            if right - wrong >= MARGIN if supervised else first - loss > LOSS_FALL * abs(first):
                raise _Stop
            if time.thread_time() - started > PATIENCE_SECONDS:
                raise Fault(
                    f"It had not learned when the check's {PATIENCE_SECONDS} s ran out: {progress[-1]}. If it is "
                    "large, check a small one: give its recipe a section for small data, or add settings such as "
                    "head.width=32."
                )

        with suppress(_Stop):
            fitted.trainer(_EachEpoch(look)).fit()
            advice = (
                f"The right moments should lead by {MARGIN}. See that loss and predict agree on what the outputs "
                "mean, and that both the video and the sentence reach them"
                if supervised
                else f"Its loss should fall by {LOSS_FALL:.0%}"
            )
            raise Fault(f"It does not learn a planted signal: {progress[-1]}. {advice}; or try another train.lr=.")
        return progress[-1]

    def _weights(self) -> None:
        copy, batch = self.build(), self.probes[0]
        HeadPredictor(copy.model, lambda _: self.table, CPU).dataset(self.data.test)
        copy.model.restore(self.trained.model.weights())
        if outputs.differing(outputs.predict(self.trained.model, batch), outputs.predict(copy.model, batch)):
            raise Fault(
                "A new head with the trained one's weights gives other answers. Keep whatever training changes "
                "in parameters or in buffers (register_buffer), since nothing else is saved."
            )

    def _resumes(self) -> None:
        epochs = itertools.count(1)

        def interrupt() -> None:
            """The fourth call interrupts the second training in its second epoch."""
            if next(epochs) == 4:
                raise _Stop

        def train(checkpoint: str) -> dict[str, torch.Tensor]:
            fitted = self.build(self.data.few(FEW_VIDEOS), epochs=2)
            with suppress(_Stop):
                fitted.trainer(_EachEpoch(interrupt), Checkpoints(self.folder / checkpoint)).fit()
            return fitted.model.weights()

        whole = train("whole.pt")
        train("parts.pt")
        if changed := [name for name, tensor in train("parts.pt").items() if not tensor.equal(whole[name])]:
            raise Fault(
                f"A training that is interrupted and resumed ends with other weights ({some(changed, 2)}). Keep "
                "state in buffers, read the epoch from target.epoch, and draw from torch's global generator."
            )


@torch.no_grad()
def _mean_loss(fitted: FittedModel, batch: Tensors) -> float:
    """With the same dropout each time. Each epoch seeds the generator anew, so training is not disturbed."""
    torch.manual_seed(0)
    return sum(steps.loss_of(fitted.model.train(), phase, batch).item() for phase in fitted.model.head.phases())


def _run_external(head: ExternalHead, factory: ModelFactory, settings: Settings) -> str:
    """Run an external head. Its folder is kept if it fails, for the logs."""
    data = Planted(settings.features, CPU)
    splits = data.splits if head.supervision == "full" else replace(data.splits, selection=None)
    folder, runtime = Path(tempfile.mkdtemp(prefix="check-")), Runtime.choose(settings.device)
    encoder = factory.encoder() if factory.encoder else None
    answers = ExternalPredictor(head, splits, data.table, encoder, settings.seed, runtime, folder).predict(data.test)
    shutil.rmtree(folder)
    right, wrong = data.overlaps(answers)
    return f"its mIoU is {right:.0f} on the planted moments and {wrong:.0f} on the wrong ones"

"""The trainer, for every head and for pre-training."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from vtgbench.api import RunError, Training
from vtgbench.harness import ranks
from vtgbench.harness.model.module import Model, Tensors
from vtgbench.harness.runtime import Runtime, seeded
from vtgbench.harness.train.batches import BatchSource
from vtgbench.harness.train.graphs import CUDAGraphStep, check_no_host_reads
from vtgbench.harness.train.step import Step
from vtgbench.io.progress import progress


@dataclass
class History:
    """What a training has done so far."""

    epochs: list[dict[str, Any]] = field(default_factory=list)  # each one's number, losses and selection metrics
    selected_epoch: int = 0  # counted from 1
    best: float | None = None
    seconds: float = 0.0


class Callback:
    """Something that a trainer calls as it goes. Callbacks are called in their order."""

    def on_start(self, trainer: "Trainer") -> None:
        """Run before the first epoch of `fit`."""

    def on_epoch_end(self, trainer: "Trainer", record: dict[str, Any]) -> None:
        """Run after each epoch, whose `record` is the last of the trainer's history."""


class Trainer:
    """Trains a model, all at once with `fit` or an epoch at a time with `run_epoch`.

    Each epoch's random state follows from the seed and the epoch's number, and the caller's is left as it was.
    """

    def __init__(
        self,
        model: Model,
        batches: BatchSource,
        settings: Training,
        seed: int,
        runtime: Runtime,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self.model, self.batches, self.settings = model, batches, settings
        self.seed, self.runtime, self.callbacks = seed, runtime, callbacks
        self.step = Step(model, settings, runtime)
        self.graphed = settings.graph and runtime.on_gpu and model.graph_safe and batches.replayable
        self.history = History()
        self.best_weights: dict[str, Tensor] = {}
        self._update: Callable[[Tensors], None] | None = None

    @property
    def epoch(self) -> int:
        """The number of finished epochs."""
        return len(self.history.epochs)

    def fit(self) -> History:
        """Run the epochs that are left, and leave the selected weights in the model."""
        for callback in self.callbacks:
            callback.on_start(self)
        while self.epoch < self.settings.epochs:
            self.run_epoch()
        if self.best_weights:
            self.model.restore(self.best_weights)
        return self.history

    def run_epoch(self) -> None:
        """Train for one epoch, and call the callbacks."""
        started, epoch, counts = time.monotonic(), self.epoch, self.batches.counts
        update = self._update = self._update or self._make_update()
        self.step.begin_epoch(epoch)
        # All of torchrun's processes draw the same batches, and each its own dropout.
        with seeded(self.seed, epoch) as rng, seeded(self.seed, epoch, ranks.rank()) if ranks.rank() else nullcontext():
            batches = self.batches.batches(epoch, rng, self.graphed)
            shown = progress(batches, f"Epoch {epoch + 1}/{self.settings.epochs}", "step", counts[epoch])
            for number, tensors in enumerate(shown, sum(counts[:epoch])):
                for optimiser in self.step.optimisers:
                    optimiser.set_step(number, sum(counts))
                update(tensors)
                if not self.runtime.on_gpu:  # where reading them costs nothing, and stops a diverged run at once
                    self._mean_losses()
        losses = self._mean_losses()
        averaged = ranks.total(np.array(list(losses.values()))) / ranks.world_size()
        self.history.epochs.append({"epoch": epoch + 1, "losses": dict(zip(losses, averaged.tolist(), strict=True))})
        self.history.seconds += time.monotonic() - started
        if self.history.best is None:
            self.history.selected_epoch = self.epoch
        for callback in self.callbacks:
            callback.on_epoch_end(self, self.history.epochs[-1])

    def offer(self, figure: float) -> bool:
        """Select the present weights if their validation `figure` is the best so far, and return whether it is."""
        if self.history.best is not None and figure <= self.history.best:
            return False
        self.history.best, self.history.selected_epoch = figure, self.epoch
        self.best_weights = self.model.weights()
        return True

    def state_dict(self) -> dict[str, Any]:
        """Return all that resuming needs."""
        latest_is_best = self.best_weights and self.history.selected_epoch == self.epoch
        return {
            "history": asdict(self.history),
            "weights": self.best_weights if latest_is_best else self.model.weights(),  # saved once if they are one
            "best_weights": self.best_weights,
            "optimisers": [optimiser.state() for optimiser in self.step.optimisers],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a `state_dict`."""
        self.model.restore(state["weights"])
        for optimiser, saved in zip(self.step.optimisers, state["optimisers"], strict=True):
            optimiser.restore(saved)
        self.history, self.best_weights = History(**state["history"]), state["best_weights"]

    def _make_update(self) -> Callable[[Tensors], None]:
        if not self.graphed:
            return self.step
        check_no_host_reads(self.model, next(self.batches.batches(0, np.random.default_rng(0), False)))
        return CUDAGraphStep(self.step)

    def _mean_losses(self) -> dict[str, float]:
        losses = {name: total.item() / self.batches.counts[self.epoch] for name, total in self.step.sums.items()}
        if bad := [name for name, value in losses.items() if not math.isfinite(value)]:
            raise RunError(
                f"The loss is not finite in epoch {self.epoch + 1} ({', '.join(bad)}). "
                "Try a lower learning rate, or features.scale=standard."
            )
        return losses

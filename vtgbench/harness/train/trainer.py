"""The training loop, for every head and for pre-training."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vtgbench.api import RunError, Training, UserError
from vtgbench.harness import ranks
from vtgbench.harness.model.module import Model, Tensors
from vtgbench.harness.runtime import Runtime, reseed
from vtgbench.harness.train.batches import BatchSource
from vtgbench.harness.train.callbacks import write_curves
from vtgbench.harness.train.graphs import CUDAGraphStep, check_no_host_reads
from vtgbench.harness.train.step import Step
from vtgbench.io.files import replacing
from vtgbench.io.progress import progress

log = logging.getLogger(__name__)

CHECKPOINT_FORMAT = 1
CHECKPOINT_SHARE = 0.1  # of the time, at most, goes to saving

Validation = Callable[[], tuple[float, dict[str, Any]]]  # the figure to maximise, and the metrics behind it


@dataclass
class History:
    epochs: list[dict[str, Any]] = field(default_factory=list)
    selected_epoch: int = 0  # counted from 1
    best: float | None = None
    seconds: float = 0.0


class Loop:
    def __init__(
        self, model: Model, course: BatchSource, settings: Training, seed: int, runtime: Runtime, checkpoint: Path
    ) -> None:
        self.model, self.course, self.settings = model, course, settings
        self.seed, self.runtime, self.checkpoint = seed, runtime, checkpoint
        self.step = Step(model, settings, runtime)
        self.history = History()
        self.best_weights: dict[str, Tensor] = {}
        self.graphed = settings.graph and runtime.on_gpu and model.graph_safe and course.replayable

    def run(self, validate: Validation | None = None) -> History:
        """Train, or go on from the checkpoint, and leave the selected weights in the model."""
        if self.checkpoint.exists():
            self._restore()
        step: Callable[[Tensors], None] = self.step
        if self.graphed:
            check_no_host_reads(self.model, next(self.course.batches(0, np.random.default_rng(0), False)))
            step = CUDAGraphStep(self.step)
        save_at = 0.0
        for epoch in range(len(self.history.epochs), self.settings.epochs):
            started = time.monotonic()
            record: dict[str, Any] = {"epoch": epoch + 1, "losses": self._train(epoch, step)}
            if validate is None:
                self.history.selected_epoch = epoch + 1
            else:
                figure, record["selection"] = validate()
                if self.history.best is None or figure > self.history.best:
                    self.history.best, self.history.selected_epoch = figure, epoch + 1
                    self.best_weights = self.model.weights()
            now = time.monotonic()
            self.history.epochs.append(record)
            self.history.seconds += now - started
            if not ranks.rank() and (now >= save_at or epoch + 1 == self.settings.epochs):
                self._save()
                save_at = now + (time.monotonic() - now) / CHECKPOINT_SHARE
            self._report(record, now - started)
        if self.best_weights:
            self.model.restore(self.best_weights)
        return self.history

    def _train(self, epoch: int, step: Callable[[Tensors], None]) -> dict[str, float]:
        own = [ranks.rank()] if ranks.rank() else []
        batches, counts = self.course.batches(epoch, reseed(self.seed, epoch, *own), self.graphed), self.course.counts
        self.step.begin_epoch(epoch)
        gathered = progress(batches, f"Epoch {epoch + 1}/{self.settings.epochs}", "step", counts[epoch])
        for number, tensors in enumerate(gathered, sum(counts[:epoch])):
            for optimiser in self.step.optimisers:
                optimiser.set_step(number, sum(counts))
            step(tensors)
            if not self.runtime.on_gpu:  # where looking costs nothing
                self._read_losses(epoch)
        losses = self._read_losses(epoch)
        return dict(zip(losses, (ranks.total(np.array([*losses.values()])) / ranks.world_size()).tolist(), strict=True))

    def _read_losses(self, epoch: int) -> dict[str, float]:
        losses = {name: total.item() / self.course.counts[epoch] for name, total in self.step.sums.items()}
        if bad := [name for name, value in losses.items() if not math.isfinite(value)]:
            raise RunError(
                f"The loss is not finite in epoch {epoch + 1} ({', '.join(bad)}). "
                "Try a lower learning rate, or features.scale=standard."
            )
        return losses

    def _report(self, record: dict[str, Any], seconds: float) -> None:
        parts = [f"{name} {value:.3f}" for name, value in record["losses"].items()]
        if "selection" in record:
            parts.append(f"selection mIoU {record['selection']['mIoU']:.2f}")
        log.info("  epoch %d/%d: %s (%.1f s)", record["epoch"], self.settings.epochs, ", ".join(parts), seconds)
        if self.settings.tensorboard and not ranks.rank():
            write_curves(self.checkpoint.parent, record)

    def _save(self) -> None:
        latest_is_best = self.history.selected_epoch == len(self.history.epochs)
        state = {
            "format": CHECKPOINT_FORMAT,
            "history": asdict(self.history),
            "weights": self.best_weights if latest_is_best and self.best_weights else self.model.weights(),
            "best_weights": self.best_weights,
            "optimisers": [optimiser.state() for optimiser in self.step.optimisers],
        }
        with replacing(self.checkpoint) as scratch, scratch.open("wb") as file:
            torch.save(state, file)

    def _restore(self) -> None:
        try:
            state = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
        except Exception as error:
            raise UserError(f"{self.checkpoint} is damaged. Delete it to train from the start.") from error
        if state["format"] > CHECKPOINT_FORMAT:
            raise UserError(f"{self.checkpoint} is from a newer vtgbench. Upgrade to resume it.")
        self.model.restore(state["weights"])
        for optimiser, saved in zip(self.step.optimisers, state["optimisers"], strict=True):
            optimiser.restore(saved)
        self.history, self.best_weights = History(**state["history"]), state["best_weights"]
        log.info("  resuming after epoch %d", len(self.history.epochs))

"""What goes on around the trainer's epochs: validation, checkpoints, the log and TensorBoard."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from vtgbench.api import Answer, UserError
from vtgbench.configs.settings import ScoreSettings
from vtgbench.formats.results import Metrics
from vtgbench.harness import ranks
from vtgbench.harness.data.splits import Split
from vtgbench.harness.evaluate.predictor import HeadPredictor
from vtgbench.harness.evaluate.scoring import score
from vtgbench.harness.train.trainer import Callback, Trainer
from vtgbench.harness.workspace import CHECKPOINT_FILE
from vtgbench.io.files import replacing

log = logging.getLogger(__name__)

CHECKPOINT_FORMAT = 2  # as format 1, which is told apart because its folder's digest is another
CHECKPOINT_SHARE = 0.1  # of the time, at most, goes to saving


class Validation(Callback):
    """Selects the epoch with the best sum of some metrics.

    It always decodes and scores by the defaults, so that other `predict.*` and `score.*` settings need no new training.
    """

    def __init__(self, predictor: HeadPredictor, split: Split, select_by: Sequence[str]) -> None:
        self.predictor, self.split, self.select_by = predictor, split, select_by
        self.dataset = predictor.dataset(split)
        self.best_answers: list[Answer] | None = None  # None if the best epoch came before an interruption

    def measure(self) -> tuple[list[Answer], Metrics]:
        """Return the answers and the metrics of the present weights."""
        answers = self.predictor.answer(self.dataset, self.split.task)
        return answers, score(self.split, answers, ScoreSettings())

    def on_epoch_end(self, trainer: Trainer, record: dict[str, Any]) -> None:
        started = time.monotonic()
        answers, record["selection"] = self.measure()
        if trainer.offer(sum(record["selection"][name] for name in self.select_by)):
            self.best_answers = answers
        trainer.history.seconds += time.monotonic() - started


class Checkpoints(Callback):
    """Resumes from a checkpoint, and saves one at the end of an epoch as often as time allows."""

    def __init__(self, path: Path) -> None:
        self.path, self.due = path, 0.0

    def on_start(self, trainer: Trainer) -> None:
        if self.path.exists():
            trainer.load_state_dict(read_checkpoint(self.path))
            log.info("  resuming after epoch %d", trainer.epoch)

    def on_epoch_end(self, trainer: Trainer, record: dict[str, Any]) -> None:
        started = time.monotonic()
        if not ranks.rank() and (started >= self.due or trainer.epoch == trainer.settings.epochs):
            with replacing(self.path) as scratch, scratch.open("wb") as file:
                torch.save({"format": CHECKPOINT_FORMAT, **trainer.state_dict()}, file)
            self.due = started + (time.monotonic() - started) / CHECKPOINT_SHARE


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Return a trainer's saved state."""
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise UserError(f"{path} is damaged. Delete it to train from the start.") from error
    if state["format"] > CHECKPOINT_FORMAT:
        raise UserError(f"{path} is from a newer vtgbench. Upgrade to resume it.")
    return state


class ProgressLog(Callback):
    """Logs a line for each epoch, with the selection metric `shown`."""

    def __init__(self, shown: str) -> None:
        self.shown, self.seconds = shown, 0.0

    def on_start(self, trainer: Trainer) -> None:
        self.seconds = trainer.history.seconds

    def on_epoch_end(self, trainer: Trainer, record: dict[str, Any]) -> None:
        parts = [f"{name} {value:.3f}" for name, value in record["losses"].items()]
        if "selection" in record:
            parts.append(f"selection {self.shown} {record['selection'][self.shown]:.2f}")
        seconds, self.seconds = trainer.history.seconds - self.seconds, trainer.history.seconds
        log.info("  epoch %d/%d: %s (%.1f s)", trainer.epoch, trainer.settings.epochs, ", ".join(parts), seconds)


class TensorBoard(Callback):
    """Writes the curves, if the settings ask for them. After a resume it hides what the interrupted run wrote later."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def on_epoch_end(self, trainer: Trainer, record: dict[str, Any]) -> None:
        if not trainer.settings.tensorboard or ranks.rank():
            return
        from torch.utils.tensorboard import SummaryWriter

        with SummaryWriter(str(self.folder), purge_step=trainer.epoch) as writer:
            for group in ("losses", "selection"):
                for name, value in record.get(group, {}).items():
                    if isinstance(value, float):
                        writer.add_scalar(f"{group}/{name}", value, trainer.epoch)


def usual_callbacks(folder: Path, shown: str = "") -> list[Callback]:
    """Return the callbacks that keep a training's checkpoint, log and curves in a folder."""
    return [Checkpoints(folder / CHECKPOINT_FILE), ProgressLog(shown), TensorBoard(folder / "tensorboard")]

"""Lets a run that vtgbench 0.1 left unfinished go on in the folder that it has now."""

import logging
import shutil

from vtgbench.formats.models import MODEL_FILE
from vtgbench.formats.v1.models import interrupted_checkpoint
from vtgbench.harness.model.module import Model
from vtgbench.harness.train.callbacks import Validation, read_checkpoint
from vtgbench.harness.train.spec import RunSpec
from vtgbench.harness.workspace import CHECKPOINT_FILE

log = logging.getLogger(__name__)

UPGRADED_FILE = ".upgraded"
TOLERANCE = 0.5  # points of the main metric; another device rounds otherwise


def take_over(spec: RunSpec, model: Model, validation: Validation | None) -> None:
    """Move in the checkpoint of the settings file that was named, if its weights repeat their validation figure.

    Its folder's digest can no longer be computed, so that figure is what shows that data and code are the same.
    """
    file, target = spec.config.file, spec.folder / CHECKPOINT_FILE
    if file is None or target.exists() or file.with_name(MODEL_FILE).exists():
        return
    old = interrupted_checkpoint(file, spec.config.plain_values)
    if old is None or (state := read_checkpoint(old))["format"] > 1:
        return
    if validation is not None:
        fresh, main = model.weights(), validation.split.task.main_metric
        try:
            model.restore(state["weights"])
            then, now = state["history"]["epochs"][-1]["selection"], validation.measure()[1]
            same = then["queries"] == now["queries"] and abs(then[main] - now[main]) <= TOLERANCE
        except (RuntimeError, KeyError):
            same = False
        model.restore(fresh)
        if not same:
            log.info("  %s no longer gives its validation figure, so training starts anew", old)
            return
    (spec.folder / UPGRADED_FILE).touch()
    shutil.move(old, target)

"""The setting `weights`: a checkpoint that a method's authors released."""

from pathlib import Path

from vtgbench.api import Head, UserError
from vtgbench.configs.settings import Settings
from vtgbench.harness.model.module import Model
from vtgbench.io.checkpoints import read_checkpoint

IMPORTED = "imported weights, possibly selected on test"


def check_weights(settings: Settings, head: Head) -> None:
    """Raise a `UserError` if `weights=` is needed and absent, or cannot be used."""
    if settings.weights is None:
        if head.phases() and not settings.train.epochs:
            raise UserError("train.epochs=0 would score random weights. Name a checkpoint with weights=FILE.")
    elif type(head).adopt is Head.adopt:
        raise UserError(f"head={settings.head.name} has no checkpoints of its authors to read. Leave weights= out.")
    elif not settings.weights.is_file():
        raise UserError(f"The checkpoint {settings.weights} is not a file. Correct weights=.")
    else:
        read_checkpoint(settings.weights)


def adopt(path: Path | None, model: Model) -> None:
    """Give the model the checkpoint's weights, if there is one."""
    if path is None:
        return
    weights = read_checkpoint(path)
    try:
        model.head.adopt(weights, model.encoder)
    except UserError as error:
        raise UserError(f"{path} does not fit this run. {error}") from None

"""Training curves for TensorBoard."""

from pathlib import Path
from typing import Any


def write_curves(folder: Path, record: dict[str, Any]) -> None:
    """One epoch's. After a resume it hides whatever the interrupted run wrote for this epoch and later ones."""
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(folder / "tensorboard"), purge_step=record["epoch"]) as writer:
        for group in ("losses", "selection"):
            for name, value in record.get(group, {}).items():
                if isinstance(value, float):
                    writer.add_scalar(f"{group}/{name}", value, record["epoch"])

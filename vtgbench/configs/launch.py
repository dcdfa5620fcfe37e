"""Where and whether the runs of a sweep are started. None of this changes a result."""

from dataclasses import dataclass, fields
from typing import ClassVar, Literal

from vtgbench.api import Count, Positive, Whole
from vtgbench.configs.sources import Entries


@dataclass(frozen=True)
class Slurm:
    """What each Slurm job asks for."""

    partition: str | None = None
    account: str | None = None
    minutes: Count = 24 * 60  # a job that reaches this is queued again, like one that is pre-empted
    gpus: Whole = 1
    cpus: Count = 8
    memory_gb: Positive = 64
    options: tuple[str, ...] = ()  # for sbatch, as NAME=VALUE


@dataclass(frozen=True)
class Launch:
    """How a sweep is started."""

    launcher: Literal["local", "slurm"] = "local"
    jobs: Count | None = None  # runs at once; by default one for each GPU
    slurm: Slurm = Slurm()
    dry_run: bool = False

    required: ClassVar = ()


def take_launch(entries: Entries) -> Entries:
    """Remove the settings of `Launch` from `entries`, and return them."""
    names = {field.name for field in fields(Launch)}
    return {key: entries.pop(key) for key in list(entries) if key.partition(".")[0] in names}

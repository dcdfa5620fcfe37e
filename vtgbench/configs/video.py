"""The settings of `extract` and `predict`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar

from annotated_types import Ge, Interval

from vtgbench.api import Choice, Count, Positive
from vtgbench.configs.settings import Missing


@dataclass(frozen=True)
class Extract:
    """The settings of `extract`."""

    backbone: Choice = Choice("backbone")
    run: Path | None = None  # in place of `backbone`: that of a finished run, with its pre-trained encoder
    data: Choice = Choice("data")
    videos: Path | None = None  # in place of `data`: a folder, or one file
    export: Path | None = None
    missing: Missing = field(default="error", metadata={"key": "data.missing"})
    device: str = "auto"
    workers: Annotated[int, Interval(ge=1, le=256)] | None = None  # threads that decode
    batch_size: Annotated[int, Interval(ge=1, le=4096)] | None = None  # clips

    required: ClassVar = ()


@dataclass(frozen=True)
class Predict:
    """The settings of `predict`."""

    run: Path
    query: str
    video: Path | None = None
    features: tuple[Path, ...] = ()  # one for each stream, for a run on features that were extracted elsewhere
    duration: Positive | None = None  # in place of the video file's
    window: Annotated[float, Ge(1)] | None = None  # seconds; by default the whole video is searched at once
    top_k: Count = 5
    plot: Path | None = None
    device: str = "auto"

    required: ClassVar = ()

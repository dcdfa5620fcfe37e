"""The settings of one run. A field with `compare=False` changes where or how fast it runs, never what."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Interval, MinLen

from vtgbench.api import Choice, Count, Fraction, NonNegative, Scale, Training

Metric = Literal["R1@0.3", "R1@0.5", "R1@0.7", "mIoU"]


@dataclass(frozen=True)
class RunTraining(Training):
    select: Literal["val", "last", "test"] = "val"
    select_by: Annotated[tuple[Metric, ...], MinLen(1)] = ("mIoU",)  # summed


@dataclass(frozen=True)
class FeatureSettings:
    scale: Scale = "standard"
    min_rows: Count = 1
    max_rows: Count | None = None
    check_length: bool = field(default=True, compare=False)


@dataclass(frozen=True)
class PredictSettings:
    top_k: Count = 10
    nms: Fraction | None = None
    batch_size: Count = field(default=64, compare=False)


@dataclass(frozen=True)
class ScoreSettings:
    clip: bool = True
    strict: bool = False


@dataclass(frozen=True)
class Settings:
    data: Choice = Choice("data")
    backbone: Choice = Choice("backbone")
    head: Choice = Choice("head")
    text: Choice = Choice("text")
    baseline: Choice = Choice("head", keywords=("none",))
    protocol: Literal["clean", "authors"] = "clean"
    seed: Annotated[int, Interval(ge=0, lt=2**32)] = 0
    train: RunTraining = RunTraining()
    features: FeatureSettings = FeatureSettings()
    predict: PredictSettings = PredictSettings()
    score: ScoreSettings = ScoreSettings()
    missing: Literal["error", "skip"] = field(default="error", compare=False, metadata={"key": "data.missing"})
    out: Path = field(default=Path("runs"), compare=False)
    device: str = field(default="auto", compare=False)
    memory_gb: NonNegative | None = field(default=None, compare=False)

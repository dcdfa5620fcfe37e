"""The settings of each command. A field with `compare=False` changes where or how fast it runs, never what."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from annotated_types import Interval, MaxLen, MinLen

from vtgbench.api import Choice, Count, Fraction, NonNegative, Scale, Training, Whole

Metric = Literal["R1@0.3", "R1@0.5", "R1@0.7", "mIoU", "mAP"]
Protocol = Literal["clean", "authors"]
Queries = Literal["all", "inside"]
Missing = Literal["error", "skip"]

OUT = Path("runs")


@dataclass(frozen=True)
class RunTraining(Training):
    epochs: Whole = Training.epochs  # 0 evaluates imported weights
    select: Literal["val", "last", "test"] = "val"
    select_by: Annotated[tuple[Metric, ...], MinLen(1)] = ("mIoU",)  # summed


@dataclass(frozen=True)
class FeatureSettings:
    scale: Scale = "standard"
    min_rows: Count = 1
    max_rows: Count | None = None
    resample: Literal["pool", "pick"] = "pool"  # how a video of more than `max_rows` is shortened
    check_length: bool = field(default=True, compare=False)


@dataclass(frozen=True)
class PredictSettings:
    top_k: Count = 10
    nms: Fraction | None = None
    batch_size: Count | None = field(default=None, compare=False)


@dataclass(frozen=True)
class ScoreSettings:
    clip: bool = True
    strict: bool = False

    @property
    def rules(self) -> dict[str, bool]:
        """The settings that change the figures, and so keep results in separate tables."""
        return {"clip": self.clip, "strict": self.strict}


@dataclass(frozen=True)
class Scoring(ScoreSettings):
    bootstrap: Annotated[int, Interval(ge=0, le=100_000)] = 1000  # resamples; 0 for no intervals


@dataclass(frozen=True)
class Settings:
    """Of `run`."""

    data: Choice = Choice("data")
    backbone: Choice = Choice("backbone")
    head: Choice = Choice("head")
    text: Choice = Choice("text")
    baseline: Choice = Choice("head", keywords=("none",))
    weights: Path | None = None  # a checkpoint of the head's authors
    protocol: Protocol = "clean"
    seed: Annotated[int, Interval(ge=0, lt=2**32)] = 0
    variant: Annotated[str, MaxLen(100)] | None = None  # a name for these settings, shown in tables
    train: RunTraining = RunTraining()
    features: FeatureSettings = FeatureSettings()
    predict: PredictSettings = PredictSettings()
    score: Scoring = Scoring()
    queries: Queries = field(default="all", metadata={"key": "data.queries"})
    missing: Missing = field(default="error", compare=False, metadata={"key": "data.missing"})
    overlap: Literal["error", "allow"] = field(default="error", metadata={"key": "data.overlap"})
    out: Path = field(default=OUT, compare=False)
    device: str = field(default="auto", compare=False)
    memory_gb: NonNegative | None = field(default=None, compare=False)

    required: ClassVar = ("data", "head")


@dataclass(frozen=True)
class Pretrain:
    data: Choice = Choice("data")
    backbone: Choice = Choice("backbone")
    missing: Missing = field(default="error", metadata={"key": "data.missing"})
    out: Path = OUT
    device: str = "auto"

    required: ClassVar = ("data", "backbone")


@dataclass(frozen=True)
class Check:
    data: Choice = Choice("data")
    backbone: Choice = Choice("backbone")
    missing: Missing = field(default="error", metadata={"key": "data.missing"})
    plot: Path | None = None
    out: Path = OUT

    required: ClassVar = ("data",)


@dataclass(frozen=True)
class Fetch:
    data: Choice = Choice("data")
    text: Choice = Choice("text")

    required: ClassVar = ()

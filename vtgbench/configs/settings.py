"""The settings of each command. A field with `compare=False` changes where or how fast it runs, never what."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from annotated_types import Interval, MaxLen, MinLen

from vtgbench.api import Choice, Count, Fraction, NonNegative, Scale, Training, Whole

Protocol = Literal["clean", "authors"]
Queries = Literal["all", "inside"]
Missing = Literal["error", "skip"]

OUT = Path("runs")


@dataclass(frozen=True)
class RunTraining(Training):
    """The settings under `train.`."""

    epochs: Whole = Training.epochs  # 0 evaluates imported weights
    select: Literal["val", "last", "test"] = "val"
    select_by: Annotated[tuple[str, ...], MinLen(1)] = ()  # columns of the task, summed


@dataclass(frozen=True)
class FeatureSettings:
    """How a backbone's features become a head's rows."""

    scale: Scale = "standard"
    min_rows: Count = 1
    max_rows: Count | None = None
    resample: Literal["pool", "pick"] = "pool"  # how a video of more than `max_rows` is shortened
    check_length: bool = field(default=True, compare=False)


@dataclass(frozen=True)
class PredictSettings:
    """Which of a head's spans are kept."""

    top_k: Count = 10
    nms: Fraction | None = None
    batch_size: Count | None = field(default=None, compare=False)


@dataclass(frozen=True)
class ScoreSettings:
    """The scorer's rules."""

    clip: bool = True
    strict: bool = False

    @property
    def rules(self) -> dict[str, bool]:
        """The settings that change the figures, and so keep results in separate tables."""
        return {"clip": self.clip, "strict": self.strict}


@dataclass(frozen=True)
class Scoring(ScoreSettings):
    """The settings under `score.`."""

    bootstrap: Annotated[int, Interval(ge=0, le=100_000)] = 1000  # resamples; 0 for no intervals


@dataclass(frozen=True)
class Settings:
    """The settings of `run`."""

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
    overlap: Literal["error", "allow", "skip"] = field(default="error", metadata={"key": "data.overlap"})
    out: Path = field(default=OUT, compare=False)
    device: str = field(default="auto", compare=False)
    memory_gb: NonNegative | None = field(default=None, compare=False)

    required: ClassVar[tuple[str, ...]] = ("data", "head")


@dataclass(frozen=True)
class Evaluate(Settings):
    """The settings of `evaluate`: a run's own, under the user's changes."""

    split: tuple[str, ...] = ()  # by default all test splits

    required: ClassVar = ("head",)


@dataclass(frozen=True)
class Pretrain:
    """The settings of `pretrain`."""

    data: Choice = Choice("data")
    backbone: Choice = Choice("backbone")
    missing: Missing = field(default="error", metadata={"key": "data.missing"})
    out: Path = OUT
    device: str = "auto"

    required: ClassVar = ("data", "backbone")


@dataclass(frozen=True)
class Check:
    """The settings of `check data=`."""

    data: Choice = Choice("data")
    backbone: Choice = Choice("backbone")
    missing: Missing = field(default="error", metadata={"key": "data.missing"})
    plot: Path | None = None
    out: Path = OUT

    required: ClassVar = ("data",)


@dataclass(frozen=True)
class Fetch:
    """The settings of `fetch`."""

    data: Choice = Choice("data")
    text: Choice = Choice("text")

    required: ClassVar = ()

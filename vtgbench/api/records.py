"""What datasets and backbones hand to the harness. Times are in seconds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import numpy as np

DECIMALS = 4  # of a second; further digits are float32's noise, which would decide exact ties

Span = tuple[float, float]
Role = Literal["train", "val", "test"]
Supervision = Literal["full", "weak", "none"]  # sentences and timestamps; sentences; neither


@dataclass(frozen=True, slots=True)
class Video:
    """A video, which need not have a file if its features are stored."""

    id: str
    duration: float
    path: Path | None = None  # where the file is, or where it should be put


@dataclass(frozen=True, slots=True)
class Query:
    """A sentence about a video, with the moments that it describes."""

    id: int | str  # unique within its split
    video: str
    text: str
    windows: tuple[Span, ...] = ()  # empty where labels are withheld
    saliency: tuple[tuple[float, ...], ...] | None = None  # ratings of each clip of `Measures.saliency_seconds`
    crop: Span | None = None  # in a head's own examples: the part of the video that it is shown


@dataclass(frozen=True)
class Answer:
    """What a model predicts for one query."""

    windows: list[list[float]]  # [start, end, score], best first
    saliency: list[float] | None = None


@dataclass(frozen=True, slots=True)
class Detection:
    """An object that was seen at one time in a video."""

    time: float
    label: str
    score: float = 1.0


@dataclass(frozen=True)
class Measures:
    """What a dataset is scored on besides recall and mIoU."""

    mean_ap: bool = False
    lengths: Mapping[str, Span] = field(default_factory=dict)  # mAP again for windows longer than a, up to b
    saliency_seconds: float | None = None  # the length of the clips that `Query.saliency` rates
    saliency_levels: Mapping[str, float] = field(default_factory=dict)  # the least rating of a highlight


@dataclass(frozen=True)
class Download:
    """A public file, and where it is kept."""

    url: str
    path: Path
    sha256: str | None = None
    unzip: bool = False  # `url` is an archive that holds a file of `path`'s name


@dataclass(frozen=True, slots=True)
class Clips:
    """A video's features: n rows, each with the span of time that it covers."""

    values: np.ndarray  # [n, D]
    spans: np.ndarray  # [n, 2], in order of time

    @classmethod
    def evenly(cls, values: np.ndarray, seconds: float) -> Self:
        """Make clips whose rows share the first `seconds` of a video equally."""
        edges = np.linspace(0, seconds, len(values) + 1)
        return cls(values, np.stack([edges[:-1], edges[1:]], axis=1))


@dataclass(frozen=True)
class Corpus:
    """What a head may make its training examples from. Labels beyond its supervision are absent."""

    videos: Sequence[Video]
    queries: Sequence[Query]
    rows: Callable[[Video], np.ndarray]  # a video's features as the head gets them: [n, D], evenly spread
    length: Callable[[Video], int]  # that n, without reading the features
    detections: Callable[[Video], Sequence[Detection]] = lambda video: ()  # the dataset's own
    device: str = "cpu"  # where a model that helps to make examples may run

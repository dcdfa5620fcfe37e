"""What datasets and backbones hand to the harness. Times are in seconds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

Span = tuple[float, float]
Role = Literal["train", "val", "test"]
Supervision = Literal["full", "weak", "none"]  # sentences and timestamps; sentences; neither


@dataclass(frozen=True, slots=True)
class Video:
    id: str
    duration: float
    path: Path | None = None  # where the file is, or where it should be put


@dataclass(frozen=True, slots=True)
class Query:
    id: int | str  # unique within its split
    video: str
    text: str
    windows: tuple[Span, ...] = ()  # empty where labels are withheld
    saliency: tuple[tuple[float, ...], ...] | None = None  # ratings per `Dataset.saliency_seconds`
    crop: Span | None = None  # in a head's own examples: the part of the video that it is shown


@dataclass(frozen=True, slots=True)
class Clips:
    values: np.ndarray  # [n, D]
    spans: np.ndarray  # [n, 2], in order of time

    @classmethod
    def evenly(cls, values: np.ndarray, seconds: float) -> Self:
        """Rows that share the first `seconds` of a video equally."""
        edges = np.linspace(0, seconds, len(values) + 1)
        return cls(values, np.stack([edges[:-1], edges[1:]], axis=1))


@dataclass(frozen=True)
class Corpus:
    """What a head may make its training examples from. Labels beyond its supervision are absent."""

    videos: Sequence[Video]
    queries: Sequence[Query]
    rows: Callable[[Video], np.ndarray]  # a video's features as the head gets them: [n, D], evenly spread
    length: Callable[[Video], int]  # that n, without reading the features

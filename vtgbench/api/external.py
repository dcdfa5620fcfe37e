"""The contract of a head that trains elsewhere: exported data in, a predictions file out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from vtgbench.api.models import Head, Phase
from vtgbench.api.records import Query, Video


@dataclass(frozen=True)
class Export:
    """The data that an external head is given. Videos and queries have new ids, and times follow its `row_seconds`.

    A query's id is its index in `test`, `val` and `train` taken together, and a video's queries are neighbours.
    Where there are ratings, `Query.saliency` has them for each row.
    """

    train: Sequence[Query]  # without the labels that the head's supervision forbids
    val: Sequence[Query]  # where it may choose a checkpoint: part of `train` if the protocol holds nothing out
    test: Sequence[Query]  # of all test splits, without labels
    videos: Mapping[str, Video]
    lengths: Mapping[str, int]  # each video's number of rows
    rows: Callable[[str], np.ndarray]  # a video's features, which share its duration equally: [n, video_dim]
    text: Callable[[Query], tuple[np.ndarray, np.ndarray]]  # if it `uses_text`: [words, text_dim] and [text_dim]
    video_dim: int
    text_dim: int
    seed: int
    gpu: int | None  # the one to use, among those that this process sees


class ExternalHead(Head):
    """A head that trains and predicts in another program, through `run` in place of `loss` and `predict`.

    It may set `supervision` and `uses_text` per instance.
    """

    max_rows: int | None = None  # longer videos are averaged down to so many rows
    row_seconds: float | None = None  # set it if the program takes every row to last this long, whatever the video

    @cached_property
    def pooled_rows(self) -> int | None:  # type: ignore[override]
        """The number of rows that long videos are averaged down to."""
        return self.max_rows

    def phases(self) -> list[Phase]:
        return []

    def code(self, ignore: Sequence[Path]) -> dict[str, Any]:
        """Return what identifies the code that it runs, as JSON. The folders in `ignore` hold outputs, not code."""
        return {}

    def run(self, export: Export, folder: Path) -> Path:
        """Train and predict in `folder`, which may hold an unfinished attempt.

        Return a file that answers `export.test`, in any format that `vtgbench score` reads.
        """
        raise NotImplementedError

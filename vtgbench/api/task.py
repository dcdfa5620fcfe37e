"""The base class of tasks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from vtgbench.api.records import Answer, Measures, Query, Video

if TYPE_CHECKING:
    from vtgbench.api.models import Prediction

DEFAULT_TASK = "moments"

Figures = dict[str, np.ndarray]  # each query's share of a metric, from 0 to 1; NaN where it does not count
Rules = Mapping[str, bool]  # the settings under `score.` that change the figures


@dataclass(frozen=True)
class Task:
    """What a label, a target, an answer and a metric are. The harness and the reports ask a task, and name none.

    `shown` [N, 2] is the stretch of its video, in seconds, that each query's `rows` [N] feature rows cover.
    """

    measures: Measures = field(default_factory=Measures)

    name: ClassVar[str]
    main_metric: ClassVar[str]  # it ranks tables, and picks the checkpoint by default
    baseline: ClassVar[str]  # the blind head that is scored beside every run by default
    # The metric whose figure is the IoU of a query's first span. Reports plot the spans of a task that has one.
    iou_metric: ClassVar[str | None] = None

    @property
    def columns(self) -> list[str]:
        """The metrics that tables show, which are also those that can pick a checkpoint."""
        raise NotImplementedError

    def is_common(self, metric: str) -> bool:
        """Return whether `score` prints the metric. Its JSON has them all."""
        return True

    def label(self, query: Query) -> tuple[Any, ...]:
        """Return a query's label as JSON-serialisable parts. The first is empty if it has no label."""
        raise NotImplementedError

    def is_labelled(self, query: Query) -> bool:
        """Return whether the query has a label."""
        return bool(self.label(query)[0])

    def unlabelled(self, query: Query) -> Query:
        """Return the query as a predictor, or a weakly supervised head, may see it."""
        return Query(query.id, query.video, query.text)

    def for_training(self, query: Query, video: Video) -> Query | None:
        """Return the query as a supervised head may learn it, or None if its label is of no use."""
        raise NotImplementedError

    def targets(self, queries: Sequence[Query], shown: np.ndarray, rows: np.ndarray) -> dict[str, Iterable[np.ndarray]]:
        """Return the queries' labels as one sequence each, under the names of the fields of `Target`."""
        raise NotImplementedError

    def decode(
        self, prediction: Prediction, shown: np.ndarray, rows: np.ndarray, top_k: int, nms: float | None
    ) -> list[Answer]:
        """Turn a head's output for a batch into answers. Raise `ValueError` if it is malformed."""
        raise NotImplementedError

    def to_json(self, answer: Answer) -> dict[str, Any]:
        """Return an answer's fields in a prediction file."""
        raise NotImplementedError

    def from_json(self, fields: Mapping[str, Any]) -> Answer:
        """Undo `to_json`."""
        raise NotImplementedError

    def figures(
        self, queries: Sequence[Query], videos: Mapping[str, Video], answers: Sequence[Answer], rules: Rules
    ) -> Figures:
        """Return each query's share of each metric, whose mean is the metric. All are NaN without labels."""
        raise NotImplementedError

    def ceiling(self, queries: Sequence[Query], videos: Mapping[str, Video], rows: Mapping[str, int]) -> float:
        """Return the best main metric, in percent, that answers made of whole rows can reach."""
        return 100.0

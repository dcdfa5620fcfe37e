"""Reads a board's single queries, where its runs have kept them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from vtgbench.errors import Problems
from vtgbench.formats.outcomes import Outcomes, Truth, is_hit, read_outcomes, read_truth
from vtgbench.reports.intervals import Sample
from vtgbench.reports.leaderboard import Board
from vtgbench.reports.rows import Row

THRESHOLDS = {"R1@0.5": 0.5, "R1@0.7": 0.7}


class Queries:
    """Files that cannot be read are left in `problems`, and count as absent."""

    def __init__(self, board: Board, problems: Problems) -> None:
        self.board, self.problems = board, problems
        self.truth = {split: truth for split in board.scored if (truth := self._truth(split))}

    def _truth(self, split: str) -> Truth | None:
        for run in (run for row in self.board.rows for run in row.runs.get(split, {}).values()):
            if run.outcomes:
                with self.problems.caught():
                    return read_truth(run.outcomes, split, self.board.splits[split]["queries"])
        return None

    @cached_property
    def owners(self) -> dict[str, np.ndarray]:
        """The number of each query's video. Splits may share videos, so they are numbered together."""
        numbers: dict[str, int] = {}
        return {
            split: np.array([numbers.setdefault(video, len(numbers)) for video in truth.videos])
            for split, truth in self.truth.items()
        }

    @cached_property
    def videos(self) -> dict[str, set[str]]:
        return {split: set(truth.videos) for split, truth in self.truth.items()}

    def outcomes(self, row: Row, split: str) -> list[Outcomes]:
        """By seed; nothing unless every seed has them, so that what is drawn from them agrees with the table."""
        paths = [run.outcomes for _, run in sorted(row.runs.get(split, {}).items())]
        if split in self.truth and all(paths):
            size = self.board.splits[split]["queries"]
            with self.problems.caught():
                return [read_outcomes(path, split, size, baseline=row.is_baseline) for path in paths if path]
        return []

    def hits(self, ious: np.ndarray, threshold: float | np.ndarray) -> np.ndarray:
        return is_hit(ious, threshold, self.board.scorer["strict"])

    def sample(self, row: Row, split: str, metrics: Sequence[str]) -> Sample | None:
        """In percent."""
        if not (runs := self.outcomes(row, split)):
            return None
        figures = np.array([[self._figure(run, metric) for metric in metrics] for run in runs], float)
        return Sample.of(100 * figures, self.owners[split], 1 + max(owners.max() for owners in self.owners.values()))

    def _figure(self, run: Outcomes, metric: str) -> np.ndarray:
        if metric in THRESHOLDS:
            return self.hits(run.ious, THRESHOLDS[metric])
        return run.precisions if metric == "mAP" else run.ious

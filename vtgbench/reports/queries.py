"""Reads a board's single queries, where its runs have kept them."""

from collections.abc import Sequence

import numpy as np

from vtgbench.errors import Problems
from vtgbench.formats.outcomes import Outcomes, Truth, read_outcomes, read_truth
from vtgbench.reports.intervals import Sample
from vtgbench.reports.leaderboard import Board
from vtgbench.reports.rows import Row


class Queries:
    """The queries of a board's splits. Files that cannot be read are left in `problems`, and count as absent."""

    def __init__(self, board: Board, problems: Problems) -> None:
        self.board, self.problems = board, problems
        self.strict = board.scorer.get("strict", False)
        self.truth = {split: truth for split in board.scored if (truth := self._truth(split))}
        # Splits may share source videos, so these are numbered together.
        numbers: dict[str, int] = {}
        self._sources = {
            split: np.unique([numbers.setdefault(name, len(numbers)) for name in truth.sources], return_inverse=True)
            for split, truth in self.truth.items()
        }

    def _truth(self, split: str) -> Truth | None:
        """Read the queries, by preference from a run that could tell copies of a video by their content."""
        for row in sorted(self.board.rows, key=lambda row: (bool(row.release), not row.backbone)):
            for run in row.runs.get(split, {}).values():
                if run.outcomes:
                    with self.problems.caught():
                        return read_truth(run.outcomes, split, self.board.splits[split]["queries"])
        return None

    def outcomes(self, row: Row, split: str, metrics: Sequence[str] = ()) -> list[Outcomes]:
        """Return each seed's outcomes, or none unless every seed has them, so that they agree with the table."""
        paths = [run.outcomes for run in row.runs.get(split, {}).values()]
        if split in self.truth and all(paths):
            size = self.board.splits[split]["queries"]
            with self.problems.caught():
                return [
                    read_outcomes(path, split, size, metrics, baseline=row.is_baseline, strict=self.strict)
                    for path in filter(None, paths)
                ]
        return []

    def sample(self, row: Row, split: str) -> Sample | None:
        """Return the row's figures for the board's columns. Those of a metric that it lacks are NaN."""
        columns, own = self.board.columns, row.result["task"]["columns"]
        metrics = [name for name in own if split in row.runs and len(row.values(split, name)) == len(row.runs[split])]
        if not (runs := self.outcomes(row, split, metrics)):
            return None
        videos, owners = self._sources[split]
        absent = np.full(len(owners), np.nan)
        figures = np.array([[run.figures.get(name, absent) for name in columns] for run in runs], float)
        return Sample.of(list(row.runs[split]), figures, videos, owners)

"""Reads a board's single queries, where its runs have kept them."""

from collections import defaultdict

import numpy as np

from vtgbench.errors import Problems
from vtgbench.formats.outcomes import Outcomes, Truth, read_figures, read_outcomes, read_truth
from vtgbench.reports.intervals import Sample
from vtgbench.reports.leaderboard import Board
from vtgbench.reports.rows import Row


class Queries:
    """The queries of a board's splits. Files that cannot be read are left in `problems`, and count as absent."""

    def __init__(self, board: Board, problems: Problems) -> None:
        self.board, self.problems = board, problems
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

    def outcomes(self, row: Row, split: str) -> list[Outcomes]:
        """Return each seed's spans, or none unless every seed has them, so that they agree with the table."""
        paths = [run.outcomes for run in row.runs.get(split, {}).values()]
        if split in self.truth and all(paths):
            size = self.board.splits[split]["queries"]
            with self.problems.caught():
                return [read_outcomes(path, split, size, baseline=row.is_baseline) for path in paths if path]
        return []

    def samples(self, row: Row) -> dict[str, Sample]:
        """Return the row's figures on each split on which every seed has them. A column that it lacks is NaN."""
        splits_of = defaultdict(list)
        for split in row.runs.keys() & self.truth.keys():
            for run in row.runs[split].values():
                splits_of[run].append(split)
        figures = {}
        for run, splits in splits_of.items():
            if run.outcomes:
                with self.problems.caught():
                    figures[run] = read_figures(run.outcomes, run.result, splits, baseline=row.is_baseline)
        samples = {}
        for split, (videos, owners) in self._sources.items():
            if (runs := row.runs.get(split)) and all(run in figures for run in runs.values()):
                absent = np.full(len(owners), np.nan)
                stack = [
                    [figures[run][split].get(name, absent) for name in self.board.columns] for run in runs.values()
                ]
                samples[split] = Sample.of(list(runs), np.array(stack, float), videos, owners)
        return samples

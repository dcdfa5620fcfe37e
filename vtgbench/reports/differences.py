"""Paired differences between rows, and each row's drop on the splits that are unlike its training set."""

import math
from dataclasses import dataclass

from vtgbench.reports.intervals import Sample, half_widths
from vtgbench.reports.leaderboard import Board
from vtgbench.reports.pairs import Pair, choose_pairs
from vtgbench.reports.queries import Queries
from vtgbench.reports.rows import Row

FAMILIAR = ("test-iid", "test-trivial", "test")
UNFAMILIAR = ("test-ood", "novel-")

Side = tuple[Row, str]  # a row on a split


@dataclass(frozen=True)
class Estimate:
    """A difference in points, with its 95% interval."""

    value: float
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Difference:
    """The differences in each metric that both sides have. The metric `main` decides the verdict."""

    estimates: dict[str, Estimate]
    main: str
    rows: tuple[Row, ...]

    @property
    def interval(self) -> tuple[float, float] | None:
        """The interval of the main metric."""
        return self.estimates[self.main].interval if self.main in self.estimates else None

    @property
    def one_seed(self) -> bool:
        """Whether the interval leaves out the noise of a training."""
        return any((row.trained or row.imported) and len(row.seeds) == 1 for row in self.rows)

    @property
    def verdict(self) -> str:
        """What the interval says, in words."""
        if not (interval := self.interval):
            return "no interval"
        if interval[0] <= 0 <= interval[1]:
            return "within noise"
        direction = "higher" if interval[0] > 0 else "lower"
        return f"{direction} in one run; seed noise unknown" if self.one_seed else direction


@dataclass(frozen=True)
class Gain(Difference):
    """A row's figures less its reference's, on one split."""

    pair: Pair
    split: str


@dataclass(frozen=True)
class Drop(Difference):
    """A row's figures on `split` less those on `origin`, so that a drop is negative."""

    origin: str
    split: str


def find_differences(board: Board, queries: Queries) -> tuple[list[Gain], list[Drop]]:
    """Return the gains of the board's pairs of rows, and the drops of its rows."""
    samples = {(row, split): sample for row in board.rows for split, sample in queries.samples(row).items()}
    gains = [
        Gain(estimates, board.main, (pair.row, pair.reference), pair, split)
        for pair in choose_pairs(board)
        for split in board.scored
        if (estimates := _estimates(board, samples, (pair.row, split), (pair.reference, split)))
    ]
    origin = next((split for split in FAMILIAR if split in board.scored), None)
    drops = [
        Drop(estimates, board.main, (row,), origin, split)
        for row in board.rows
        for split in board.scored
        if origin and split.startswith(UNFAMILIAR)
        if (estimates := _estimates(board, samples, (row, split), (row, origin)))
    ]
    return gains, drops


def _estimates(board: Board, samples: dict[Side, Sample], first: Side, second: Side) -> dict[str, Estimate]:
    """Return `first` less `second`. The values are those of the tables' figures, with or without single queries."""
    a, b = samples.get(first), samples.get(second)
    halves = (100 * half_widths(a, b)).tolist() if a and b else [math.nan] * len(board.columns)
    estimates = {}
    for metric, half in zip(board.columns, halves, strict=True):
        ours, theirs = first[0].mean(first[1], metric), second[0].mean(second[1], metric)
        if ours is not None and theirs is not None:
            value = ours - theirs
            interval = None if math.isnan(half) else (max(value - half, -100), min(value + half, 100))
            estimates[metric] = Estimate(value, interval)
    return estimates

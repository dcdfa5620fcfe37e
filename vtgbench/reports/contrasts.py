"""Lays out the tables of differences."""

from collections.abc import Sequence

from vtgbench.reports.differences import Difference, Drop, Estimate, Gain
from vtgbench.reports.document import Cell, Column, Table
from vtgbench.reports.leaderboard import Board
from vtgbench.reports.pairs import Axis
from vtgbench.reports.rows import Row

SHOWN_ROWS = 60
TITLES: dict[Axis, str] = {
    "backbone": "Backbones, under the same head",
    "head": "Heads, on the same backbone",
    "settings": "Settings, against the row closest to the recipe",
    "baseline": "The best row, against the blind guess",
}
COMMON_PART: dict[Axis, str] = {"backbone": "Head", "head": "Backbone", "settings": "Model", "baseline": "Model"}


def gains(board: Board, axis: Axis, found: Sequence[Gain], implied: set[str], title: str) -> Table:
    """Return the table of the gains along one axis."""
    names = {pair: _names(axis, pair.row, pair.reference, implied) for pair in {gain.pair for gain in found}}
    rows = [
        [*map(Cell, (*names[gain.pair], gain.split)), *_cells(board, gain), Cell(", ".join(gain.pair.also))]
        for gain in found
    ]
    columns = [*map(Column, (COMMON_PART[axis], "Gain of", "Over", "Split")), *_columns(board)]
    return Table([*columns, Column("Also differs in")], rows, title, _notes(found), SHOWN_ROWS).without_empty_columns()


def drops(board: Board, found: Sequence[Drop], implied: set[str], title: str) -> Table:
    """Return the table of the drops."""
    rows = [[*map(Cell, (drop.rows[0].name(implied), drop.origin, drop.split)), *_cells(board, drop)] for drop in found]
    columns = [*map(Column, ("Model", "From", "To")), *_columns(board)]
    return Table(columns, rows, title, _notes(found), SHOWN_ROWS).without_empty_columns()


def _names(axis: Axis, row: Row, reference: Row, implied: set[str]) -> list[str]:
    """Return what both rows have, and then what each has of its own."""
    if axis == "baseline":
        return ["", row.name(implied), reference.name(implied)]
    theirs = reference.details(implied)
    common = [detail for detail in row.details(implied) if detail in theirs]
    names = [_joined({"backbone": row.head, "head": row.backbone}.get(axis, row.model), common)]
    details = [side.details(implied - {"text"}) for side in (row, reference)]  # heads bring their own text encoders
    for side, ours, others in zip((row, reference), details, reversed(details), strict=True):
        own = [detail for detail in ours if detail not in others]
        names.append(_joined({"backbone": side.backbone, "head": side.head}.get(axis, ""), own) or "the recipe's value")
    return names


def _joined(name: str, details: Sequence[str]) -> str:
    return ": ".join(filter(None, [name, ", ".join(details)]))


def _columns(board: Board) -> list[Column]:
    figures = [Column(name, numeric=True) for name in (*board.columns, "Seeds")]
    return [*figures, Column(f"Verdict on {board.main}")]


def _cells(board: Board, difference: Difference) -> list[Cell]:
    seeds = [len(row.seeds) for row in difference.rows if row.trained or not row.blind] or [1]
    figures = (_figure(difference.estimates.get(metric)) for metric in board.columns)
    return [*figures, Cell(", ".join(map(str, seeds)), min(seeds)), Cell(difference.verdict)]


def _figure(estimate: Estimate | None) -> Cell:
    if estimate is None:
        return Cell("")
    interval = " ({:+z.2f} to {:+z.2f})".format(*estimate.interval) if estimate.interval else ""
    return Cell(f"{estimate.value:+z.2f}{interval}", estimate.value)


def _notes(found: Sequence[Difference]) -> list[str]:
    notes = []
    rows = {row for difference in found for row in difference.rows}
    if any(difference.one_seed and difference.interval for difference in found):
        notes.append(
            "With one seed, an interval covers the choice of videos only. Another training may land outside it."
        )
    if any(row.trained and len(row.seeds) == 2 for row in rows):
        notes.append("Two seeds say little about the noise of training, so their intervals can be very wide.")
    if any(row.pretraining_seconds for row in rows):
        notes.append("A row's seeds share one pre-training, so no interval covers the luck of that pre-training.")
    if not all(difference.interval for difference in found):
        notes.append("An interval needs two videos, and the file queries.safetensors of every run behind it.")
    return notes

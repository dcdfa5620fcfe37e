"""Draws a report as Markdown, and tables for a terminal."""

import re
from collections.abc import Iterator, Sequence

from tabulate import tabulate

from vtgbench.formats.results import Failure, Metrics
from vtgbench.reports.document import Block, Cell, Grid, Heading, Paragraph, Plot, printable
from vtgbench.reports.leaderboard import Board
from vtgbench.reports.tables import LEVEL_NAMES, describe_split, failed, measured

MAIN_METRIC = re.compile(r"d?R[15]@0\.[1357]|mIoU|mAP@0\.7?5|(.+-)?(mAP|Hit1)")
# An underscore inside a word means nothing to Markdown, and stays readable.
MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
TERMINAL_ROWS = 30
TERMINAL_WIDTHS = {"Backbone": 30, "Head": 24, "Text": 16, "Notes": 32, "Error": 48}


def markdown(blocks: Sequence[Block]) -> str:
    return "\n\n".join(part for block in blocks for part in _markdown(block)) + "\n"


def _markdown(block: Block) -> Iterator[str]:
    match block:
        case Heading(level, text):
            yield f"{'#' * level} {_escape(text)}"
        case Paragraph(text):
            yield _escape(text)
        case Plot(title, path):
            yield f"![{_escape(title)}]({path})"
        case Grid():
            grid = block.shortened()
            several = len({column.group for column in grid.columns}) > 2
            headers = [_escape(f"{c.group} {c.name}".strip() if several else c.name) for c in grid.columns]
            yield _tabulate(grid, [list(map(_marked, row)) for row in grid.rows], headers, "pipe")
            yield from map(_escape, grid.notes)


def _marked(cell: Cell) -> str:
    return f"**{_escape(cell.text)}**" if cell.bold else _escape(cell.text)


def _escape(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", printable(text))


def terminal(boards: Sequence[Board], failures: Sequence[Failure] = ()) -> str:
    """One split beneath another, since a terminal is narrow."""
    parts = []
    for board in boards:
        scored = board.scored
        for split in board.splits:
            parts.append(printable(f"{board.label}, {split}: {describe_split(board, split)}"))
            for level, rows in board.tables().items() if split in scored else ():
                if present := [row for row in rows if split in row.runs]:
                    present.sort(key=lambda row: -(row.mean(split, "mIoU") or 0))
                    grid = measured(board, level, present, [split])
                    notes = [printable(note) for note in grid.notes if split == scored[-1]]
                    parts.append("\n".join([LEVEL_NAMES[level].capitalize(), _plain(grid), *notes]))
    return "\n\n".join([*parts, *([f"Failed runs\n{_plain(failed(failures))}"] if failures else [])])


def _plain(grid: Grid) -> str:
    rows = [[printable(cell.text) or "-" for cell in row] for row in grid.rows[:TERMINAL_ROWS]]
    widths = [TERMINAL_WIDTHS.get(column.name) for column in grid.columns]
    table = _tabulate(grid, rows, [column.name for column in grid.columns], "simple", widths)
    return table + (f"\n... and {len(grid.rows) - len(rows):,} more rows" if len(grid.rows) > len(rows) else "")


def _tabulate(
    grid: Grid, rows: list[list[str]], headers: list[str], style: str, widths: list[int | None] | None = None
) -> str:
    alignment = ["right" if column.numeric else "left" for column in grid.columns]
    return tabulate(rows, headers, style, colalign=alignment, maxcolwidths=widths, disable_numparse=True)


def metric_table(metrics: Metrics) -> str:
    """One result's main figures, with their intervals."""
    intervals = metrics.get("intervals", {})
    rows = [
        [name, f"{value:.2f}", *(["{:.2f} to {:.2f}".format(*intervals[name])] if intervals.get(name) else [])]
        for name, value in metrics.items()
        if MAIN_METRIC.fullmatch(name) and value is not None
    ]
    return tabulate(rows, ("Metric", "%", "95% interval"), colalign=("left", "right"), disable_numparse=True)

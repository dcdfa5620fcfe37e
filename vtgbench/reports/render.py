"""Draws a report as Markdown, and tables for a terminal."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from tabulate import tabulate

from vtgbench.formats.results import NOT_METRICS, Failure, Metrics
from vtgbench.reports.document import Block, Cell, Heading, Paragraph, Plot, Table, printable
from vtgbench.reports.leaderboard import Board
from vtgbench.reports.tables import describe_split, failed, measured, title

# An underscore inside a word means nothing to Markdown, and stays readable.
MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
TERMINAL_ROWS = 30
TERMINAL_WIDTHS = {"Backbone": 30, "Head": 24, "Text": 16, "Training data": 28, "Notes": 32, "Error": 48}


def markdown(blocks: Sequence[Block]) -> str:
    """Return a report as Markdown."""
    return "\n\n".join(part for block in blocks for part in _markdown(block)) + "\n"


def _markdown(block: Block) -> Iterator[str]:
    match block:
        case Heading(level, text):
            yield f"{'#' * level} {_escape(text)}"
        case Paragraph(text):
            yield _escape(text)
        case Plot(text, path):
            yield f"![{_escape(text)}]({path})"
        case Table():
            table = block.shortened()
            several = len({column.group for column in table.columns}) > 2
            headers = [_escape(f"{c.group} {c.name}".strip() if several else c.name) for c in table.columns]
            yield _tabulate(table, [list(map(_marked, row)) for row in table.rows], headers, "pipe")
            yield from map(_escape, table.notes)


def _marked(cell: Cell) -> str:
    return f"**{_escape(cell.text)}**" if cell.bold else _escape(cell.text)


def _escape(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", printable(text))


def terminal(boards: Sequence[Board], failures: Sequence[Failure] = ()) -> str:
    """Return the boards' tables as plain text, with one split beneath another since a terminal is narrow."""
    parts = []
    for board in boards:
        said: set[tuple[int, str]] = set()  # a ranking's notes are given once
        for split in board.splits:
            parts.append(printable(f"{board.label}, {split}: {describe_split(board, split)}"))
            for number, ranking in enumerate(board.rankings if split in board.scored else ()):
                if rows := [row for row in ranking.rows if split in row.runs]:
                    rows.sort(key=lambda row: -(row.mean(split, board.main) or 0))
                    table = measured(board, replace(ranking, rows=rows), [split])
                    notes = [printable(note) for note in table.notes if (number, note) not in said]
                    said |= {(number, note) for note in table.notes}
                    parts.append("\n".join([printable(title(ranking)), _plain(table), *notes]))
    return "\n\n".join([*parts, *([f"Failed runs\n{_plain(failed(failures))}"] if failures else [])])


def _plain(table: Table) -> str:
    rows = [[printable(cell.text) or "-" for cell in row] for row in table.rows[:TERMINAL_ROWS]]
    widths = [TERMINAL_WIDTHS.get(column.name) for column in table.columns]
    text = _tabulate(table, rows, [column.name for column in table.columns], "simple", widths)
    return text + (f"\n... and {len(table.rows) - len(rows):,} more rows" if len(table.rows) > len(rows) else "")


def _tabulate(
    table: Table, rows: list[list[str]], headers: list[str], style: str, widths: list[int | None] | None = None
) -> str:
    alignment = ["right" if column.numeric else "left" for column in table.columns]
    return tabulate(rows, headers, style, colalign=alignment, maxcolwidths=widths, disable_numparse=True)


def metric_table(metrics: Metrics, shows: Callable[[str], bool] = lambda metric: True) -> str:
    """Return one result's figures with their intervals, for the metrics that `shows` accepts."""
    intervals = metrics.get("intervals", {})
    rows = [
        [name, f"{value:.2f}", *(["{:.2f} to {:.2f}".format(*intervals[name])] if intervals.get(name) else [])]
        for name, value in metrics.items()
        if name not in NOT_METRICS and isinstance(value, float) and shows(name)
    ]
    return tabulate(rows, ("Metric", "%", "95% interval"), colalign=("left", "right"), disable_numparse=True)

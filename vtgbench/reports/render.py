"""Draws leaderboard tables, as Markdown and for a terminal."""

import re
from collections.abc import Callable, Sequence
from statistics import mean, stdev

from tabulate import tabulate

from vtgbench.reports.leaderboard import Row, Table

METRICS = ("R1@0.3", "R1@0.5", "R1@0.7", "mIoU")
SUPERVISION = {"full": "timestamps", "weak": "sentences", "none": "none"}
HEADERS = ("Backbone", "Head", "Text", "Labels used", *METRICS, "Seeds", "Settings")
ALIGNMENT = ("left",) * 4 + ("right",) * (len(METRICS) + 1) + ("left",)
TERMINAL_WIDTHS = [30, 14, 16, *[None] * (len(METRICS) + 2), 28]


def markdown(tables: Sequence[Table]) -> str:
    parts = ["# Leaderboard"]
    for table in tables:
        parts += [f"## {_escape(_title(table))}", _escape(_caption(table))]
        if table.queries["queries"]:
            parts.append(_draw(table, _escape, tablefmt="pipe"))
    return "\n\n".join(parts) + "\n"


def terminal(tables: Sequence[Table]) -> str:
    parts = []
    for table in tables:
        parts.append(_printable(f"{_title(table)}: {_caption(table)}"))
        if table.queries["queries"]:
            parts.append(_draw(table, _printable, tablefmt="simple", maxcolwidths=TERMINAL_WIDTHS))
    return "\n\n".join(parts)


def _title(table: Table) -> str:
    return f"{table.data}, {table.split}"


def _caption(table: Table) -> str:
    count, published, digest = table.queries["queries"], table.queries["published"], table.queries["digest"]
    if not count:
        return f"Empty: none of its {published:,} queries is on a video with features."
    size = f"{count:,} queries" if count == published else f"a subset, {count:,} of {published:,} queries"
    rules = ["times clipped" if table.scorer["clip"] else "times not clipped"]
    rules.append("a hit exceeds the IoU" if table.scorer["strict"] else "a hit reaches the IoU")
    return f"Measured on {size} (digest {digest[:8]}), protocol {table.protocol}; {', '.join(rules)}."


def _draw(table: Table, text: Callable[[str], str], **style: object) -> str:
    cells = [
        [
            *(text(name) or "-" for name in (row.backbone, row.head, row.text)),
            SUPERVISION[row.supervision],
            *(_figure(row, metric) for metric in METRICS),
            str(len(row.seeds)),
            text(" ".join(row.notes)),
        ]
        for row in table.rows
    ]
    return tabulate(cells, HEADERS, colalign=ALIGNMENT, disable_numparse=True, **style)  # type: ignore[arg-type]


def _figure(row: Row, metric: str) -> str:
    if not (values := row.values(metric)):
        return "-"
    return f"{mean(values):.2f}" + (f" ± {stdev(values):.2f}" if len(values) > 1 else "")


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _escape(text: str) -> str:
    """An underscore inside a word means nothing to Markdown, and stays readable."""
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _printable(text))

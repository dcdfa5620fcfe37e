"""Draws leaderboard tables, as Markdown and for a terminal."""

import re
from collections.abc import Callable, Sequence
from statistics import mean, stdev

from tabulate import tabulate

from vtgbench.api.results import Metrics, SplitRecord
from vtgbench.reports.leaderboard import Row, Table

METRICS = ("R1@0.3", "R1@0.5", "R1@0.7", "mIoU", "mAP")
MAIN_METRIC = re.compile(r"d?R[15]@0\.[1357]|mIoU|mAP@0\.7?5|(.+-)?(mAP|Hit1)")
SUPERVISION = {"full": "timestamps", "weak": "sentences", "none": "none", None: "not stated"}


def markdown(tables: Sequence[Table]) -> str:
    parts = ["# Leaderboard"]
    for table in tables:
        parts += [f"## {_escape(_title(table))}", _escape(_caption(table))]
        if table.scored:
            parts.append(_draw(table, _escape, "pipe"))
    return "\n\n".join(parts) + "\n"


def terminal(tables: Sequence[Table]) -> str:
    parts = []
    for table in tables:
        parts.append(_printable(f"{_title(table)}: {_caption(table)}"))
        if table.scored:
            parts.append(_draw(table, _printable, "simple", wrap=True))
    return "\n\n".join(parts)


def _title(table: Table) -> str:
    return f"{table.data}, {table.split}"


def _caption(table: Table) -> str:
    if table.queries["queries"] and not table.scored:
        return (
            f"{table.queries['queries']:,} queries without labels. Each run's predictions folder holds its submission."
        )
    return caption(table.queries, table.protocol, table.scorer)


def caption(queries: SplitRecord, protocol: str, scorer: dict[str, bool]) -> str:
    count, published = queries["queries"], queries["published"]
    if not count:
        return f"Empty: none of its {published:,} queries is in the subset."
    size = f"{count:,} queries" if count == published else f"a subset, {count:,} of {published:,} queries"
    rules = ["times clipped" if scorer["clip"] else "times not clipped"]
    rules.append("a hit exceeds the IoU" if scorer["strict"] else "a hit reaches the IoU")
    return f"Measured on {size} (digest {queries['digest'][:8]}), protocol {protocol}; {', '.join(rules)}."


def metric_table(metrics: Metrics) -> str:
    """One result's main figures, with their intervals."""
    intervals = metrics.get("intervals", {})
    rows = [
        [name, f"{value:.2f}", *(["{:.2f} to {:.2f}".format(*intervals[name])] if intervals.get(name) else [])]
        for name, value in metrics.items()
        if MAIN_METRIC.fullmatch(name) and value is not None
    ]
    return tabulate(rows, ("Metric", "%", "95% interval"), colalign=("left", "right"), disable_numparse=True)


def _draw(table: Table, text: Callable[[str], str], tablefmt: str, wrap: bool = False) -> str:
    metrics = [name for name in METRICS if any(row.values(name) for row in table.rows)]
    cells = [
        [
            *(text(name) or "-" for name in (row.backbone, row.head, row.text)),
            SUPERVISION[row.supervision],
            *(_figure(row, metric) for metric in metrics),
            str(len(row.seeds)),
            text(" ".join(row.notes)),
        ]
        for row in table.rows
    ]
    headers = ("Backbone", "Head", "Text", "Labels used", *metrics, "Seeds", "Notes")
    alignment = ("left",) * 4 + ("right",) * (len(metrics) + 1) + ("left",)
    widths = [30, 24, 16, *[None] * (len(metrics) + 2), 32] if wrap else None
    return tabulate(cells, headers, tablefmt, colalign=alignment, maxcolwidths=widths, disable_numparse=True)


def _figure(row: Row, metric: str) -> str:
    if not (values := row.values(metric)):
        return "-"
    return f"{mean(values):.2f}" + (f" ± {stdev(values):.2f}" if len(values) > 1 else "")


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _escape(text: str) -> str:
    """An underscore inside a word means nothing to Markdown, and stays readable."""
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _printable(text))

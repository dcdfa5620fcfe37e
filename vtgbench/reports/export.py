"""The report as JSON and CSV, with every metric."""

import csv
import io
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from statistics import fmean
from typing import Any

from vtgbench.formats.results import NOT_METRICS, Failure
from vtgbench.reports.differences import Difference, Drop, Gain
from vtgbench.reports.document import printable
from vtgbench.reports.leaderboard import Board
from vtgbench.reports.published import Published
from vtgbench.reports.rows import Row, deviation, settings_text
from vtgbench.reports.tables import overlap_text, title

REPORT_FORMAT = 1
NAMES = ("backbone", "head", "text", "variant", "supervision")
ORIGIN = ("training_data", "control", "release")

Record = dict[str, Any]


def document_record(boards: list[Record], published: Sequence[Published], failures: Sequence[Failure]) -> Record:
    """Return the content of leaderboard.json."""
    return {"format": REPORT_FORMAT, "boards": boards, "published": list(map(asdict, published)), "failed": failures}


def board_record(board: Board, gains: Sequence[Gain], drops: Sequence[Drop]) -> Record:
    """Return a board as JSON, in which rankings and differences name rows by their place in `rows`."""
    places = {row: place for place, row in enumerate(board.rows)}
    differences = [
        {"kind": gain.pair.axis, "row": places[gain.pair.row], "split": gain.split}
        | {"reference": places[gain.pair.reference], "reference_split": gain.split, "also_differs": gain.pair.also}
        | _difference(gain)
        for gain in gains
    ]
    differences += [
        {"kind": "drop", "row": places[drop.rows[0]], "split": drop.split}
        | {"reference": places[drop.rows[0]], "reference_split": drop.origin, "also_differs": []}
        | _difference(drop)
        for drop in drops
    ]
    rules = {"data": board.data, "label": board.label, "protocol": board.protocol, "scorer": board.scorer}
    rankings = [
        {"supervision": ranking.level, "title": title(ranking), "rows": [places[row] for row in ranking.rows]}
        for ranking in board.rankings
    ]
    return rules | {
        "task": {"name": board.task, "main": board.main, "columns": board.columns},
        "splits": board.splits,
        "rows": list(map(_row, board.rows)),
        "rankings": rankings,
        "differences": differences,
    }


def _row(row: Row) -> Record:
    return {name: getattr(row, name) for name in NAMES} | {
        "overrides": row.overrides,
        "blind": row.blind,
        "imported": row.imported,
        "training_data": row.training_data and row.training_data.text,
        "trained_on": row.training_data and row.training_data.record,
        "overlap": [] if row.is_baseline else row.result["overlap"],
        "control": row.control,
        "release": row.release,
        "digest": None if row.is_baseline else row.result["digests"]["variant"],
        "seeds": list(row.seeds),
        "training_seconds": _rounded(row.seconds),
        "pretraining_seconds": _rounded(row.pretraining_seconds),
        "metrics": {split: _figures(row, split) for split in row.runs},
    }


def _figures(row: Row, split: str) -> Record:
    runs = row.metrics(split)
    names = (name for name in runs[0] if name not in NOT_METRICS)
    found = {name: [run[name] for run in runs if run.get(name) is not None] for name in names}
    return {
        name: {"mean": _rounded(fmean(values)), "std": _rounded(deviation(values)), "values": values}
        for name, values in found.items()
        if values
    }


def _difference(difference: Difference) -> Record:
    metrics = {
        name: {"value": _rounded(found.value), "interval": found.interval and list(map(_rounded, found.interval))}
        for name, found in difference.estimates.items()
    }
    return {"metrics": metrics, "covers_seeds": not difference.one_seed, "verdict": difference.verdict}


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 4)


def figures_csv(report: Record) -> str:
    """Return leaderboard.csv, with a line for each row and split."""
    lines = []
    for board in report["boards"]:
        for row in board["rows"]:
            for split, figures in row["metrics"].items():
                line = _place(board, split) | _names(row) | {"seeds": len(row["seeds"])}
                line |= {key: row[key] for key in ("training_seconds", "pretraining_seconds")}
                for name, figure in figures.items():
                    line |= {name: figure["mean"], f"{name} std": figure["std"]}
                overlaps = (overlap_text(overlap) for overlap in row["overlap"] if overlap["split"] == split)
                lines.append(line | {key: row[key] for key in ORIGIN} | {"overlap": "; ".join(overlaps)})
    return _csv(lines)


def differences_csv(report: Record) -> str:
    """Return leaderboard-differences.csv, with a line for each difference and split."""
    lines = []
    for board in report["boards"]:
        for found in board["differences"]:
            row, reference = board["rows"][found["row"]], board["rows"][found["reference"]]
            line = _place(board, found["split"]) | {"kind": found["kind"]} | _names(row)
            line |= {f"reference_{key}": value for key, value in _names(reference).items()}
            line |= {key: found[key] for key in ("reference_split", "covers_seeds", "verdict")}
            line["also_differs"] = ", ".join(found["also_differs"])
            for name, figure in found["metrics"].items():
                low, high = figure["interval"] or (None, None)
                line |= {name: figure["value"], f"{name} low": low, f"{name} high": high}
            line |= {key: row[key] for key in ORIGIN} | {f"reference_{key}": reference[key] for key in ORIGIN}
            lines.append(line)
    return _csv(lines)


def _place(board: Record, split: str) -> Record:
    size = board["splits"][split]
    counts = {"queries": size["queries"], "published_queries": size["published"], "queries_digest": size["digest"]}
    return {"data": board["label"], "split": split, **counts, "protocol": board["protocol"], **board["scorer"]}


def _names(row: Record) -> Record:
    return {name: row[name] for name in (*NAMES, "digest")} | {"overrides": settings_text(row["overrides"])}


def _csv(lines: Sequence[Record]) -> str:
    columns = list(dict.fromkeys(key for line in lines for key in line)) or ["data", "split"]
    text, inert = io.StringIO(), cache(_inert)  # most lines repeat most of their text
    rows = [columns, *(map(line.get, columns) for line in lines)]
    csv.writer(text).writerows([inert(value) if isinstance(value, str) else value for value in row] for row in rows)
    return text.getvalue()


def _inert(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

"""Lays out the tables of measured, published and failed runs."""

from collections.abc import Sequence
from statistics import fmean

from vtgbench.formats.results import LABELS, Failure, SplitRecord
from vtgbench.reports.document import Cell, Column, Grid
from vtgbench.reports.leaderboard import Board
from vtgbench.reports.published import Published
from vtgbench.reports.rows import Row, deviation, settings_text, shared_settings

LEVEL_NAMES = {
    "full": "fully supervised",
    "weak": "weakly supervised",
    "none": "zero-shot",
    None: "supervision not stated",
}
MAX_ERROR = 400  # characters; the log has the rest


def caption(queries: SplitRecord, protocol: str, scorer: dict[str, bool]) -> str:
    if not queries["queries"]:
        return f"{_size(queries)}."
    return f"Measured on {_size(queries)}, {_rules(protocol, scorer)}."


def _size(queries: SplitRecord) -> str:
    count, published = queries["queries"], queries["published"]
    if not count:
        return f"Empty: none of its {published:,} queries is in the subset"
    size = f"{count:,} queries" if count == published else f"a subset, {count:,} of {published:,} queries"
    return f"{size} (digest {queries['digest'][:8]})"


def _rules(protocol: str, scorer: dict[str, bool]) -> str:
    times = "times clipped" if scorer["clip"] else "times not clipped"
    return f"protocol {protocol}; {times}, a hit {'exceeds' if scorer['strict'] else 'reaches'} the IoU"


def describe(board: Board) -> str:
    sizes = (f"{split}: {_unlabelled(board, split) or _size(record)}." for split, record in board.splits.items())
    return " ".join([f"Measured under {_rules(board.protocol, board.scorer)}.", *sizes])


def describe_split(board: Board, split: str) -> str:
    unlabelled = _unlabelled(board, split)
    return f"{unlabelled}." if unlabelled else caption(board.splits[split], board.protocol, board.scorer)


def _unlabelled(board: Board, split: str) -> str:
    if (count := board.splits[split]["queries"]) and split not in board.scored:
        return f"{count:,} queries without labels. Each run's predictions folder holds its submission"
    return ""


def paper_metrics(board: Board, level: str | None) -> list[str]:
    """The columns that papers give for such a benchmark."""
    scored = board.scored
    if any(row.values(split, "mAP") for row in board.rows for split in scored):
        return ["R1@0.5", "R1@0.7", "mAP@0.5", "mAP@0.75", "mAP", "HL-VeryGood-mAP", "HL-VeryGood-Hit1", "mIoU"]
    if "test-ood" in scored:
        return ["R1@0.5", "R1@0.7", "dR1@0.5", "dR1@0.7", "mIoU"]
    if len(scored) > 1:
        return ["R1@0.5", "R1@0.7", "mIoU"]
    lenient = (board.data, level) == ("activitynet", "weak")
    return [*(["R1@0.1"] if lenient else []), "R1@0.3", "R1@0.5", "R1@0.7", "mIoU"]


def measured(board: Board, level: str | None, rows: Sequence[Row], splits: Sequence[str]) -> Grid:
    shared = shared_settings(rows)
    figures = [(split, metric) for split in splits for metric in paper_metrics(board, level)]
    columns = [*map(Column, ("Backbone", "Head", "Text", "Notes")), *(Column(m, split, True) for split, m in figures)]
    columns += [Column(name, numeric=True) for name in ("Seeds", "Training", "Pre-training")]
    by_column = [_figures([row.values(*figure) for row in rows]) for figure in figures]
    cells = [
        [
            *map(Cell, (row.backbone, row.head, row.text)),
            Cell(", ".join([*row.notes(shared), *([_blindness(row, level)] if row.blind else [])])),
            *own,
            Cell(str(len(row.seeds)), len(row.seeds)),
            *(Cell(_duration(time), time) if time else Cell("") for time in (row.seconds, row.pretraining_seconds)),
        ]
        for row, *own in zip(rows, *by_column, strict=True)
    ]
    notes = [f"In every row that takes them: {settings_text(shared)}."] if shared else []
    if not any(row.blind for row in rows):
        notes.append("No blind baseline was scored on these queries. To add one, run head=prior on this dataset.")
    if devices := {run.result["provenance"].get("device") for row in rows if row.trained for run in row.seeds.values()}:
        notes.append(f"Trained on: {'; '.join(sorted(map(str, devices)))}.")
    return Grid(
        columns, cells, f"{board.label}, {LEVEL_NAMES[level]}. {describe(board)}", notes
    ).without_empty_columns()


def _figures(column: Sequence[Sequence[float]]) -> list[Cell]:
    """Means that print alike are equally good."""
    means = [round(fmean(values), 2) if values else None for values in column]
    present = [mean for mean in means if mean is not None]
    best = max(present) if len(present) > 1 else None
    return [
        Cell("")
        if mean is None
        else Cell(f"{mean:.2f}" + (f" ± {deviation(values):.2f}" if len(values) > 1 else ""), mean, mean == best)
        for mean, values in zip(means, column, strict=True)
    ]


def _blindness(row: Row, level: str | None) -> str:
    return "blind, but fitted on timestamps" if row.supervision == "full" != level else "blind"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def published(entries: Sequence[Published], title: str) -> Grid:
    """In the order of their sources, and without a best, since their protocols differ."""
    splits = list(dict.fromkeys(split for entry in entries for split in entry.metrics))
    present = {(split, metric) for entry in entries for split, found in entry.metrics.items() for metric in found}
    figures = sorted(present, key=lambda figure: (splits.index(figure[0]), figure[1]))
    sources = list(dict.fromkeys((entry.source, entry.protocol) for entry in entries))
    rows = []
    for entry in entries:
        values = [entry.metrics.get(split, {}).get(metric) for split, metric in figures]
        cells = [Cell("") if value is None else Cell(f"{value:.2f}", value) for value in values]
        source = Cell(f"({sources.index((entry.source, entry.protocol)) + 1})")
        rows.append([Cell(entry.method), Cell(entry.features), *cells, source])
    columns = [Column("Method"), Column("Features"), *(Column(m, s, True) for s, m in figures), Column("Source")]
    notes = [f"({number}) {source}. {protocol}" for number, (source, protocol) in enumerate(sources, 1)]
    return Grid(columns, rows, title, notes)


def failed(failures: Sequence[Failure]) -> Grid:
    rows = []
    for failure in failures:
        labels, seed, error = failure["labels"], failure["seed"], " ".join(failure["error"].split())
        names = [Cell(labels.get(part, "")) for part in LABELS]
        shown = error if len(error) <= MAX_ERROR else f"{error[:MAX_ERROR]}..."
        rows.append([*names, Cell(str(seed), seed), Cell(shown), Cell(failure["log"])])
    names_of = ("Data", "Backbone", "Head", "Text", "Seed", "Error", "Log")
    columns = [Column(name, numeric=name == "Seed") for name in names_of]
    return Grid(columns, rows, "Failed runs.").without_empty_columns()

"""Lays out the tables of measured, published and failed runs."""

from collections.abc import Sequence
from statistics import fmean

from vtgbench.formats.results import LABELS, Failure, Overlap, SplitRecord
from vtgbench.reports.document import Cell, Column, Table, counted
from vtgbench.reports.leaderboard import Board, Ranking
from vtgbench.reports.published import Published, published_columns
from vtgbench.reports.rows import Row, deviation, settings_text, shared_settings

LEVEL_NAMES = {
    "full": "fully supervised",
    "weak": "weakly supervised",
    "none": "zero-shot",
    None: "supervision not stated",
}
MAX_ERROR = 400  # characters; the log has the rest


def caption(queries: SplitRecord, protocol: str, scorer: dict[str, bool]) -> str:
    """Return the sentences that say what a split's figures were measured on, and how."""
    if not queries["queries"]:
        return f"{_size(queries)}."
    return f"Measured on {_size(queries)}, {_rules(protocol, scorer)}"


def title(ranking: Ranking) -> str:
    """Return a ranking's level of supervision, and its training data if that sets it apart."""
    level, data = LEVEL_NAMES[ranking.level].capitalize(), ranking.training_data
    if data is None:
        return level
    return f"{level}, {data.text}" if data.is_foreign else f"{level}, trained on {data.text}"


def _size(queries: SplitRecord) -> str:
    count, published = queries["queries"], queries["published"]
    if not count:
        return f"Empty: none of its {published:,} queries is in the subset"
    size = counted(count, "query", "queries") if count == published else f"a subset, {count:,} of {published:,} queries"
    return f"{size} (digest {queries['digest'][:8]})"


def _rules(protocol: str, scorer: dict[str, bool]) -> str:
    if not scorer:
        return f"protocol {protocol}."
    clipped = "clipped" if scorer["clip"] else "not clipped"
    hit = ">" if scorer["strict"] else ">="
    return f"protocol {protocol}. Times are {clipped} to the video. A hit is IoU {hit} the threshold."


def describe(board: Board) -> str:
    """Return the sentences that say what a board's figures were measured on, and how."""
    sizes = (f"{split}: {_unlabelled(board, split) or _size(record)}." for split, record in board.splits.items())
    return " ".join([f"Ranked by {board.main}, under {_rules(board.protocol, board.scorer)}", *sizes])


def describe_split(board: Board, split: str) -> str:
    """Return the caption of one of a board's splits."""
    unlabelled = _unlabelled(board, split)
    return f"{unlabelled}." if unlabelled else caption(board.splits[split], board.protocol, board.scorer)


def _unlabelled(board: Board, split: str) -> str:
    if (count := board.splits[split]["queries"]) and split not in board.scored:
        return (
            f"{counted(count, 'query', 'queries')} without labels. Each run's predictions folder holds its submission"
        )
    return ""


def measured(board: Board, ranking: Ranking, splits: Sequence[str]) -> Table:
    """Return the table of a ranking's figures on some splits."""
    rows, shared = ranking.rows, shared_settings(ranking.rows)
    overlaps = {row: _overlaps(row, splits) for row in rows if not (row.is_baseline or row.imported)}
    shared_overlaps = [x for x in next(iter(overlaps.values()), []) if all(x in each for each in overlaps.values())]
    figures = [(split, metric) for split in splits for metric in _metrics(board, ranking)]
    columns = list(map(Column, ("Backbone", "Head", "Text", "Training data", "Notes")))
    columns += [Column(metric, split, numeric=True) for split, metric in figures]
    columns += [Column(name, numeric=True) for name in ("Seeds", "Training", "Pre-training")]
    by_column = [_figures([row.values(*figure) for row in rows]) for figure in figures]
    in_title = ranking.training_data and all(row.training_data is ranking.training_data for row in rows)
    lines = []
    for row, *own in zip(rows, *by_column, strict=True):
        remarks = row.notes(shared) + [text for text in overlaps.get(row, ()) if text not in shared_overlaps]
        remarks += [_blindness(row, ranking.level)] if row.blind else []
        names = map(Cell, (row.backbone, row.head, row.text, "" if in_title else row.training_note, ", ".join(remarks)))
        times = (Cell(_duration(time), time) if time else Cell("") for time in (row.seconds, row.pretraining_seconds))
        lines.append([*names, *own, Cell(str(len(row.seeds)), len(row.seeds)), *times])
    notes = [f"In every row that takes them: {settings_text(shared)}."] if shared else []
    notes += [f"Overlap: {'; '.join(shared_overlaps)}."] if shared_overlaps else []
    heading = f"{board.label}. {title(ranking)}. {describe(board)}"
    return Table(columns, lines, heading, notes + _notes(board, rows)).without_empty_columns()


def _metrics(board: Board, ranking: Ranking) -> list[str]:
    """Return the task's columns and those that papers add for the dataset, in the order of the results."""
    wanted = {*board.columns, *published_columns(board.data, ranking.level)}
    stored = {name: None for row in ranking.rows for split in row.runs for name in row.metrics(split)[0]}
    return [name for name in stored if name in wanted]


def _overlaps(row: Row, splits: Sequence[str]) -> list[str]:
    """Describe the row's overlaps, less those of its splits that this table does not show."""
    hidden = row.runs.keys() - set(splits)
    return [overlap_text(overlap) for overlap in row.result["overlap"] if overlap["split"] not in hidden]


def overlap_text(overlap: Overlap) -> str:
    """Say how many of a split's videos the model had seen, and what became of them."""
    videos = counted(overlap["videos"], f"{overlap['split']} video")
    return f"{videos} seen in {overlap['seen_in']} and {'left out' if overlap['left_out'] else 'kept'}"


def _notes(board: Board, rows: Sequence[Row]) -> list[str]:
    notes = []
    releases = {row.release for row in board.rows}
    if len(releases) == 1 and None not in releases:
        notes.append(f"Every result is from vtgbench {releases.pop()}.")
    elif len({row.release for row in rows if row.training_data and not row.is_baseline}) > 1:
        notes.append("Results of an older vtgbench have no digest of their training data, and are matched by its size.")
    if not any(row.blind for row in rows):
        notes.append("No blind baseline was scored on these queries. To add one, run a blind head on this dataset.")
    if devices := {run.result["provenance"].get("device") for row in rows if row.trained for run in row.seeds.values()}:
        notes.append(f"Training device: {'; '.join(sorted(map(str, devices)))}.")
    return notes


def _figures(column: Sequence[Sequence[float]]) -> list[Cell]:
    """Return a column's cells, with the best in bold. Means that print alike are equally good."""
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
    return "blind, but fitted on timestamps" if row.supervision == "full" and level != "full" else "blind"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def published(entries: Sequence[Published], heading: str) -> Table:
    """Return a table of published figures, in their sources' order and without a best, since protocols differ."""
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
    return Table(columns, rows, heading, notes)


def failed(failures: Sequence[Failure]) -> Table:
    """Return the table of failed runs."""
    rows = []
    for failure in failures:
        labels, seed, error = failure["labels"], failure["seed"], " ".join(failure["error"].split())
        names = [Cell(labels.get(part, "")) for part in LABELS]
        shown = error if len(error) <= MAX_ERROR else f"{error[:MAX_ERROR]}..."
        rows.append([*names, Cell(str(seed), seed), Cell(shown), Cell(failure["log"])])
    names_of = ("Data", "Backbone", "Head", "Text", "Seed", "Error", "Log")
    columns = [Column(name, numeric=name == "Seed") for name in names_of]
    return Table(columns, rows, "Failed runs.").without_empty_columns()

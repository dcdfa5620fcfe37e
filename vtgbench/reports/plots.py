"""A board's plots. Curves are means over seeds."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from vtgbench.api.windows import is_hit
from vtgbench.formats.outcomes import Outcomes, Truth
from vtgbench.reports.leaderboard import Board
from vtgbench.reports.queries import Queries
from vtgbench.reports.rows import Row, distance_from_recipe
from vtgbench.reports.svg import BLIND, COLOURS, LETTER, LINE, Canvas, Curve, wrap

THRESHOLDS = np.arange(1, 20) / 20
GROUPS = 5  # of equally many queries, by length and by position
BINS, BIN_SIZE, DISTRIBUTIONS = 20, 7, 5
MAX_SIDE = 16  # backbones and heads in the heat map


@dataclass(frozen=True)
class PlottedRow:
    """A row that is plotted, and listed in the browser of queries."""

    row: Row
    name: str
    colour: str
    outcomes: dict[str, list[Outcomes]]  # by split, then by seed; only of splits with spans


def choose_plotted(board: Board, queries: Queries, implied: Container[str]) -> list[PlottedRow]:
    """Choose a row for each colour, each model's best before any model's second, and one blind row."""
    sighted = [row for row in board.rows if not row.blind]
    leaders = {row.model: row for row in reversed(sighted)}
    chosen = sorted(sighted, key=lambda row: leaders[row.model] is not row)[: len(COLOURS)]
    coloured = list(zip((row for row in sighted if row in chosen), COLOURS, strict=False))
    coloured += [(row, BLIND) for row in board.rows if row.blind][:1]
    splits = [split for split, truth in queries.truth.items() if len(truth.windows)]
    return [
        PlottedRow(row, row.name(implied), colour, {s: found for s in splits if (found := queries.outcomes(row, s))})
        for row, colour in coloured
    ]


def draw_plots(board: Board, queries: Queries, shown: Sequence[PlottedRow]) -> Iterator[tuple[str, Canvas]]:
    """Yield the plots that there is something to draw for, each with a word for its file's name."""
    drawn = {"grid": _heat_maps(board)}
    if detailed := [entry for entry in shown if entry.outcomes]:
        plots = {"recall": _recall, "moments": _by_moment, "distributions": _distributions}
        drawn |= {word: plot(board, queries, detailed) for word, plot in plots.items()}
    drawn["training"] = _training(board, shown)
    return ((word, canvas) for word, canvas in drawn.items() if canvas)


def _heat_maps(board: Board) -> Canvas | None:
    """Draw the main metric by backbone and head, for each training set that has two such pairs."""
    canvas, drawn = Canvas(f"{board.label}: {board.main} by backbone and head"), False
    for rows in board.groups.values():
        paired = [row for row in rows if row.backbone and not row.control]
        cells = {(row.backbone, row.head): row for row in sorted(paired, key=distance_from_recipe, reverse=True)}
        if len(cells) > 1:
            drawn = True
            if note := next((row.training_note for row in paired if row.training_data), ""):
                canvas.legend([("", f"Training data: {note}")])
            _heat_map(canvas, board, paired, cells)
    return canvas if drawn else None


def _heat_map(canvas: Canvas, board: Board, paired: Sequence[Row], cells: dict[tuple[str, str], Row]) -> None:
    backbones = list(dict.fromkeys(row.backbone for row in paired))[:MAX_SIDE]
    heads = list(dict.fromkeys(row.head for row in paired))[:MAX_SIDE]
    sides, tops = [wrap(name, 44) for name in backbones], [wrap(name, 13) for name in heads]
    left = 16 + LETTER * max(len(line) for lines in sides for line in lines)
    width, height = 92, 12 + LINE * max(map(len, sides))
    for split in board.scored:
        rows = [[cells.get((backbone, head)) for head in heads] for backbone in backbones]
        values = np.array([[row and row.mean(split, board.main) for row in line] for line in rows], float)
        if np.isnan(values).all():
            continue
        # A scale of five points at least keeps a difference within noise from looking like a gulf.
        low, high = np.nanmin(values), np.nanmax(values)
        strengths = 0.5 + (values - (low + high) / 2) / max(high - low, 5)
        top = canvas.height + 20 + LINE * max(map(len, tops))
        canvas.text(left - 8, top - 6, split, "end", "bold")
        canvas.heat(round(left), top, (width, height), strengths)
        for x, lines in enumerate(tops):
            canvas.wrapped(left + (x + 0.5) * width, top - 6 - LINE * (len(lines) - 1), lines, "middle")
        for y, lines in enumerate(sides):
            canvas.wrapped(left - 8, top + (y + 0.5) * height + 4 - LINE * (len(lines) - 1) / 2, lines, "end")
        for y, x in np.argwhere(~np.isnan(values)):
            ink = "#ffffff" if strengths[y, x] > 0.62 else ""
            canvas.text(
                left + (x + 0.5) * width, top + (y + 0.5) * height + 4, f"{values[y, x]:.2f}", "middle", fill=ink
            )
    if len(cells) < len(paired):
        canvas.legend([("", "Where a pair has several rows, this is the one closest to the recipe.")])


def _splits(queries: Queries, shown: Sequence[PlottedRow]) -> dict[str, list[PlottedRow]]:
    having = {split: [entry for entry in shown if split in entry.outcomes] for split in queries.truth}
    return {split: entries for split, entries in having.items() if entries}


def _ious(entry: PlottedRow, split: str) -> np.ndarray:
    return np.array([run.ious for run in entry.outcomes[split]])


def _with_legend(canvas: Canvas, shown: Sequence[PlottedRow]) -> Canvas:
    canvas.legend([(entry.colour, entry.name) for entry in shown])
    return canvas


def _recall(board: Board, queries: Queries, shown: Sequence[PlottedRow]) -> Canvas:
    canvas = Canvas(f"{board.label}: recall against the IoU threshold")
    panels: dict[str, list[Curve]] = defaultdict(list)
    for split, entries in _splits(queries, shown).items():
        for entry in entries:
            recall = is_hit(_ious(entry, split).ravel(), THRESHOLDS[:, None], board.scorer["strict"]).mean(1)
            panels[split].append((entry.colour, THRESHOLDS, 100 * recall))
    canvas.charts(0, ("IoU threshold", "recall of the first span (%)"), panels)
    return _with_legend(canvas, shown)


def _longest_windows(truth: Truth) -> np.ndarray:
    """Return each query's longest window [N, 2], clipped to the video."""
    owners = np.repeat(np.arange(len(truth.counts)), truth.counts)
    windows = truth.windows.clip(0, truth.durations[owners, None])
    return windows[np.lexsort((np.diff(windows)[:, 0], owners))[truth.counts.cumsum() - 1]]


def _by_moment(board: Board, queries: Queries, shown: Sequence[PlottedRow]) -> Canvas:
    canvas = Canvas(f"{board.label}: accuracy by the moment's length and position")
    panels: dict[str, dict[str, list[Curve]]] = defaultdict(dict)
    for split, entries in _splits(queries, shown).items():
        truth = queries.truth[split]
        windows = _longest_windows(truth)
        traits = {"length (s)": np.diff(windows)[:, 0].clip(0), "centre / duration": windows.mean(1) / truth.durations}
        for axis, trait in traits.items():
            edges = np.quantile(trait, np.arange(1, GROUPS) / GROUPS)
            _, groups, sizes = np.unique(np.searchsorted(edges, trait), return_inverse=True, return_counts=True)
            centres = np.bincount(groups, trait) / sizes
            panels[axis][split] = [
                (entry.colour, centres, 100 * np.bincount(groups, _ious(entry, split).mean(0)) / sizes)
                for entry in entries
            ]
    for line, (axis, by_split) in enumerate(panels.items()):
        canvas.charts(line, (axis, "mean IoU (%)"), by_split)
    canvas.legend(
        [("", "A point is about a fifth of the queries. A query with several moments counts by its longest.")]
    )
    return _with_legend(canvas, shown)


def _distributions(board: Board, queries: Queries, shown: Sequence[PlottedRow]) -> Canvas:
    canvas = Canvas(f"{board.label}: where the true and the predicted moments lie")
    shown, side = shown[:DISTRIBUTIONS], BINS * BIN_SIZE
    for line, (split, entries) in enumerate(_splits(queries, shown).items()):
        truth = queries.truth[split]
        panels = {0: _density(truth.windows / truth.durations.repeat(truth.counts)[:, None])}
        for entry in entries:
            spans = np.concatenate([run.spans / truth.durations[:, None] for run in entry.outcomes[split]])
            panels[1 + [other.row for other in shown].index(entry.row)] = _density(spans)
        top = 52 + line * (side + 42)
        canvas.upright(20, top + side / 2, split)
        for place, density in panels.items():
            left = 44 + place * (side + 22)
            canvas.text(left + side / 2, top - 6, f"({place})" if place else "truth", "middle")
            # One scale for a split, which is full at twice the truth's peak.
            strengths = np.sqrt(density / max(2 * panels[0].max(), 1e-9)).clip(0, 1)
            canvas.heat(left, top, (BIN_SIZE, BIN_SIZE), np.where(density > 0, strengths, np.nan))
            canvas.text(left, top + side + 13, "0")
            canvas.text(left + side, top + side + 13, "1", "end")
        canvas.text(40, top + 10, "1", "end")
    about = "Start / duration runs across, and end / duration upwards. Darker cells hold more moments."
    canvas.legend([("", about), *(("", f"({place}) {entry.name}") for place, entry in enumerate(shown, 1))])
    return canvas


def _density(spans: np.ndarray) -> np.ndarray:
    """Return the share of the spans in each cell of a map, with late ends at the top."""
    # The offset keeps rounding from scattering a constant guess that lies on an edge.
    starts, ends = (spans[spans[:, 1] > spans[:, 0]] * BINS + 1e-4).clip(0, BINS - 1).astype(int).T
    return np.bincount(ends * BINS + starts, minlength=BINS**2).reshape(BINS, BINS)[::-1] / len(spans)


def _training(board: Board, shown: Sequence[PlottedRow]) -> Canvas | None:
    def loss(epoch: dict[str, Any]) -> float | None:
        return sum(epoch["losses"].values())

    def selection(epoch: dict[str, Any]) -> float | None:
        return (epoch.get("selection") or {}).get(board.main)

    panels: list[tuple[str, str, str, Callable[[dict[str, Any]], float | None]]] = [
        ("training", "training", "sum of the losses", loss),
        ("where the checkpoint is chosen", "training", board.main, selection),
        ("pre-training", "pretraining", "sum of the losses", loss),
    ]
    canvas, place = Canvas(f"{board.label}: training curves"), 0
    shown = [entry for entry in shown if not entry.row.blind and (entry.row.trained or entry.row.pretraining_seconds)]
    for title, stage, axis, figure in panels:
        curves: list[Curve] = []
        for entry in shown:
            by_epoch = defaultdict(list)
            for run in entry.row.seeds.values():
                result: Any = run.result
                for epoch in (result[stage] or {}).get("epochs", ()):
                    if (value := figure(epoch)) is not None:
                        by_epoch[epoch["epoch"]].append(value)
            if by_epoch:
                curves.append((entry.colour, list(by_epoch), list(map(fmean, by_epoch.values()))))
        if curves:
            canvas.chart((0, place), title, ("epoch", axis), curves)
            place += 1
    return _with_legend(canvas, shown) if place else None

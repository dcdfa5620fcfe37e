"""Puts a folder's report together, and writes it in every format."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from vtgbench.api.digests import digest
from vtgbench.errors import Problems
from vtgbench.formats.results import Failure
from vtgbench.io.files import replacing
from vtgbench.reports import contrasts, tables
from vtgbench.reports.browser import browser
from vtgbench.reports.differences import Drop, Gain, find_differences
from vtgbench.reports.document import Block, Heading, Paragraph, Plot
from vtgbench.reports.export import board_record, differences_csv, document_record, figures_csv
from vtgbench.reports.folder import holds_runs, read_folder
from vtgbench.reports.latex import latex
from vtgbench.reports.leaderboard import LEVELS, Board, build_boards
from vtgbench.reports.page import page
from vtgbench.reports.plots import choose_plotted, draw_plots
from vtgbench.reports.published import Published, published_for
from vtgbench.reports.queries import Queries
from vtgbench.reports.render import markdown
from vtgbench.reports.rows import implied_settings

PLOTS_FOLDER = "leaderboard-plots"
PLOT_NAME = re.compile(r".*-[0-9a-f]{6}-[a-z]+\.svg")
LOCK_FILE = ".leaderboard.lock"
INTRODUCTION = (
    "Figures are percentages: the mean ± the standard deviation over seeds, with the best of a column in bold. Rows "
    "are ranked on the first split that they share. Training is the time of one run."
)
DIFFERENCES = (
    "Points, paired by query and by seed, with 95% intervals over source videos and seeds. A difference whose "
    "interval holds 0 is within noise. Each interval stands alone: of twenty differences that are really 0, expect "
    "one to look otherwise."
)
PUBLISHED = "Published, not measured here"


@dataclass(frozen=True)
class Report:
    """What a folder's report holds."""

    boards: list[Board]
    failures: list[Failure]
    record: dict[str, Any]  # the content of leaderboard.json


def write_report(folder: Path, problems: Problems) -> Report | None:
    """Write a folder's report, unless it holds no run. Files that cannot be read are left in `problems`."""
    if not holds_runs(folder):
        return None
    # Reading under the lock means that whoever writes last has seen every result.
    with FileLock(folder / LOCK_FILE):
        runs, failures = read_folder(folder, problems)
        if not (runs or failures):
            return None
        boards, records = build_boards(runs), []
        blocks: list[Block] = [Heading(1, "Leaderboard"), *([Paragraph(INTRODUCTION)] if boards else [])]
        if failures:
            blocks += [Heading(2, "Failed runs"), tables.failed(failures)]
        for board in boards:
            queries = Queries(board, problems)
            gains, drops = find_differences(board, queries)
            blocks += [*_measured(board), *_differences(board, gains, drops), *_pictures(board, queries)]
            records.append(board_record(board, gains, drops))
        published = published_for(boards)
        blocks += _published(published)
        record = document_record(records, published, failures)
        _write(folder, blocks, record)
    return Report(boards, failures, record)


def _measured(board: Board) -> Iterator[Block]:
    yield Heading(2, board.label)
    yield Paragraph(tables.describe(board))
    for ranking in board.rankings if board.scored else ():
        yield Heading(3, tables.title(ranking))
        yield tables.measured(board, ranking, board.scored)


def _differences(board: Board, gains: list[Gain], drops: list[Drop]) -> Iterator[Block]:
    implied = implied_settings(board.rows)
    if gains or drops:
        yield from (Heading(3, "Differences"), Paragraph(DIFFERENCES))
    for axis, title in contrasts.TITLES.items():
        if found := [gain for gain in gains if gain.pair.axis == axis]:
            yield Heading(4, title)
            yield contrasts.gains(board, axis, found, implied, f"{board.label}. {title}. {DIFFERENCES}")
    if drops:
        yield Heading(4, title := "The drop on unfamiliar queries")
        yield contrasts.drops(board, drops, implied, f"{board.label}. {title}, in points, with 95% intervals.")


def _pictures(board: Board, queries: Queries) -> Iterator[Block]:
    shown = choose_plotted(board, queries, implied_settings(board.rows))
    identity = digest([board.label, board.protocol, board.scorer, board.splits])[:6]
    stem = f"{PLOTS_FOLDER}/{re.sub(r'[^0-9A-Za-z]+', '-', board.data)[:60]}-{identity}"
    plots = [
        Plot(canvas.title, f"{stem}-{word}.svg", canvas.svg()) for word, canvas in draw_plots(board, queries, shown)
    ]
    if plots:
        yield Heading(3, "Plots")
    if plots and len(shown) < len(board.rows):
        yield Paragraph(f"Curves are drawn for {len(shown)} of the {len(board.rows):,} rows, each model's best first.")
    yield from plots
    if single := browser(queries, shown):
        yield single


def _published(entries: list[Published]) -> Iterator[Block]:
    if entries:
        yield Heading(2, PUBLISHED)
        yield Paragraph("As their sources give them. Features and protocols differ, so they are ranked with nothing.")
    for data in sorted({entry.data for entry in entries}):
        for level in LEVELS:
            if found := [entry for entry in entries if (entry.data, entry.supervision) == (data, level)]:
                yield Heading(3, title := f"Published: {data}, {tables.LEVEL_NAMES[level]}")
                yield tables.published(found, f"{title}. Not measured here.")


def _write(folder: Path, blocks: list[Block], record: dict[str, Any]) -> None:
    files = {block.path: block.svg for block in blocks if isinstance(block, Plot)}
    files |= {
        "leaderboard.json": json.dumps(record) + "\n",
        "leaderboard.csv": figures_csv(record),
        "leaderboard-differences.csv": differences_csv(record),
        "leaderboard.tex": latex(blocks),
        "leaderboard.html": page(blocks),
        "leaderboard.md": markdown(blocks),
    }
    for name, text in files.items():
        with replacing(folder / name, durable=False) as scratch:
            scratch.write_bytes(text.encode())
    for path in (folder / PLOTS_FOLDER).glob("*.svg"):
        if PLOT_NAME.fullmatch(path.name) and f"{PLOTS_FOLDER}/{path.name}" not in files:
            path.unlink()

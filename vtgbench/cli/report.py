"""`vtgbench report`."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from vtgbench.api.errors import Problems, UserError
from vtgbench.api.files import write_text
from vtgbench.cli.reply import Reply
from vtgbench.reports.leaderboard import Table, build_tables, load_results
from vtgbench.reports.render import markdown, terminal

log = logging.getLogger(__name__)


def report(arguments: Sequence[str]) -> Reply:
    if len(arguments) > 1:
        raise UserError("report takes one folder. To merge several, put them inside one and name that.")
    folder = Path(arguments[0].removeprefix("out=") if arguments else "runs").expanduser()
    unreadable = Problems()
    if not (results := load_results(folder, unreadable)):
        raise UserError(*unreadable, f"There are no results in {folder}. Name the out= folder of a run.")
    tables = build_tables(results)
    text = f"{terminal(tables)}\n\n{_write(folder, tables)}"
    return Reply([asdict(table) for table in tables], text, [UserError(*unreadable)] if unreadable else [])


def refresh_leaderboard(folder: Path) -> str:
    """After new results. A stray file in the folder must not make the command that stored them fail."""
    unreadable = Problems()
    results = load_results(folder, unreadable)
    for problem in unreadable:
        log.warning("Left out of the leaderboard: %s", problem)
    return _write(folder, build_tables(results)) if results else ""


def _write(folder: Path, tables: Sequence[Table]) -> str:
    path = folder / "leaderboard.md"
    write_text(path, markdown(tables))
    return f"Leaderboard: {path}"

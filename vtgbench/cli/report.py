"""`vtgbench report`."""

import logging
from collections.abc import Sequence
from pathlib import Path

from vtgbench.cli.reply import Reply
from vtgbench.errors import Problems, UserError
from vtgbench.reports.render import terminal
from vtgbench.reports.report import write_report

log = logging.getLogger(__name__)


def report(arguments: Sequence[str]) -> Reply:
    """Write the report of a folder, and return its tables."""
    if len(arguments) > 1:
        raise UserError("report takes one folder. To merge several, put them inside one and name that.")
    folder = Path(arguments[0].removeprefix("out=") if arguments else "runs").expanduser()
    unreadable = Problems()
    if not (written := write_report(folder, unreadable)):
        raise UserError(*unreadable, f"There are no results in {folder}. Name the out= folder of a run.")
    text = f"{terminal(written.boards, written.failures)}\n\n{_where(folder)}"
    return Reply(written.record, text, [UserError(*unreadable)] if unreadable else [])


def refresh_leaderboard(folder: Path) -> str:
    """Rewrite a folder's report after new results. Unreadable files are logged, and do not fail the command."""
    unreadable = Problems()
    written = write_report(folder, unreadable)
    for problem in dict.fromkeys(unreadable):
        log.warning("Left out of the leaderboard: %s", problem)
    return _where(folder) if written else ""


def _where(folder: Path) -> str:
    return f"Leaderboard: {folder / 'leaderboard.md'}, and beside it .html, .tex, .csv and .json"

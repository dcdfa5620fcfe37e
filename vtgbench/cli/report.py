"""`vtgbench report`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from vtgbench.api.errors import Problems, UserError
from vtgbench.api.files import write_text
from vtgbench.cli.reply import Reply
from vtgbench.reports.leaderboard import Table, build_tables, load_results
from vtgbench.reports.render import markdown, terminal


def report(arguments: Sequence[str]) -> Reply:
    if len(arguments) > 1:
        raise UserError("report takes one folder. To merge several, put them inside one and name that.")
    folder = Path(arguments[0].removeprefix("out=") if arguments else "runs").expanduser()
    unreadable = Problems()
    if not (results := load_results(folder, unreadable)):
        raise UserError(*unreadable, f"There are no results in {folder}. Name the out= folder of a run.")
    tables = build_tables(results)
    text = f"{terminal(tables)}\n\nLeaderboard: {write_leaderboard(folder, tables)}"
    return Reply([asdict(table) for table in tables], text, [UserError(*unreadable)] if unreadable else [])


def write_leaderboard(folder: Path, tables: Sequence[Table]) -> Path:
    path = folder / "leaderboard.md"
    write_text(path, markdown(tables))
    return path

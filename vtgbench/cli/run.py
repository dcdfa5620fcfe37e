"""`vtgbench run` and `vtgbench demo`."""

import logging
from collections.abc import Sequence

from vtgbench.api.errors import Problems
from vtgbench.cli.reply import Reply
from vtgbench.cli.report import write_leaderboard
from vtgbench.configs.grid import expand
from vtgbench.configs.recipes import DEMO
from vtgbench.configs.sources import read_arguments
from vtgbench.registry import Catalog
from vtgbench.reports.leaderboard import build_tables, load_results
from vtgbench.reports.render import terminal

log = logging.getLogger(__name__)


def run(arguments: Sequence[str]) -> Reply:
    catalog = Catalog()
    cells = expand(read_arguments(arguments), catalog)

    from vtgbench.harness.sweep import run_cells  # after the settings, so that a slip in them shows at once

    outcome = run_cells(cells, catalog)
    lines = [terminal(build_tables(outcome.results))]
    for out in dict.fromkeys(cell.settings.out for cell in cells):
        unreadable = Problems()
        if results := load_results(out, unreadable):
            lines.append(f"Leaderboard: {write_leaderboard(out, build_tables(results))}")
        for problem in unreadable:
            log.warning("Left out of the leaderboard: %s", problem)
    return Reply(outcome.results, "\n\n".join(filter(None, lines)), outcome.failures)


def demo(arguments: Sequence[str]) -> Reply:
    return run([str(DEMO), *arguments])

"""`vtgbench run` and `vtgbench demo`."""

from collections.abc import Sequence

from vtgbench.cli.reply import Reply
from vtgbench.cli.report import refresh_leaderboard
from vtgbench.configs.grid import expand
from vtgbench.configs.recipes import DEMO
from vtgbench.configs.settings import Settings
from vtgbench.configs.sources import read_arguments
from vtgbench.registry import Catalog
from vtgbench.reports.leaderboard import build_tables
from vtgbench.reports.render import terminal


def run(arguments: Sequence[str]) -> Reply:
    catalog = Catalog()
    cells = expand(read_arguments(arguments), catalog, Settings)

    from vtgbench.harness.sweep import run_cells  # after the settings, so that a slip in them shows at once

    outcome = run_cells(cells, catalog)
    lines = [terminal(build_tables(outcome.results))]
    lines += map(refresh_leaderboard, dict.fromkeys(cell.settings.out for cell in cells))
    return Reply(outcome.results, "\n\n".join(filter(None, lines)), outcome.failures)


def demo(arguments: Sequence[str]) -> Reply:
    return run([str(DEMO), *arguments])

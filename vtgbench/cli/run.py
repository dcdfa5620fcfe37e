"""`vtgbench run` and `vtgbench demo`."""

from collections.abc import Sequence

from vtgbench.cli.reply import Reply
from vtgbench.cli.report import refresh_leaderboard
from vtgbench.configs.grid import expand
from vtgbench.configs.recipes import DEMO, override
from vtgbench.configs.settings import Settings
from vtgbench.configs.sources import Entries, read_arguments, read_yaml
from vtgbench.registry import Catalog
from vtgbench.reports.leaderboard import build_tables
from vtgbench.reports.render import terminal


def run(arguments: Sequence[str]) -> Reply:
    return _run(read_arguments(arguments))


def demo(arguments: Sequence[str]) -> Reply:
    return _run(override(read_yaml(DEMO), read_arguments(arguments)))


def _run(entries: Entries) -> Reply:
    catalog = Catalog()
    cells = expand(entries, catalog, Settings)

    from vtgbench.harness.sweep import run_cells  # after the settings, so that a slip in them shows at once

    outcome = run_cells(cells, catalog)
    lines = [terminal(build_tables(outcome.results))]
    lines += map(refresh_leaderboard, dict.fromkeys(cell.settings.out for cell in cells))
    return Reply(outcome.results, "\n\n".join(filter(None, lines)), outcome.failures)

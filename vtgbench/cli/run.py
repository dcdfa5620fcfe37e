"""`vtgbench run` and `vtgbench demo`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from tabulate import tabulate

from vtgbench.cli.reply import Reply
from vtgbench.cli.report import refresh_leaderboard
from vtgbench.configs.grid import expand_grids, single
from vtgbench.configs.launch import Launch, take_launch
from vtgbench.configs.recipes import DEMO, override
from vtgbench.configs.settings import Settings
from vtgbench.configs.sources import Entries, read_layers, read_yaml
from vtgbench.configs.suites import grids_of
from vtgbench.registry import Catalog
from vtgbench.reports.leaderboard import build_tables
from vtgbench.reports.render import printable, terminal


def run(arguments: Sequence[str]) -> Reply:
    return run_entries(*read_layers(arguments))


def demo(arguments: Sequence[str]) -> Reply:
    stored, typed = read_layers(arguments)
    return run_entries({}, override(read_yaml(DEMO), stored | typed))


def run_entries(stored: Entries, typed: Entries) -> Reply:
    catalog = Catalog()
    launch = single(take_launch(stored) | take_launch(typed), catalog, Launch).settings
    cells = expand_grids(grids_of(stored, typed), catalog, Settings)

    # These come after the settings, so that a slip in them shows at once.
    if launch.dry_run:
        from vtgbench.harness.launch.preview import preview

        return _previewed(preview(cells, launch, catalog))
    from vtgbench.harness.launch.sweep import run_cells

    sweep = run_cells(cells, launch, catalog)
    lines, errors = [terminal(build_tables(sweep.results), sweep.failures)], sweep.errors
    try:
        lines += map(refresh_leaderboard, dict.fromkeys(cell.settings.out for cell in cells))
    except OSError as error:  # on a full disk, say; the results are kept, and are still shown
        errors.append(error)
    return Reply(sweep.results, "\n\n".join(filter(None, lines)), errors)


def _previewed(cells: list[dict[str, Any]]) -> Reply:
    missing = list(dict.fromkeys(problem for cell in cells for problem in cell["missing"]))
    shared = [
        item for item in cells[0]["overrides"].items() if all(item in cell["overrides"].items() for cell in cells)
    ]

    def settings(items: Any) -> str:
        return printable(
            " ".join(f"{key}=[{','.join(map(str, v))}]" if isinstance(v, list) else f"{key}={v}" for key, v in items)
        )

    rows = [
        [
            *(cell[key] or "-" for key in ("data", "backbone", "head")),
            cell["seed"],
            cell["state"],
            "{cached:,} of {videos:,}".format(**cell["features"]) if cell["features"] else "-",
            ("cached" if cell["encoder"]["cached"] else "to pre-train") if cell["encoder"] else "-",
            " ".join(f"[{missing.index(problem) + 1}]" for problem in cell["missing"]) or "-",
            settings(item for item in cell["overrides"].items() if item not in shared),
        ]
        for cell in cells
    ]
    headers = ["Data", "Backbone", "Head", "Seed", "State", "Features", "Encoder", "Missing", "Settings"]
    states = ", ".join(f"{count:,} {state}" for state, count in Counter(cell["state"] for cell in cells).items())
    summary = f"{len(cells):,} cells: {states}." + (f" All have {settings(shared)}." if shared else "")
    notes = "\n".join(f"[{number}] {problem}" for number, problem in enumerate(missing, 1))
    return Reply(cells, "\n\n".join(filter(None, [tabulate(rows, headers, disable_numparse=True), notes, summary])))

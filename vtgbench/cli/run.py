"""`vtgbench run` and `vtgbench demo`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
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
from vtgbench.formats.models import SETTINGS_FILE
from vtgbench.formats.results import Failure, Result
from vtgbench.io.cache import dry_run
from vtgbench.registry import Catalog
from vtgbench.reports.document import counted
from vtgbench.reports.leaderboard import build_tables
from vtgbench.reports.render import printable, terminal


def run(arguments: Sequence[str]) -> Reply:
    """Train and score a run or a sweep."""
    return run_entries(*read_layers(arguments), files=arguments)


def demo(arguments: Sequence[str]) -> Reply:
    """Run the demo's sweep, under any further settings."""
    stored, typed = read_layers(arguments)
    return run_entries({}, override(read_yaml(DEMO), stored | typed))


def run_entries(stored: Entries, typed: Entries, files: Sequence[str] = ()) -> Reply:
    """Carry out `run` on settings that have been read. A run's own settings.yaml among the `files` can resume it."""
    with dry_run():  # until the settings say otherwise
        catalog = Catalog()
        launch = single(take_launch(stored) | take_launch(typed), catalog, Launch).settings
        configs = expand_grids(grids_of(stored, typed), catalog, Settings)

        # The harness is imported after the settings are read, so that a slip in them shows at once.
        if launch.dry_run:
            from vtgbench.harness.launch.preview import preview

            return _previewed(preview(configs, launch, catalog))
    from vtgbench.harness.launch.sweep import run_sweep

    file = next((Path(name).expanduser() for name in files if Path(name).name == SETTINGS_FILE), None)
    sweep = run_sweep([replace(config, file=file) for config in configs], launch, catalog)
    return reply_with(sweep.results, sweep.failures, sweep.errors, [config.settings.out for config in configs])


def reply_with(results: list[Result], failures: list[Failure], errors: list[Exception], outs: list[Path]) -> Reply:
    """Show new results, and refresh the leaderboards of the folders `outs`."""
    lines = [terminal(build_tables(results), failures)]
    try:
        lines += map(refresh_leaderboard, dict.fromkeys(outs))
    except OSError as error:  # on a full disk, say; the results are kept, and are still shown
        errors = [*errors, error]
    return Reply(results, "\n\n".join(filter(None, lines)), errors)


def _previewed(runs: list[dict[str, Any]]) -> Reply:
    missing = list(dict.fromkeys(problem for each in runs for problem in each["missing"]))
    shared = [item for item in runs[0]["overrides"].items() if all(item in each["overrides"].items() for each in runs)]

    def settings(items: Any) -> str:
        return printable(
            " ".join(f"{key}=[{','.join(map(str, v))}]" if isinstance(v, list) else f"{key}={v}" for key, v in items)
        )

    rows = [
        [
            *(each[key] or "-" for key in ("data", "backbone", "head")),
            each["seed"],
            each["state"],
            "{cached:,} of {videos:,}".format(**each["features"]) if each["features"] else "-",
            ("cached" if each["encoder"]["cached"] else "to pre-train") if each["encoder"] else "-",
            " ".join(f"[{missing.index(problem) + 1}]" for problem in each["missing"]) or "-",
            settings(item for item in each["overrides"].items() if item not in shared),
        ]
        for each in runs
    ]
    headers = ["Data", "Backbone", "Head", "Seed", "State", "Features", "Encoder", "Missing", "Settings"]
    states = ", ".join(f"{count:,} {state}" for state, count in Counter(each["state"] for each in runs).items())
    summary = f"{counted(len(runs), 'run')}: {states}." + (f" All have {settings(shared)}." if shared else "")
    notes = [f"[{number}] {problem}" for number, problem in enumerate(missing, 1)]
    if pending := list(dict.fromkeys(line for each in runs for line in each["pending"])):
        notes += [*pending, "Whatever depends on these can be checked only afterwards."]
    return Reply(
        runs, "\n\n".join(filter(None, [tabulate(rows, headers, disable_numparse=True), "\n".join(notes), summary]))
    )

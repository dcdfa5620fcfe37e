"""`vtgbench evaluate`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vtgbench.api import UserError
from vtgbench.cli.reply import Reply
from vtgbench.cli.run import reply_with
from vtgbench.configs.sources import Entries, read_arguments
from vtgbench.registry import Catalog


def evaluate(arguments: Sequence[str]) -> Reply:
    """Score finished models on a dataset, without training."""
    return evaluate_entries(read_arguments(arguments))


def evaluate_entries(entries: Entries) -> Reply:
    """Carry out `evaluate` on settings that have been read."""
    if (named := entries.pop("run", None)) is None or not named.value:
        raise UserError("Say which model to evaluate: run=FOLDER.")
    runs = [Path(str(name)).expanduser() for name in ([named.value] if isinstance(named.value, str) else named.value)]
    if (split := entries.get("split")) and all(isinstance(name, str) for name in split.value):
        entries["split"] = replace(split, sweep=False)  # several splits make one result

    from vtgbench.harness.launch.evaluate import evaluate_runs  # after the settings, so that a slip shows at once

    results = evaluate_runs(runs, entries, Catalog())
    return reply_with(results, [], [], [Path(result["settings"]["out"]) for result in results])

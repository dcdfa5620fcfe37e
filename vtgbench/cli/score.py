"""`vtgbench score`."""

import gc
from collections.abc import Sequence

from vtgbench.cli.reply import Reply
from vtgbench.cli.report import refresh_leaderboard
from vtgbench.configs.grid import single
from vtgbench.configs.score import Import
from vtgbench.configs.sources import Entries, read_arguments
from vtgbench.harness.evaluate.importing.imported import score_file
from vtgbench.registry import Catalog
from vtgbench.reports.render import metric_table
from vtgbench.reports.tables import caption


def score(arguments: Sequence[str]) -> Reply:
    """Score a prediction file, with settings from the command line."""
    return score_entries(read_arguments(arguments))


def score_entries(entries: Entries) -> Reply:
    """Score a prediction file, and refresh the leaderboard if the result is stored."""
    catalog = Catalog()
    config = single(entries, catalog, Import)
    settings = config.settings
    gc.disable()  # the parsed files hold no cycles, and searching them for some is slow
    try:
        split, metrics = score_file(config, catalog)
    finally:
        gc.enable()
    lines = [f"{settings.data.name}, {split.name}: {caption(split.record, settings.protocol, settings.score.rules)}"]
    lines.append(metric_table(metrics, split.task.is_common))
    if metrics["missing"] or metrics["unparsable"]:
        lines.append(f"Counted as misses: {metrics['missing']:,} missing, {metrics['unparsable']:,} unparsable.")
    if settings.name is not None:
        lines.append(refresh_leaderboard(settings.out))
    return Reply(metrics, "\n\n".join(lines))

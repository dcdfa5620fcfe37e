"""`vtgbench extract`."""

from collections.abc import Sequence

from vtgbench.api import UserError
from vtgbench.cli.reply import Reply
from vtgbench.configs.grid import single
from vtgbench.configs.sources import read_arguments
from vtgbench.configs.video import Extract
from vtgbench.registry import Catalog
from vtgbench.reports.document import counted


def extract(arguments: Sequence[str]) -> Reply:
    """Cache or export a backbone's features."""
    catalog = Catalog()
    settings = single(read_arguments(arguments), catalog, Extract).settings

    from vtgbench.harness.launch.extract import extract_features  # after the settings, so that a slip shows at once

    if (found := extract_features(settings, catalog)) is None:
        raise SystemExit(0)  # a worker other than the first has nothing to print
    cached = counted(found.videos, "video")
    lines = [f"{found.backbone}: {cached} in the cache, {found.extracted:,} of them from this process."]
    if found.failed or found.missing:
        lines.append(f"{found.failed:,} could not be read, and {found.missing:,} are missing.")
    export = settings.export if found.videos else None
    if export:
        lines.append(f"Exported to {export}")
    errors = [UserError(*found.problems)] if found.problems else []
    return Reply(vars(found) | {"export": export}, "\n".join(lines), errors)

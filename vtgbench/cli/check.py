"""`vtgbench check`."""

from collections.abc import Sequence

from tabulate import tabulate

from vtgbench.api import UserError
from vtgbench.cli.reply import Reply
from vtgbench.configs.grid import single
from vtgbench.configs.settings import Check
from vtgbench.configs.sources import read_arguments
from vtgbench.harness.identity import safe_name
from vtgbench.harness.survey import survey
from vtgbench.registry import Catalog
from vtgbench.reports.moments import FORMATS, plot_moments


def check(arguments: Sequence[str]) -> Reply:
    catalog = Catalog()
    settings = single(read_arguments(arguments), catalog, Check).settings
    name = str(settings.data.name)
    plot = settings.plot or settings.out / f"{safe_name(name)}-moments.png"
    if plot.suffix.lower() not in FORMATS:
        raise UserError(f"plot= takes a file ending in {', '.join(FORMATS)}.")
    found = survey(settings, catalog)

    rows = [
        {"split": split} | {key.replace("_", " "): n for key, n in counts.items()}
        for split, counts in found.counts.items()
    ]
    lines = [tabulate(rows, "keys", intfmt=","), "\n".join(found.notes)]
    moments = {
        split.name: [
            (start / split.videos[query.video].duration, end / split.videos[query.video].duration)
            for query in split.queries
            for start, end in query.windows
        ]
        for split in found.splits
        if split.labelled
    }
    if moments:
        plot_moments(moments, f"Where the moments of {name} lie", plot)
        lines.append(f"Plot: {plot}")
    value = {"splits": found.counts, "shared": found.shared, "notes": found.notes, "problems": found.problems}
    errors = [UserError(*found.problems)] if found.problems else []
    return Reply(value | {"plot": plot if moments else None}, "\n\n".join(filter(None, lines)), errors)

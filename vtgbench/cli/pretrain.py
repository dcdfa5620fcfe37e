"""`vtgbench pretrain`."""

import logging
import os
from collections.abc import Sequence

from vtgbench.api.hooks import PROJECT
from vtgbench.cli.reply import Reply
from vtgbench.configs.grid import expand
from vtgbench.configs.settings import Pretrain
from vtgbench.configs.sources import read_arguments
from vtgbench.registry import Catalog


def pretrain(arguments: Sequence[str]) -> Reply:
    """Pre-train a backbone, and write its encoder to a file."""
    catalog, entries = Catalog(), read_arguments(arguments)
    sweep = [config.settings for config in expand(entries, catalog, Pretrain)]
    if int(os.environ.get("RANK", 0)):
        logging.getLogger(PROJECT).setLevel(logging.WARNING)

    from vtgbench.harness.launch import pretrain as command  # after the settings, so that a slip shows at once

    if (records := command.pretrain(sweep, catalog, corpus_named="backbone.corpus" in entries)) is None:
        raise SystemExit(0)  # the first process speaks for all
    lines = (
        f"{each['label']}, {each['videos']:,} videos. Use it with backbone.weights={each['file']}" for each in records
    )
    return Reply(records, "\n".join(lines))

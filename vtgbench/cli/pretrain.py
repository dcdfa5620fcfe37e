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
    catalog = Catalog()
    cells = expand(read_arguments(arguments), catalog, Pretrain)
    if int(os.environ.get("RANK", 0)):
        logging.getLogger(PROJECT).setLevel(logging.WARNING)

    from vtgbench.harness.launch import pretrain as command  # after the settings, so that a slip in them shows at once

    if (records := command.pretrain([cell.settings for cell in cells], catalog)) is None:
        raise SystemExit(0)  # the first process speaks for all
    lines = (
        f"{each['label']}, {each['videos']:,} videos. Use it with backbone.weights={each['file']}" for each in records
    )
    return Reply(records, "\n".join(lines))

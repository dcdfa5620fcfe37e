"""`vtgbench list`."""

from collections.abc import Sequence

from tabulate import tabulate

from vtgbench.api.errors import UserError, suggestion
from vtgbench.api.hooks import KINDS
from vtgbench.cli.reply import Reply
from vtgbench.registry import Catalog


def listing(arguments: Sequence[str]) -> Reply:
    if unknown := [argument for argument in arguments if argument not in KINDS]:
        raise UserError(f"list takes {', '.join(KINDS)} or nothing. {suggestion(unknown[0], KINDS)}")
    catalog = Catalog()
    names = {kind: catalog.names(kind) for kind in KINDS if kind in arguments or not arguments}
    return Reply(names, tabulate([(kind, ", ".join(found)) for kind, found in names.items()], tablefmt="plain"))

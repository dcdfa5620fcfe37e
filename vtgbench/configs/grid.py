"""Expands the user's settings into the cells of a sweep."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from vtgbench.configs.resolve import Plugins, Resolver, RunConfig, Schema
from vtgbench.configs.schema import takes_list
from vtgbench.configs.sources import Entries, Entry
from vtgbench.configs.suites import Grid, excluded
from vtgbench.errors import Problems, UserError, suggestion

MAX_CELLS = 10_000


def expand(user: Entries, plugins: Plugins, schema: type[Schema]) -> list[RunConfig[Schema]]:
    """The grid, with the last key given varying fastest. A key applies to the cells that take it."""
    return expand_grids([Grid(user)], plugins, schema)


def expand_grids(grids: Sequence[Grid], plugins: Plugins, schema: type[Schema]) -> list[RunConfig[Schema]]:
    """One grid after another. A cell that several have comes once."""
    # A YAML list is one value where the setting takes a list, and a sweep elsewhere. Only the schemas
    # tell which, so the first pass sweeps over every list in order to meet them all.
    user = [item for grid in grids for item in grid.entries.items()]
    types, cells, problems = _resolve(grids, plugins, schema, {})
    if any(_is_list(entry) and takes_list(types.get(key)) for key, entry in user):
        types, cells, problems = _resolve(grids, plugins, schema, types)
    for key, entry in user if types else ():
        # A suite's settings for a plugin stay in its file when the user picks another plugin.
        if key not in types and not any(key in grid.optional for grid in grids):
            problems.append(f"{entry.where}Nothing here takes {key}. {suggestion(key, types)}")
    problems.check()
    if not cells:
        raise UserError("The exclusions leave no cell to run.")
    return list({repr(cell.settings): cell for cell in cells}.values())


def single(user: Entries, plugins: Plugins, schema: type[Schema]) -> RunConfig[Schema]:
    """For a command that does not sweep."""
    first, *others = expand(user, plugins, schema)
    if others:
        key = next(key for key, value in first.values.items() if others[0].values.get(key) != value)
        raise UserError(f"This command takes one value of {key}. If the comma is part of it, write \"{key}='a,b'\".")
    return first


def _resolve(
    grids: Sequence[Grid], plugins: Plugins, schema: type, known: dict[str, Any]
) -> tuple[dict[str, Any], list[RunConfig], Problems]:
    types: dict[str, Any] = {}
    cells, problems, complete = [], Problems(), True
    for entries in _combinations(grids, known):
        resolver = Resolver(entries, plugins, schema)
        with problems.caught():
            cells.append(resolver.resolve())
        complete &= bool(resolver.types)
        types |= resolver.types
    return types if complete else {}, cells, problems


def _combinations(grids: Sequence[Grid], types: dict[str, Any]) -> Iterator[Entries]:
    axes = [[_alternatives(key, entry, types.get(key)) for key, entry in grid.entries.items()] for grid in grids]
    if (size := sum(math.prod(map(len, each)) for each in axes)) > MAX_CELLS:
        raise UserError(f"This sweep has {size:,} cells, and the limit is {MAX_CELLS:,}. Split it.")
    for grid, each in zip(grids, axes, strict=True):
        cells = (dict(zip(grid.entries, choice, strict=True)) for choice in itertools.product(*each))
        yield from (cell for cell in cells if not excluded(cell, grid.exclusions))


def _alternatives(key: str, entry: Entry, declared: Any) -> list[Entry]:
    """An empty list stays one value, for its setting to accept or refuse."""
    if isinstance(entry.value, str) or not entry.value or (_is_list(entry) and takes_list(declared)):
        return [entry]
    return [replace(entry, value=value, sweep=False) for value in entry.value]


def _is_list(entry: Entry) -> bool:
    return not entry.sweep and isinstance(entry.value, tuple) and all(isinstance(x, str) for x in entry.value)

"""Expands the user's settings into the cells of a sweep."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vtgbench.api.errors import Problems, UserError, suggestion
from vtgbench.configs.resolve import Cell, Plugins, Resolver
from vtgbench.configs.schema import takes_list
from vtgbench.configs.sources import Entries, Entry

MAX_CELLS = 10_000


def expand(user: Entries, plugins: Plugins) -> list[Cell]:
    """The grid, with the last key given varying fastest. A key applies to the cells that take it."""
    # A YAML list is one value where the setting takes a list, and a sweep elsewhere. Only the schemas
    # tell which, so the first pass sweeps over every list in order to meet them all.
    types, cells, problems = _resolve(user, plugins, {})
    if any(_is_list(entry) and takes_list(types.get(key)) for key, entry in user.items()):
        types, cells, problems = _resolve(user, plugins, types)
    if types:
        for key, entry in user.items():
            if key not in types:
                problems.append(f"{entry.where}Nothing in this run takes {key}. {suggestion(key, types)}")
    problems.check()
    return list({repr(cell.settings): cell for cell in cells}.values())


def _resolve(user: Entries, plugins: Plugins, known: dict[str, Any]) -> tuple[dict[str, Any], list[Cell], Problems]:
    types: dict[str, Any] = {}
    cells, problems, complete = [], Problems(), True
    for entries in _combinations(user, known):
        resolver = Resolver(entries, plugins)
        with problems.caught():
            cells.append(resolver.resolve())
            problems += resolver.problems
        complete &= bool(resolver.types)
        types |= resolver.types
    return types if complete else {}, cells, problems


def _combinations(user: Entries, types: dict[str, Any]) -> Iterator[Entries]:
    axes = [_alternatives(key, entry, types.get(key)) for key, entry in user.items()]
    if (size := math.prod(map(len, axes))) > MAX_CELLS:
        raise UserError(f"This sweep has {size:,} cells, and the limit is {MAX_CELLS:,}. Split it.")
    return (dict(zip(user, choice, strict=True)) for choice in itertools.product(*axes))


def _alternatives(key: str, entry: Entry, declared: Any) -> list[Entry]:
    if isinstance(entry.value, str):
        return [entry]
    if not entry.value:
        raise UserError(f"{entry.where}{key} has no value.")
    if _is_list(entry) and takes_list(declared):
        return [entry]
    return [replace(entry, value=value, sweep=False) for value in entry.value]


def _is_list(entry: Entry) -> bool:
    return not entry.sweep and isinstance(entry.value, tuple) and all(isinstance(x, str) for x in entry.value)

"""Expands the user's settings into the runs of a sweep."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from vtgbench.configs.recipes import Plugins
from vtgbench.configs.resolve import Resolver, RunConfig, Schema, unknown_setting
from vtgbench.configs.schema import list_depth
from vtgbench.configs.sources import Entries, Entry, Raw
from vtgbench.configs.suites import Grid, excluded
from vtgbench.errors import Problems, UserError

MAX_RUNS = 10_000

Types = dict[str, Any]  # the declared type of each setting


def expand(user: Entries, plugins: Plugins, schema: type[Schema]) -> list[RunConfig[Schema]]:
    """Return the runs of one grid, with the last key varying fastest. A key applies to the runs that take it."""
    return expand_grids([Grid(user)], plugins, schema)


def expand_grids(grids: Sequence[Grid], plugins: Plugins, schema: type[Schema]) -> list[RunConfig[Schema]]:
    """Return the runs of one grid after another. A run that several grids have comes once."""
    user = [item for grid in grids for item in grid.entries.items()]
    # A YAML list is one value where the setting takes a list, and a sweep elsewhere. Only the plugins' schemas tell
    # which, so a list of unknown type is swept, and the runs are resolved again if that turns out to be wrong.
    known = _types_of_first_runs(grids, plugins, schema)
    types, configs, problems = _resolve(_combinations(grids, known), plugins, schema)
    if any(_is_one_list(entry, types.get(key)) != _is_one_list(entry, known.get(key)) for key, entry in user if types):
        types, configs, problems = _resolve(_combinations(grids, types), plugins, schema)
    for key, entry in user if types else ():
        # A suite's settings for a plugin stay in its file when the user picks another plugin.
        if key not in types and not any(key in grid.optional for grid in grids):
            problems.append(unknown_setting(key, entry, types))
    problems.check()
    if not configs:
        raise UserError("The exclusions leave nothing to run.")
    return list({repr(config.settings): config for config in configs}.values())


def single(user: Entries, plugins: Plugins, schema: type[Schema]) -> RunConfig[Schema]:
    """Resolve the settings of a command that does not sweep."""
    first, *others = expand(user, plugins, schema)
    if others:
        key = next(key for key, value in first.values.items() if others[0].values.get(key) != value)
        raise UserError(f"This command takes one value of {key}. If the comma is part of it, write \"{key}='a,b'\".")
    return first


def _types_of_first_runs(grids: Sequence[Grid], plugins: Plugins, schema: type) -> Types:
    types: Types = {}
    for grid in grids:
        if any(isinstance(entry.value, tuple) and not entry.sweep for entry in grid.entries.values()):
            first = {key: _alternatives(entry, None)[0] for key, entry in grid.entries.items()}
            resolver = Resolver(first, plugins, schema)
            with suppress(UserError):
                resolver.resolve()
            types |= resolver.types
    return types


def _resolve(runs: Iterable[Entries], plugins: Plugins, schema: type) -> tuple[Types, list[RunConfig], Problems]:
    """Resolve each run. The types are empty if some run's plugins could not be told."""
    types: Types = {}
    configs, problems, complete = [], Problems(), True
    for entries in runs:
        resolver = Resolver(entries, plugins, schema)
        with problems.caught():
            configs.append(resolver.resolve())
        complete &= bool(resolver.types)
        types |= resolver.types
    return types if complete else {}, configs, problems


def _combinations(grids: Sequence[Grid], types: Types) -> Iterator[Entries]:
    axes = [[_alternatives(entry, types.get(key)) for key, entry in grid.entries.items()] for grid in grids]
    if (size := sum(math.prod(map(len, each)) for each in axes)) > MAX_RUNS:
        raise UserError(f"This sweep has {size:,} runs, and the limit is {MAX_RUNS:,}. Split it.")
    for grid, each in zip(grids, axes, strict=True):
        runs = (dict(zip(grid.entries, choice, strict=True)) for choice in itertools.product(*each))
        yield from (run for run in runs if not excluded(run, grid.exclusions))


def _alternatives(entry: Entry, declared: Any) -> list[Entry]:
    """Return the values that an entry sweeps over. An empty list is one value, for its setting to accept or refuse."""
    if isinstance(entry.value, str) or not entry.value or _is_one_list(entry, declared):
        return [entry]
    return [replace(entry, value=value, sweep=False) for value in entry.value]


def _is_one_list(entry: Entry, declared: Any) -> bool:
    return not entry.sweep and 0 < _depth(entry.value) <= list_depth(declared)


def _depth(value: Raw) -> int:
    return 0 if isinstance(value, str) else 1 + max(map(_depth, value), default=0)

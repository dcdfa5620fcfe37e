"""Suites: several grids, with named variants and exclusions."""

from dataclasses import dataclass
from pathlib import Path

from vtgbench.configs.recipes import override, under
from vtgbench.configs.schema import convert
from vtgbench.configs.sources import DOT, Entries, Entry, read_yaml
from vtgbench.errors import UserError, suggestion, unknown

FOLDER = Path(__file__).with_name("suites")
SECTIONS = ("grids.", "variants.", "exclude.", "small.")


@dataclass(frozen=True)
class Grid:
    """Settings whose lists are swept, and the combinations to leave out."""

    entries: Entries
    exclusions: tuple[Entries, ...] = ()
    optional: frozenset[str] = frozenset()  # keys that need no run to take them


def suite_names() -> list[str]:
    """Return the names of the built-in suites."""
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def grids_of(stored: Entries, typed: Entries) -> list[Grid]:
    """Return a grid for each variant of each chosen grid of a suite, or the one grid of plain settings.

    Later ones override: a file's settings, a grid's, the `small` ones, those typed, and last a variant's, so that its
    name stays true.
    """
    stored, typed = dict(stored), dict(typed)
    suite, chosen, small = (typed.pop(key, stored.pop(key, None)) for key in ("suite", "grid", "small"))
    given = stored.keys() | typed.keys()
    if suite:
        stored = _suite(suite) | stored
    shipped = suite is not None and suite.value in suite_names()
    is_small = bool(small and convert("small", small, bool))
    if is_small and not any("small" in key.split(".") for key in stored):
        raise UserError("small=true needs a suite with a 'small' section.")
    parts = _named(stored, "grids")
    names = list(parts) if chosen is None else _values(chosen)
    if absent := [name for name in names if name not in parts]:
        raise UserError(f"There is no grid '{absent[0]}'. Known: {', '.join(parts) or 'none, without a suite'}.")

    def layers(*sections: Entries) -> list[Entries]:
        return [*map(_own, sections), *(under(section, "small") for section in sections if is_small)]

    grids = []
    for part in [parts[name] for name in names] or [{}]:
        base = _merge(layers(stored, part))
        base = _merge([base, typed]) if suite else base | typed
        exclusions = (*_named(stored, "exclude").values(), *_named(part, "exclude").values())
        for name, variant in (_named(part, "variants") or _named(stored, "variants") or {"": {}}).items():
            named = {"variant": Entry(name)} if variant else {}  # one that changes nothing is the plain run
            entries = _merge([base, named, *layers(variant)])
            if parts:  # runs that differ only in their seed follow one another, and so share their features
                entries = dict(sorted(entries.items(), key=lambda item: (item[0] != "data", item[0] == "seed")))
            grids.append(Grid(entries, exclusions, frozenset(entries.keys() - given if shipped else ())))
    keys = {key for grid in grids for key in grid.entries}
    for key, entry in (item for grid in grids for rule in grid.exclusions for item in rule.items()):
        if key not in keys:
            raise UserError(
                f"{entry.where}An exclusion names {key}, which no grid sets. {suggestion(key, keys)}".strip()
            )
    return grids


def excluded(run: Entries, exclusions: tuple[Entries, ...]) -> bool:
    """Return whether a run has all the values of some exclusion."""
    return any(all(key in run and run[key].value in _values(rule[key]) for key in rule) for rule in exclusions if rule)


def _values(entry: Entry) -> list[str]:
    return [entry.value] if isinstance(entry.value, str) else [str(value) for value in entry.value]


def _suite(entry: Entry) -> Entries:
    name = convert("suite", entry, str)
    if name in suite_names():
        return read_yaml(FOLDER / f"{name}.yaml")
    if not (path := Path(name).expanduser()).is_file():
        raise UserError(unknown("suite", name, suite_names()))
    return read_yaml(path)


def _own(entries: Entries) -> Entries:
    return {key: entry for key, entry in entries.items() if not key.startswith(SECTIONS)}


def _named(entries: Entries, section: str) -> dict[str, Entries]:
    inside = under(entries, section)
    for key, entry in inside.items():
        if "." not in key and entry.value:
            raise UserError(f"{entry.where}Each item of '{section}' should hold settings, as 'key: value'.")
    names = dict.fromkeys(key.partition(".")[0] for key in inside)
    return {name.replace(DOT, "."): under(inside, name) for name in names}


def _merge(layers: list[Entries]) -> Entries:
    merged: Entries = {}
    for layer in layers:
        # Narrowing a sweep of plugins to some of them keeps their settings.
        narrowed = {k: e for k, e in layer.items() if k in merged and set(_values(e)) & set(_values(merged[k]))}
        merged = override(merged | narrowed, layer)
    return merged

"""Recipes: YAML files of the settings that suit a plugin, with sections for one dataset or protocol."""

import re
from collections.abc import Sequence
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from vtgbench.api.hooks import Kind
from vtgbench.api.task import Task
from vtgbench.configs.schema import convert, parameters
from vtgbench.configs.sources import Entries, read_yaml
from vtgbench.errors import UserError, unknown

DEFAULTS = Path(__file__).with_name("defaults.yaml")
DEMO = Path(__file__).with_name("demo.yaml")
BUILT_IN = Path(__file__).with_name("recipes")
SECTION = re.compile(r"(?:(?:datasets|protocols|supervision)\.[^.]+\.|imported\.)")
SECTIONS = re.compile(f"^{SECTION.pattern}+")  # a section may have sections of its own


class Plugins(Protocol):
    """What resolving settings needs of the registry's `Catalog`."""

    def names(self, kind: Kind) -> list[str]:
        """Return the names of a kind's plugins."""

    def task(self, name: str) -> Task:
        """Return the task of this name."""

    def load(self, kind: Kind, name: str) -> Any:
        """Return a plugin's class."""

    def recipe(self, kind: Kind, name: str) -> Path | None:
        """Return a plugin's own recipe."""

    def parent_recipes(self, kind: Kind, name: str) -> list[tuple[type, Path]]:
        """Return the recipes of the plugins that it extends."""

    def __hash__(self) -> int: ...


class RecipeFile(NamedTuple):
    """One file of a plugin's recipe."""

    path: Path
    entries: Entries
    unused: tuple[str, ...] = ()  # the settings of an inherited file that the plugin does not take


Recipe = tuple[RecipeFile, ...]  # each file overrides those before it


@lru_cache(64)
def recipe_of(plugins: Plugins, kind: Kind, name: str) -> Recipe:
    """Return a plugin's recipe. It builds on its parent classes', unless `extends:` names a built-in one or `none`."""
    plugin, own = plugins.load(kind, name), plugins.recipe(kind, name)
    recipe: Recipe = ()
    for owner, path in [(plugin, own), *plugins.parent_recipes(kind, name)]:
        files, base = _read_extended(path) if path else ((), None)
        if owner is not plugin:
            files = tuple(_inherit(file, kind, plugin, owner) for file in files)
        recipe = (*files, *recipe)
        if base is not None:
            return (*(_inherit(file, kind, plugin, None) for file in base), *recipe)
    return recipe


def _read_extended(path: Path, children: tuple[Path, ...] = ()) -> tuple[Recipe, Recipe | None]:
    """Return a file after the files that it extends, and the recipe that they name in place of the parent class's."""
    entries = read_yaml(path)
    extends = entries.pop("extends", None)
    file = RecipeFile(path, entries)
    if extends is None:
        return (file,), None
    if (name := convert("extends", extends, str | None)) is None:
        return (file,), ()
    chain, parent = (*children, path.resolve()), path.parent / name
    if parent.resolve() in chain:
        raise UserError(f"{extends.where}Extending {name} leads back to this file. Remove one of the 'extends' lines.")
    if parent.is_file():
        files, base = _read_extended(parent, chain)
        return (*files, file), base
    known = sorted(each.stem for each in BUILT_IN.glob("*.yaml"))
    if name not in known:
        raise UserError(f"{extends.where}{unknown('recipe', name, known)} A file beside this one would do too.")
    files, base = _read_extended(BUILT_IN / f"{name}.yaml")
    return (file,), (*(base or ()), *files)


def _inherit(file: RecipeFile, kind: Kind, plugin: type, parent: type | None) -> RecipeFile:
    """Fit a file that was written for another plugin, which is `parent` if that is known.

    It loses the settings that `plugin` does not take, and outside its sections those that `plugin` gives a new default.
    """
    defaults = {parameter.key: parameter.default for parameter in parameters(plugin)}
    parents = {parameter.key: parameter.default for parameter in parameters(parent)} if parent else {}
    entries, unused = {}, []
    for key, entry in file.entries.items():
        setting = SECTIONS.sub("", key)
        group, _, rest = setting.partition(".")
        name = rest.partition(".")[0]
        is_plugins = group == kind and name and (parent is None or name in parents)
        if is_plugins and name not in defaults:
            unused.append(setting)
        elif not (is_plugins and parent and key == setting and defaults[name] != parents[name]):
            entries[key] = entry
    return RecipeFile(file.path, entries, tuple(unused))


def apply_sections(layers: Sequence[Entries], datasets: Sequence[str], sections: Sequence[str]) -> Entries:
    """Merge a recipe's files: what always applies, then their sections for the dataset, then the other `sections`.

    Each file gives its section for the first of `datasets` that it has one for.
    """
    general = [{key: entry for key, entry in layer.items() if not SECTION.match(key)} for layer in layers]
    result: Entries = reduce(override, general, {})
    for_dataset = [_first_under(layer, [f"datasets.{name}" for name in datasets]) for layer in layers]
    for parts in [for_dataset, *([under(layer, name) for layer in layers] for name in sections)]:
        if any(parts):
            result = override(result, apply_sections(parts, datasets, sections))
    return result


def _first_under(entries: Entries, parents: Sequence[str]) -> Entries:
    return next((found for parent in parents if (found := under(entries, parent))), {})


def under(entries: Entries, parent: str) -> Entries:
    """Return the entries below a key, without that key in their names."""
    prefix = parent + "."
    return {key.removeprefix(prefix): entry for key, entry in entries.items() if key.startswith(prefix)}


def override(lower: Entries, upper: Entries) -> Entries:
    """Lay `upper` over `lower`. Naming another plugin also drops the settings of the one that it replaces."""
    replaced = tuple(f"{key}." for key in lower.keys() & upper.keys() if lower[key].value != upper[key].value)
    return {key: entry for key, entry in lower.items() if not key.startswith(replaced)} | upper

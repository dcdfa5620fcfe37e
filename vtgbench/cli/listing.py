"""`vtgbench list`."""

import inspect
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from tabulate import tabulate

from vtgbench.api.hooks import KINDS, Kind
from vtgbench.cli.reply import Reply
from vtgbench.errors import UserError, suggestion
from vtgbench.registry import Catalog

NAMES_WIDTH = 70


def listing(arguments: Sequence[str]) -> Reply:
    """List the plugins' names, or one plugin's settings and recipe."""
    if unknown := [argument for argument in arguments if argument.partition("=")[0] not in KINDS]:
        near = suggestion(unknown[0].partition("=")[0], KINDS)
        raise UserError(f"list takes {', '.join(KINDS)}, KIND=NAME or nothing. {near}".strip())
    if not any("=" in argument for argument in arguments):
        return _names(Catalog(), [kind for kind in KINDS if kind in arguments or not arguments])
    if len(arguments) > 1:
        raise UserError("list shows the settings of one plugin at a time: list head=NAME.")
    key, _, name = arguments[0].partition("=")
    return _settings(Catalog(), next(kind for kind in KINDS if kind == key), name)


def _names(catalog: Catalog, kinds: Sequence[Kind]) -> Reply:
    by_origin = defaultdict(list)
    for kind in kinds:
        offers = catalog.offers(kind)
        for offer in offers:
            name = offer.registration.name
            clash = sum(other.registration.name == name for other in offers) > 1
            by_origin[kind, offer.origin].append(f"{name} (clashes)" if clash else name)
    rows = [(kind, ", ".join(names), origin) for (kind, origin), names in by_origin.items()]
    table = tabulate(rows, ["kind", "names", "origin"], maxcolwidths=[None, NAMES_WIDTH, None], break_on_hyphens=False)
    return Reply({kind: catalog.names(kind) for kind in kinds}, f"{table}\n\nlist KIND=NAME shows a plugin's settings.")


def _settings(catalog: Catalog, kind: Kind, name: str) -> Reply:
    # These import pydantic, which is slow.
    from vtgbench.configs.manual import recipe_sections, settings_of
    from vtgbench.configs.recipes import recipe_of

    plugin, offer, recipe = catalog.load(kind, name), catalog.offer(kind, name), recipe_of(catalog, kind, name)
    settings, sections = settings_of(plugin, kind, recipe), recipe_sections(recipe)
    described = [each for each in (plugin, vars(plugin).get("__init__")) if each and each.__doc__]
    about = [inspect.cleandoc(str(each.__doc__)) for each in described]
    inherited = [file.path.name for file in recipe if file.path != catalog.recipe(kind, name)]
    unused = sorted({key for file in recipe for key in file.unused})
    rows = [
        (key, "required" if each["required"] else _typed(each["default"]), each["type"])
        for key, each in settings.items()
    ]
    table = tabulate(rows, ["setting", "default", "type"], disable_numparse=True) if rows else "It has no settings."
    lines = [f"{kind}={name}, from {offer.origin}", *about, table]
    if inherited:
        left_out = f", without the settings that it does not take: {', '.join(unused)}" if unused else ""
        lines.append(f"Its recipe builds on {' and '.join(inherited)}{left_out}.")
    for section, entries in sections.items():
        if shown := [f"{key}={_typed(entry)}" for key, entry in entries.items() if section or key not in settings]:
            lines.append(f"Its recipe{f', under {section},' if section else ''} sets: {' '.join(shown)}")
    value = {"kind": kind, "name": name, "origin": offer.origin, "about": "\n\n".join(about), "settings": settings}
    return Reply(value | {"recipe": sections, "inherits": inherited, "unused": unused}, "\n\n".join(lines))


def _typed(value: Any) -> str:
    """Return a value as it would be written after `key=`."""
    if isinstance(value, list):
        return f"[{','.join(map(_typed, value))}]"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)

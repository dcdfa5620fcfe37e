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
    if unknown := [argument for argument in arguments if argument.partition("=")[0] not in KINDS]:
        raise UserError(f"list takes {', '.join(KINDS)}, KIND=NAME or nothing. {suggestion(unknown[0], KINDS)}")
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
    from vtgbench.configs.manual import recipe_sections, settings_of  # pydantic is slow to import

    plugin, offer, recipe = catalog.load(kind, name), catalog.offer(kind, name), catalog.recipe(kind, name)
    settings, sections = settings_of(plugin, kind, recipe), recipe_sections(recipe)
    described = [each for each in (plugin, vars(plugin).get("__init__")) if each and each.__doc__]
    about = [inspect.cleandoc(str(each.__doc__)) for each in described]
    value: dict[str, Any] = {"kind": kind, "name": name, "origin": offer.origin, "about": "\n\n".join(about)}
    rows = [
        (key, "required" if each["required"] else _typed(each["default"]), each["type"])
        for key, each in settings.items()
    ]
    lines = [f"{kind}={name}, from {offer.origin}", *about]
    lines.append(
        tabulate(rows, ["setting", "default", "type"], disable_numparse=True) if rows else "It has no settings."
    )
    for section, entries in sections.items():
        if shown := [f"{key}={_typed(entry)}" for key, entry in entries.items() if section or key not in settings]:
            lines.append(f"Its recipe{f', under {section},' if section else ''} sets: {' '.join(shown)}")
    return Reply(value | {"settings": settings, "recipe": sections}, "\n\n".join(lines))


def _typed(value: Any) -> str:
    """As it would be written after key=."""
    if isinstance(value, list):
        return f"[{','.join(map(_typed, value))}]"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)

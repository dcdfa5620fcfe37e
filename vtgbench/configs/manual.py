"""Describes a plugin's settings and recipe, for `vtgbench list`."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from vtgbench.api import Choice
from vtgbench.configs.recipes import SECTION, Recipe, apply_sections, override
from vtgbench.configs.resolve import REFERENCE
from vtgbench.configs.schema import REQUIRED, convert, parameters, plain
from vtgbench.configs.sources import Entries

BOUNDS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}


def settings_of(plugin: type, kind: str, recipe: Recipe) -> dict[str, dict[str, Any]]:
    """Return each setting's type and default. The recipe's value, where there is one, is the default."""
    entries = apply_sections([file.entries for file in recipe], [], [])
    found = {}
    for key, declared, shown, default in _walk(plugin, f"{kind}.", None):
        if key not in entries:
            value = default
        elif reference := REFERENCE.fullmatch(str(entries[key].value)):
            value = f"as {reference[1].replace('|', ' or ')}, else {default}"
        else:
            value = convert(key, entries[key], declared)
        required = value is REQUIRED
        found[key] = {"type": shown, "default": None if required else plain(value), "required": required}
    return found


def _walk(target: type, prefix: str, defaults: Any) -> Iterator[tuple[str, Any, str, Any]]:
    """Yield each setting's key, type, the type's name and default."""
    for parameter in parameters(target):
        key = prefix + parameter.key
        default = parameter.default if defaults is None else getattr(defaults, parameter.name)
        if isinstance(default, Choice):
            yield key, str, " | ".join([f"a {default.kind} plugin", *default.keywords]), default.name
        elif dataclasses.is_dataclass(default):
            yield from _walk(type(default), f"{key}.", default)
        else:
            yield key, parameter.type, _type_name(parameter.type), default


def _type_name(declared: Any) -> str:
    origin, arguments = get_origin(declared), get_args(declared)
    if origin is Annotated:
        limits = ((sign, getattr(note, name, None)) for note in arguments[1:] for name, sign in BOUNDS.items())
        bounds = ", ".join(f"{sign} {limit}" for sign, limit in limits if limit is not None)
        return f"{_type_name(arguments[0])} {bounds}".strip()
    if origin is Literal:
        return " | ".join(map(str, arguments))
    if origin in (Union, UnionType):
        return " | ".join(map(_type_name, arguments))
    if origin in (list, tuple):
        return f"[{', '.join('...' if each is ... else _type_name(each) for each in arguments)}]"
    return "none" if declared is NoneType else getattr(declared, "__name__", str(declared)).lower()


def recipe_sections(recipe: Recipe) -> dict[str, dict[str, Any]]:
    """Return a recipe's values by section. The section "" holds those that always apply, and comes first."""
    sections: dict[str, dict[str, Any]] = defaultdict(dict)
    merged: Entries = reduce(override, (file.entries for file in recipe), {})
    for key, entry in merged.items():
        section = match[0] if (match := SECTION.match(key)) else ""
        sections[section.removesuffix(".")][key.removeprefix(section)] = plain(entry.value)
    return dict(sorted(sections.items(), key=lambda item: bool(item[0])))

"""Reads a schema off a constructor or dataclass, and converts text to the declared types."""

import dataclasses
import inspect
import math
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, EnumType
from functools import cache
from pathlib import Path
from types import NoneType, SimpleNamespace
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from vtgbench.configs.sources import Entry, Raw, is_none
from vtgbench.errors import UserError

REQUIRED = inspect.Parameter.empty
LISTS = (list, tuple, set, frozenset, Sequence)


class Parameter(NamedTuple):
    """One setting of a command or plugin."""

    name: str  # in Python
    key: str  # as the user types it
    type: Any
    default: Any
    incidental: bool = False  # it changes where or how fast a run goes, never its outcome


@cache
def parameters(target: type) -> tuple[Parameter, ...]:
    """Return a dataclass's fields, or a constructor's keyword-only arguments and those it passes on as **kwargs."""
    if dataclasses.is_dataclass(target):
        types = get_type_hints(target, include_extras=True)
        return tuple(
            Parameter(f.name, f.metadata.get("key", f.name), types[f.name], _default(f), not f.compare)
            for f in dataclasses.fields(target)
        )
    found: dict[str, Parameter] = {}
    for owner in target.__mro__[:-1]:
        if (constructor := vars(owner).get("__init__")) is None:
            continue
        try:
            types = get_type_hints(constructor, include_extras=True)
        except NameError:  # the other arguments' types may be imported for type checkers only
            types = _settings_types(constructor)
        arguments = inspect.signature(constructor).parameters.values()
        for each in arguments:
            if each.kind is each.KEYWORD_ONLY:
                fallback = str if each.default in (REQUIRED, None) else type(each.default)
                key = each.name.removesuffix("_")  # `lambda_` is the setting `lambda`
                found.setdefault(key, Parameter(each.name, key, types.get(each.name, fallback), each.default))
        if all(each.kind is not each.VAR_KEYWORD for each in arguments):
            break
    return tuple(found.values())


def _settings_types(constructor: Any) -> dict[str, Any]:
    settings = inspect.getfullargspec(constructor).kwonlyargs
    declared = {name: hint for name, hint in constructor.__annotations__.items() if name in settings}
    try:
        return get_type_hints(SimpleNamespace(__annotations__=declared), constructor.__globals__, include_extras=True)
    except NameError as error:
        raise UserError(
            f"The settings of {constructor.__qualname__} in {inspect.getfile(constructor)} cannot be read: {error}. "
            "Import their types at the top of that file."
        ) from None


def _default(field: dataclasses.Field) -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    return REQUIRED if field.default is dataclasses.MISSING else field.default


@cache
def list_depth(declared: Any) -> float:
    """Return how many lists deep a value of this type may be: 0 for `int`, 1 for `tuple[int, ...] | None`."""
    if declared is Any or declared in LISTS:  # nothing is said about its items
        return math.inf
    return (get_origin(declared) in LISTS) + max(map(list_depth, get_args(declared)), default=0)


def convert(key: str, entry: Entry, declared: Any) -> Any:
    """Return an entry's value as the declared type, or raise a `UserError`."""
    raw, options, takes_list = entry.value, get_args(declared), list_depth(declared) > 0
    text = _unquoted(raw)
    may_unset = NoneType in options and not any(raw in get_args(option) for option in options)  # Literal["none"]
    if may_unset and is_none(raw):
        return None
    if raw == "" or (not raw and not takes_list):
        raise UserError(f"{entry.where}{key} has no value.")
    enums: list[Any] = [each for each in (declared, *options) if isinstance(each, EnumType)]
    readings = [member for enum in enums for member in enum if str(member) == text]  # as `plain` writes it
    readings += [text, (text,)] if takes_list and isinstance(raw, str) else [text]
    for reading in readings:
        try:
            return _expand(_adapter(declared).validate_python(reading))
        except PydanticUserError:
            raise UserError(f"{entry.where}{key} cannot be set: text cannot be read as {declared}.") from None
        except ValidationError as error:
            reason = error.errors()[0]["msg"].replace("Input should", "it should").split(", unable")[0]
    if may_unset and is_none(text):  # "none" in quotes, where it cannot be text
        return None
    shown = raw if isinstance(raw, str) else list(raw)
    raise UserError(f"{entry.where}{key} cannot be {shown!r}: {reason}.")


def plain(value: Any) -> Any:
    """Return a setting's value as JSON, as the user would type it."""
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    for kind in (bool, int, float):
        if isinstance(value, kind):
            return kind(value)  # YAML cannot write a subclass, such as NumPy's float64
    if isinstance(value, Enum) and isinstance(value, str):
        return value.value
    return None if value is None else str(value)


def _unquoted(raw: Raw) -> Any:
    return str(raw) if isinstance(raw, str) else tuple(map(_unquoted, raw))


@cache
def _adapter(declared: Any) -> TypeAdapter:
    return TypeAdapter(declared, config=ConfigDict(allow_inf_nan=False))


def _expand(value: Any) -> Any:
    """Expand the ~ of paths, which a shell leaves alone in `key=~/path`."""
    if isinstance(value, list | tuple):
        return type(value)(map(_expand, value))
    if isinstance(value, Path):
        with suppress(RuntimeError):  # no user has that name, so the file does
            return value.expanduser()
    return value

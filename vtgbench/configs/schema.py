"""Reads a schema off a constructor or dataclass, and converts text to the declared types."""

import dataclasses
import inspect
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from vtgbench.configs.sources import Entry
from vtgbench.errors import UserError

REQUIRED = inspect.Parameter.empty
NOTHING = ("", "~", "null", "none")


class Parameter(NamedTuple):
    name: str
    key: str
    type: Any
    default: Any
    incidental: bool = False  # it changes where or how fast a run goes, never its outcome


@cache
def parameters(target: type) -> tuple[Parameter, ...]:
    """A dataclass's fields, or a constructor's keyword-only arguments and those it passes on as **kwargs."""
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


def takes_list(declared: Any) -> bool:
    return (get_origin(declared) or declared) in (list, tuple) or any(map(takes_list, get_args(declared)))


def convert(key: str, entry: Entry, declared: Any) -> Any:
    raw = entry.value
    options = get_args(declared)
    is_word = any(raw in get_args(option) for option in options)  # "none" may be one of a Literal's
    if isinstance(raw, str) and raw.lower() in NOTHING and type(None) in options and not is_word:
        return None
    if raw == "" or (not raw and not takes_list(declared)):
        raise UserError(f"{entry.where}{key} has no value.")
    readings = [raw, (raw,)] if takes_list(declared) and isinstance(raw, str) else [raw]
    for reading in readings:
        try:
            return _expand(_adapter(declared).validate_python(reading))
        except PydanticUserError:
            raise UserError(f"{entry.where}{key} cannot be set: text cannot be read as {declared}.") from None
        except ValidationError as error:
            reason = error.errors()[0]["msg"].replace("Input should", "it should").split(", unable")[0]
    shown = raw if isinstance(raw, str) else list(raw)
    raise UserError(f"{entry.where}{key} cannot be {shown!r}: {reason}.")


def plain(value: Any) -> Any:
    """A setting's value as JSON, as the user would type it."""
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value if value is None or isinstance(value, bool | int | float | str) else str(value)


@cache
def _adapter(declared: Any) -> TypeAdapter:
    return TypeAdapter(declared, config=ConfigDict(allow_inf_nan=False))


def _expand(value: Any) -> Any:
    """A shell leaves the ~ of `key=~/path` alone."""
    if isinstance(value, list | tuple):
        return type(value)(map(_expand, value))
    return value.expanduser() if isinstance(value, Path) else value

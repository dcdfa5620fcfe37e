"""Resolves one cell of a sweep: defaults < recipes < the user's settings."""

import dataclasses
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from vtgbench.api import Choice
from vtgbench.api.hooks import Kind
from vtgbench.configs.recipes import DEFAULTS, override, read_recipe, under
from vtgbench.configs.schema import NOTHING, REQUIRED, Parameter, convert, parameters, plain
from vtgbench.configs.sources import Entries
from vtgbench.errors import Problems, UserError, suggestion

Schema = TypeVar("Schema")

MAX_NESTING = 4
REFERENCE = re.compile(r"\$\{([\w.|]+)\}")
SHOWN_ELSEWHERE = ("seed", "protocol")


class Plugins(Protocol):
    def names(self, kind: Kind) -> list[str]: ...
    def load(self, kind: Kind, name: str) -> Any: ...
    def recipe(self, kind: Kind, name: str) -> Path | None: ...


@dataclass
class RunConfig(Generic[Schema]):
    """One point of a sweep."""

    settings: Schema
    values: dict[str, Any]  # every setting, by dotted key
    overrides: dict[str, Any]  # the user's, where they differ from the recipes

    @property
    def plain_values(self) -> dict[str, Any]:
        return {key: plain(value) for key, value in self.values.items()}


class Resolver:
    """Walks a command's schema, which grows with each plugin that is named on the way."""

    def __init__(self, user: Entries, plugins: Plugins, schema: Any) -> None:
        self.user, self.plugins, self.schema = user, plugins, schema
        self.values: dict[str, Any] = {}
        self.overrides: dict[str, Any] = {}
        self.types: dict[str, Any] = {}
        self.problems = Problems()
        self.recipes: Entries = {}
        self.datasets: list[str] = []
        self.sections = [f"protocols.{user['protocol'].value if 'protocol' in user else 'clean'}"]
        if "weights" in user and str(user["weights"].value).lower() not in NOTHING:
            self.sections.append("imported")

    def resolve(self) -> RunConfig:
        """Raises with every mistake; `types` is empty then only if the main plugins could not be told."""
        names = {kind: self._required(kind) for kind in self.schema.required}
        self.problems.check()
        if "data" in names:
            self.datasets = [names["data"], self.plugins.load("data", names["data"]).family]
        trains = "head" in names
        if trains:
            self.sections.insert(0, f"supervision.{self.plugins.load('head', names['head']).supervision}")
            self.recipes = self._read(DEFAULTS)
        if "head" in self.user and (recipe := self.plugins.recipe("head", convert("head", self.user["head"], str))):
            self.recipes = override(self.recipes, self._read(recipe))
        values = self._fill(self.schema, "", None, 0)
        for key in self.recipes.keys() - self.types.keys() if trains else ():
            self.problems.append(f"{self.recipes[key].where}Unknown key {key}. {suggestion(key, self.types)}")
        self.problems.check()
        return RunConfig(self.schema(**values), self.values, self.overrides)

    def _read(self, recipe: Path, *datasets: str) -> Entries:
        return read_recipe(recipe, [*datasets, *self.datasets], self.sections)

    def _required(self, kind: Kind) -> str:
        with self.problems.caught():
            if kind not in self.user:
                raise UserError(f"Say which {kind} to use: {kind}={'|'.join(self.plugins.names(kind))}.")
            name = convert(kind, self.user[kind], str)
            self.plugins.load(kind, name)
            return name
        return ""

    def _fill(self, target: type, prefix: str, defaults: Any, depth: int) -> dict[str, Any]:
        values = {}
        for parameter in parameters(target):
            key = prefix + parameter.key
            default = parameter.default if defaults is None else getattr(defaults, parameter.name)
            with self.problems.caught():
                if isinstance(default, Choice):
                    values[parameter.name] = self._choose(key, default, depth)
                elif dataclasses.is_dataclass(default):
                    group: Any = type(default)
                    values[parameter.name] = group(**self._fill(group, key + ".", default, depth))
                else:
                    values[parameter.name] = self._value(key, parameter, default)
        return values

    def _value(self, key: str, parameter: Parameter, default: Any) -> Any:
        self.types[key] = parameter.type
        standard = self._standard(key, parameter, default)
        value = convert(key, self.user[key], parameter.type) if key in self.user else standard
        if value is REQUIRED:
            plugin = key.rpartition(".")[0]
            owner = f"{plugin}={self.values.get(plugin)}" if plugin else "This command"
            raise UserError(f"{owner} needs {key}=...")
        self.values[key] = value
        if value != standard and not parameter.incidental and key not in SHOWN_ELSEWHERE:
            self.overrides[key] = value
        return value

    def _standard(self, key: str, parameter: Parameter, default: Any) -> Any:
        """A recipe's `${a|b}` is the value of the first of those earlier settings that this cell has, if any."""
        if (entry := self.recipes.get(key)) is None:
            return default
        if reference := REFERENCE.fullmatch(str(entry.value)):
            return next((self.values[name] for name in reference[1].split("|") if name in self.values), default)
        return convert(key, entry, parameter.type)

    def _choose(self, key: str, default: Choice, depth: int) -> Choice:
        if depth > MAX_NESTING:
            raise UserError(f"{key}: plugins can be nested {MAX_NESTING} deep at most.")
        # A run's stored settings say `null` for a plugin that it did without.
        unset = default.name is None and key in self.user and self.user[key].value == "null" and key not in self.recipes
        declared = str | None if unset else str
        name = self._value(key, Parameter(key, key, declared, None, incidental=not depth), default.name)
        if key in self.recipes and key in self.user:
            self.recipes = override(self.recipes, {key: self.user[key]})
        if name is None or name in default.keywords:
            return dataclasses.replace(default, name=name)
        try:
            plugin = self.plugins.load(default.kind, name)
        except UserError:
            self.types |= {f"{key}.{rest}": Any for rest in under(self.user | self.recipes, key)}
            raise
        if default.kind != "head" and (recipe := self.plugins.recipe(default.kind, name)):
            # A plugin that is trained on a dataset of its own takes its recipe's section for that one.
            its_data = [p.key for p in parameters(plugin) if isinstance(p.default, Choice) and p.default.kind == "data"]
            named = [str(entry.value) for each in its_data if (entry := self.user.get(f"{key}.{each}"))]
            own = under(self._read(recipe, *named), default.kind)
            self.recipes = override({f"{key}.{rest}": entry for rest, entry in own.items()}, self.recipes)
        values = self._fill(plugin, key + ".", None, depth + 1)
        # Leaving defaults out keeps a plugin's digests, and so its caches, when it gains a setting.
        usual = {p.name: p.default for p in parameters(plugin) if not dataclasses.is_dataclass(p.default)}
        options = {name: value for name, value in values.items() if value != usual.get(name, REQUIRED)}
        return dataclasses.replace(default, name=name, options=options)

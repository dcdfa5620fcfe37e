"""Resolves one cell of a sweep: defaults < recipes < the user's settings."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from vtgbench.api import Choice
from vtgbench.api.errors import Problems, UserError, suggestion
from vtgbench.api.hooks import Kind
from vtgbench.configs.recipes import DEFAULTS, override, read_recipe, under
from vtgbench.configs.schema import REQUIRED, Parameter, convert, parameters
from vtgbench.configs.settings import Settings
from vtgbench.configs.sources import Entries

MAX_NESTING = 4
SHOWN_ELSEWHERE = ("seed", "protocol")


class Plugins(Protocol):
    def names(self, kind: Kind) -> list[str]: ...
    def load(self, kind: Kind, name: str) -> Any: ...
    def recipe(self, kind: Kind, name: str) -> Path | None: ...


@dataclass
class Cell:
    """One run of a sweep."""

    settings: Settings = field(default_factory=Settings)
    values: dict[str, Any] = field(default_factory=dict)  # every setting, by dotted key
    overrides: dict[str, Any] = field(default_factory=dict)  # the user's, where they differ from the recipes


class Resolver:
    """Walks the settings' schema, which grows with each plugin that is named on the way."""

    def __init__(self, user: Entries, plugins: Plugins) -> None:
        self.user, self.plugins = user, plugins
        self.cell = Cell()
        self.types: dict[str, Any] = {}
        self.problems = Problems()
        self.recipes: Entries = {}
        self.read_recipe: Callable[[Path], Entries]

    def resolve(self) -> Cell:
        """Raises if the plugins cannot be told; other mistakes are left in `problems`."""
        data, head = self._required("data"), self._required("head")
        self.problems.check()
        protocol = self.user["protocol"].value if "protocol" in self.user else Settings.protocol
        datasets = [data, self.plugins.load("data", data).family]
        sections = [f"supervision.{self.plugins.load('head', head).supervision}", f"protocols.{protocol}"]
        self.read_recipe = lambda path: read_recipe(path, datasets, sections)
        self.recipes = self.read_recipe(DEFAULTS)
        if recipe := self.plugins.recipe("head", head):
            self.recipes = override(self.recipes, self.read_recipe(recipe))
        self.cell.settings = Settings(**self._fill(Settings, "", None, 0))
        for key in self.recipes.keys() - self.types.keys():
            self.problems.append(f"{self.recipes[key].where}Unknown key {key}. {suggestion(key, self.types)}")
        return self.cell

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
        standard = convert(key, self.recipes[key], parameter.type) if key in self.recipes else default
        value = convert(key, self.user[key], parameter.type) if key in self.user else standard
        if value is REQUIRED:
            plugin = key.rpartition(".")[0]
            raise UserError(f"{plugin}={self.cell.values.get(plugin)} needs {key}=...")
        self.cell.values[key] = value
        if value != standard and not parameter.incidental and key not in SHOWN_ELSEWHERE:
            self.cell.overrides[key] = value
        return value

    def _choose(self, key: str, default: Choice, depth: int) -> Choice:
        if depth > MAX_NESTING:
            raise UserError(f"{key}: plugins can be nested {MAX_NESTING} deep at most.")
        name = self._value(key, Parameter(key, key, str, None, incidental=not depth), default.name)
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
            own = under(self.read_recipe(recipe), default.kind)
            self.recipes = override({f"{key}.{rest}": entry for rest, entry in own.items()}, self.recipes)
        values = self._fill(plugin, key + ".", None, depth + 1)
        # Leaving defaults out keeps a plugin's digests, and so its caches, when it gains a setting.
        usual = {p.name: p.default for p in parameters(plugin) if not dataclasses.is_dataclass(p.default)}
        options = {name: value for name, value in values.items() if value != usual.get(name, REQUIRED)}
        return dataclasses.replace(default, name=name, options=options)

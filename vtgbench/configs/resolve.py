"""Resolves one run of a sweep: defaults < recipes < the user's settings."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

from vtgbench.api import Choice
from vtgbench.api.hooks import Kind
from vtgbench.configs.recipes import DEFAULTS, Plugins, apply_sections, override, recipe_of, under
from vtgbench.configs.schema import REQUIRED, Parameter, convert, parameters, plain
from vtgbench.configs.sources import Entries, Entry, is_none, read_yaml, spells
from vtgbench.errors import Problems, UserError, suggestion

Schema = TypeVar("Schema")

MAX_NESTING = 4
REFERENCE = re.compile(r"\$\{([\w.|]+)\}")
SHOWN_ELSEWHERE = ("seed", "protocol")  # tables have places of their own for these, so they are not overrides


@dataclass
class RunConfig(Generic[Schema]):
    """The resolved settings of one run of a sweep."""

    settings: Schema
    values: dict[str, Any]  # every setting, by dotted key
    overrides: dict[str, Any]  # the user's, where they differ from the recipes
    file: Path | None = None  # the settings.yaml that it was read from, if that is a run's own

    @property
    def plain_values(self) -> dict[str, Any]:
        """Every setting as a JSON value."""
        return {key: plain(value) for key, value in self.values.items()}


def unknown_setting(key: str, entry: Entry, known: Iterable[str]) -> str:
    """Return the message for a setting that neither the command nor its plugins take."""
    advice = suggestion(key, known) or "`vtgbench list KIND=NAME` shows a plugin's settings."
    return f"{entry.where}Unknown setting {key}. {advice}"


@cache
def _defaults() -> Entries:
    return read_yaml(DEFAULTS)


@lru_cache(256)  # the runs of a sweep share a few of these
def _recipe_entries(
    plugins: Plugins, kind: Kind, name: str, datasets: Sequence[str], sections: Sequence[str]
) -> Entries:
    return apply_sections([file.entries for file in recipe_of(plugins, kind, name)], datasets, sections)


class Resolver:
    """Fills in a command's schema, which grows with each plugin that is named on the way."""

    def __init__(self, user: Entries, plugins: Plugins, schema: Any) -> None:
        self.user, self.plugins, self.schema = user, plugins, schema
        self.values: dict[str, Any] = {}
        self.overrides: dict[str, Any] = {}
        self.types: dict[str, Any] = {}
        self.problems = Problems()
        self.recipes: Entries = {}
        self.datasets: list[str] = []
        self.sections = [f"protocols.{user['protocol'].value if 'protocol' in user else 'clean'}"]
        if "weights" in user and not is_none(user["weights"].value):
            self.sections.append("imported")

    def resolve(self) -> RunConfig:
        """Return the run's settings, or raise every mistake. `types` stays empty if a required plugin is unknown."""
        names = {kind: self._required(kind) for kind in self.schema.required}
        self.problems.check()
        if "data" in names:
            self.datasets = [names["data"], self.plugins.load("data", names["data"]).family]
        trains = "head" in names
        if trains:
            head = self.plugins.load("head", names["head"])
            task = self.plugins.task(head.task_name)
            self.sections.insert(0, f"supervision.{head.supervision}")
            self.recipes = {"baseline": Entry(task.baseline), "train.select_by": Entry(task.main_metric)}
            self.recipes |= apply_sections([_defaults()], self.datasets, self.sections)
        if "head" in self.user and not is_none(self.user["head"].value):
            self.recipes = override(self.recipes, self._recipe("head", convert("head", self.user["head"], str)))
        values = self._fill(self.schema, "", None, 0)
        for key in sorted(self.recipes.keys() - self.types.keys()) if trains else ():
            self.problems.append(unknown_setting(key, self.recipes[key], self.types))
        self.problems.check()
        return RunConfig(self.schema(**values), self.values, self.overrides)

    def _recipe(self, kind: Kind, name: str, *datasets: str) -> Entries:
        return _recipe_entries(self.plugins, kind, name, (*datasets, *self.datasets), tuple(self.sections))

    def _required(self, kind: Kind) -> str:
        with self.problems.caught():
            if kind not in self.user:
                raise UserError(f"Say which {kind} to use: {kind}={'|'.join(self.plugins.names(kind))}.")
            name = convert(kind, self.user[kind], str)
            self.plugins.load(kind, name)
            return name
        return ""

    def _fill(self, target: type, prefix: str, defaults: Any, depth: int) -> dict[str, Any]:
        """Return the arguments for a dataclass or a plugin's constructor. `defaults` is an instance of the former."""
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
        value = standard = self._standard(key, parameter, default)
        # Stored settings repeat the defaults, and a default need not be a value that text can be converted to.
        if key in self.user and (standard is REQUIRED or not spells(self.user[key].value, plain(standard))):
            value = convert(key, self.user[key], parameter.type)
        if value is REQUIRED:
            plugin = key.rpartition(".")[0]
            owner = f"{plugin}={self.values.get(plugin)}" if plugin else "This command"
            raise UserError(f"{owner} needs {key}=...")
        self.values[key] = value
        if value is not standard and value != standard and not parameter.incidental and key not in SHOWN_ELSEWHERE:
            self.overrides[key] = value
        return value

    def _standard(self, key: str, parameter: Parameter, default: Any) -> Any:
        """Return the recipes' value, or else the default. `${a|b}` is the first of those settings that the run has."""
        if (entry := self.recipes.get(key)) is None:
            return default
        if reference := REFERENCE.fullmatch(str(entry.value)):
            return next((self.values[name] for name in reference[1].split("|") if name in self.values), default)
        return convert(key, entry, parameter.type)

    def _choose(self, key: str, default: Choice, depth: int) -> Choice:
        """Resolve a setting that names a plugin, and that plugin's own settings."""
        if depth > MAX_NESTING:
            raise UserError(f"{key}: plugins can be nested {MAX_NESTING} deep at most.")
        name = self._value(key, Parameter(key, key, str, None, incidental=not depth), default.name)
        if key in self.recipes and key in self.user:
            self.recipes = override(self.recipes, {key: self.user[key]})
        if name is None or name in default.keywords:
            return dataclasses.replace(default, name=name)
        try:
            plugin = self.plugins.load(default.kind, name)
            if default.kind != "head":
                self._add_recipe(key, default.kind, name, plugin)
        except UserError:  # its settings are not reported as unknown on top of that
            self.types |= {f"{key}.{rest}": str for rest in under(self.user | self.recipes, key)}
            raise
        values = self._fill(plugin, key + ".", None, depth + 1)
        # Leaving defaults out keeps a plugin's digests, and so its caches, when it gains a setting.
        usual = {p.name: p.default for p in parameters(plugin) if not dataclasses.is_dataclass(p.default)}
        options = {name: value for name, value in values.items() if value != usual.get(name, REQUIRED)}
        return dataclasses.replace(default, name=name, options=options)

    def _add_recipe(self, key: str, kind: Kind, name: str, plugin: type) -> None:
        """Lay a plugin's recipe under the others. One that names a dataset of its own takes the section for that."""
        corpora = [p.key for p in parameters(plugin) if isinstance(p.default, Choice) and p.default.kind == "data"]
        named = [str(entry.value) for corpus in corpora if (entry := self.user.get(f"{key}.{corpus}"))]
        own = under(self._recipe(kind, name, *named), kind)
        self.recipes = override({f"{key}.{rest}": entry for rest, entry in own.items()}, self.recipes)

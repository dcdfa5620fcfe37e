"""Turns a plugin's name and options into an object."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

from vtgbench import api
from vtgbench.api.hooks import BASES, KINDS, PROJECT, Kind
from vtgbench.api.task import Task
from vtgbench.errors import UserError, unknown
from vtgbench.registry.builtin import load_task
from vtgbench.registry.discovery import Found, Offer, discover, recipe_beside
from vtgbench.registry.faults import explain
from vtgbench.registry.modules import import_current
from vtgbench.registry.sources import is_built_in, plugin_files_of


class Catalog:
    """Every plugin on offer. A plugin's module is imported only when the plugin is used."""

    def __init__(self, offers: Iterable[Offer] | None = None) -> None:
        self._offers: dict[Kind, dict[str, list[Offer]]] = {kind: {} for kind in KINDS}
        found = discover() if offers is None else Found(list(offers))
        self.broken = found.broken
        for offer in found.offers:
            self._offers[offer.registration.kind].setdefault(offer.registration.name, []).append(offer)

    def names(self, kind: Kind) -> list[str]:
        """Return the sorted names of one kind's plugins."""
        return sorted(self._offers[kind])

    def offers(self, kind: Kind) -> list[Offer]:
        """Return one kind's offers, sorted by name, including those whose names clash."""
        return [offer for name in self.names(kind) for offer in self._offers[kind][name]]

    def offer(self, kind: Kind, name: str) -> Offer:
        """Return the one offer of this name, or raise a `UserError`."""
        offers = self._offers[kind].get(name)
        if not offers:
            doubt = f" It may belong to {' or '.join(self.broken)}, which cannot be loaded." if self.broken else ""
            raise UserError(unknown(kind, name, self.names(kind)) + doubt)
        if len(offers) > 1:
            owners = " and ".join(offer.package for offer in offers)
            raise UserError(f"{owners} both offer {kind}={name}. Uninstall or rename one.")
        return offers[0]

    def recipe(self, kind: Kind, name: str) -> Path | None:
        """Return the plugin's own recipe file, if it has one."""
        return self.offer(kind, name).registration.recipe

    def parent_recipes(self, kind: Kind, name: str) -> list[tuple[type, Path]]:
        """Return the plugin's base classes that have a recipe file, nearest first, each with that file."""
        parents = [base for base in self.load(kind, name).__mro__[1:] if issubclass(base, api.Plugin)]
        recipes: dict[Any, Path | None] = {}
        for registration in (offer.registration for offers in self._offers[kind].values() for offer in offers):
            module, _, attribute = registration.target.partition(":")
            with suppress(KeyError, AttributeError):  # a base class has been imported already, so no others need be
                recipes.setdefault(attrgetter(attribute)(sys.modules[module]), registration.recipe)
        return [(base, path) for base in parents if (path := recipes[base] if base in recipes else recipe_beside(base))]

    def task(self, name: str) -> Task:
        """Return the task of this name."""
        return load_task(name)

    def load(self, kind: Kind, name: str) -> type:
        """Import a plugin, and return its class."""
        offer, registry = self.offer(kind, name), self._registries[kind]
        # `Registry.get` imports torch, and takes any importable name for a plugin.
        if name not in registry.module_dict:
            who = f"{kind}={name}, from {offer.package},"
            module, _, attribute = offer.registration.target.partition(":")
            try:
                plugin = attrgetter(attribute)(import_current(module))
            except (Exception, SystemExit) as error:
                raise UserError(f"{who} cannot be imported: {explain(error)}") from error
            if not (isinstance(plugin, type) and issubclass(plugin, getattr(api, BASES[kind]))):
                raise UserError(f"{who} is not a subclass of vtgbench.api.{BASES[kind]}.")
            plugin_files_of(plugin)  # read now, so that a later digest is that of the code which runs
            registry.register_module(name, module=plugin)
        return registry.module_dict[name]

    def build(self, choice: api.Choice, *arguments: Any) -> Any:
        """Construct the chosen plugin from `arguments` and its settings."""
        assert choice.name is not None
        plugin = self.load(choice.kind, choice.name)
        try:
            return self._registries[choice.kind].build(choice, *arguments)
        except Exception as error:
            if is_built_in(plugin) or isinstance(error, UserError):
                raise
            who = f"{choice.kind}={choice.name}, from {self.offer(choice.kind, choice.name).package},"
            raise UserError(f"{who} cannot be built: {explain(error)}") from error

    @cached_property
    def _registries(self) -> dict[Kind, Any]:
        from mmengine.registry import Registry  # slow to import, and listing names does without it

        return {kind: Registry(kind, build_func=_construct, scope=PROJECT) for kind in KINDS}


def _construct(choice: api.Choice, *arguments: Any, registry: Any) -> Any:
    return registry.module_dict[choice.name](*arguments, **choice.options)

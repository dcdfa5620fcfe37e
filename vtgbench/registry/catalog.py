"""Turns a plugin's name and options into an object."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from vtgbench import api
from vtgbench.api.errors import UserError, suggestion
from vtgbench.api.hooks import KINDS, PROJECT, Kind
from vtgbench.registry.discovery import Offer, discover

BASES: dict[Kind, str] = {"backbone": "Backbone", "head": "Head", "data": "Dataset", "text": "TextEncoder"}


class Catalog:
    """Every plugin on offer. A plugin's module is imported only when the plugin is used."""

    def __init__(self, offers: Iterable[Offer] | None = None) -> None:
        self._offers: dict[Kind, dict[str, list[Offer]]] = {kind: {} for kind in KINDS}
        for offer in discover() if offers is None else offers:
            self._offers[offer.registration.kind].setdefault(offer.registration.name, []).append(offer)

    def names(self, kind: Kind) -> list[str]:
        return sorted(self._offers[kind])

    def offer(self, kind: Kind, name: str) -> Offer:
        offers = self._offers[kind].get(name)
        if not offers:
            names = self.names(kind)
            raise UserError(f"Unknown {kind} '{name}'. {suggestion(name, names)} Known: {', '.join(names)}.")
        if len(offers) > 1:
            owners = " and ".join(offer.package for offer in offers)
            raise UserError(f"The packages {owners} both offer {kind}={name}. Uninstall or rename one.")
        return offers[0]

    def recipe(self, kind: Kind, name: str) -> Path | None:
        return self.offer(kind, name).registration.recipe

    def load(self, kind: Kind, name: str) -> type:
        offer, registry = self.offer(kind, name), self._registries[kind]
        # `Registry.get` imports torch, and takes any importable name for a plugin.
        if name not in registry.module_dict:
            who = f"{kind}={name}, from the package {offer.package},"
            try:
                plugin = resolve_name(offer.registration.target)
            except Exception as error:
                raise UserError(f"{who} cannot be imported: {error!r}") from error
            if not (isinstance(plugin, type) and issubclass(plugin, getattr(api, BASES[kind]))):
                raise UserError(f"{who} is not a subclass of vtgbench.api.{BASES[kind]}.")
            registry.register_module(name, module=plugin)
        return registry.module_dict[name]

    def build(self, choice: api.Choice, *arguments: Any) -> Any:
        assert choice.name is not None
        self.load(choice.kind, choice.name)
        return self._registries[choice.kind].build(choice, *arguments)

    @cached_property
    def _registries(self) -> dict[Kind, Any]:
        from mmengine.registry import Registry  # slow to import, and listing names does without it

        return {kind: Registry(kind, build_func=_construct, scope=PROJECT) for kind in KINDS}


def _construct(choice: api.Choice, *arguments: Any, registry: Any) -> Any:
    return registry.module_dict[choice.name](*arguments, **choice.options)

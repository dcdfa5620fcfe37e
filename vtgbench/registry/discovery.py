"""Asks every installed package for its plugins."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import entry_points

import pluggy

from vtgbench import __version__
from vtgbench.api import hooks
from vtgbench.registry import builtin

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Offer:
    registration: hooks.Registration
    package: str
    version: str


def discover() -> Iterator[Offer]:
    """pluggy's own loader would stop at the first broken package, and pass over a repeated name."""
    yield from _offers(builtin, hooks.PROJECT, __version__)
    for point in entry_points(group=hooks.PROJECT):
        package, version = (point.dist.name, point.dist.version) if point.dist else (point.name, "")
        try:
            yield from _offers(point.load(), package, version)
        except Exception as error:
            log.warning("The plugins of the package %s cannot be loaded: %r", package, error)


def _offers(module: object, package: str, version: str) -> list[Offer]:
    manager = pluggy.PluginManager(hooks.PROJECT)
    manager.add_hookspecs(hooks)
    manager.register(module)
    offers = [Offer(each, package, version) for answer in manager.hook.vtgbench_plugins() for each in answer]
    if unknown := {offer.registration.kind for offer in offers} - set(hooks.KINDS):
        raise ValueError(f"a plugin's kind is one of {hooks.KINDS}, not {unknown.pop()!r}")
    return offers

"""Asks every installed package, and every file named with --plugin, for its plugins."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

import pluggy

from vtgbench import __version__, api
from vtgbench.api import hooks
from vtgbench.api.hooks import BASES, KINDS, PLUGINS_VARIABLE, PROJECT, Registration
from vtgbench.registry import builtin
from vtgbench.registry.faults import explain
from vtgbench.registry.modules import import_current, module_name

log = logging.getLogger(__name__)

HOOK = hooks.vtgbench_plugins.__name__


@dataclass(frozen=True)
class Offer:
    """A plugin's registration, and the package or file that made it."""

    registration: Registration
    package: str  # or the path of a file
    version: str

    @property
    def origin(self) -> str:
        """The package and its version, or the file."""
        return f"{self.package} {self.version}".strip()


@dataclass
class Found:
    """What a search for plugins found."""

    offers: list[Offer] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)  # the packages and files that cannot be loaded

    @contextmanager
    def trying(self, owner: str) -> Iterator[None]:
        """Note and log that `owner` is broken if this block fails, and go on after it."""
        try:
            yield
        except (Exception, SystemExit) as error:
            self.broken.append(owner)
            log.warning("The plugins of %s cannot be loaded: %s", owner, explain(error))


def plugin_files() -> list[Path]:
    """Return the files and folders named with --plugin or in `VTGBENCH_PLUGINS`."""
    names = filter(None, os.environ.get(PLUGINS_VARIABLE, "").split(os.pathsep))
    return list(dict.fromkeys(Path(name).expanduser().resolve() for name in names))


def discover() -> Found:
    """Find all plugins. pluggy's own loader would stop at a broken package, and pass over a repeated name."""
    found, files = Found([Offer(each, PROJECT, __version__) for each in _ask(builtin)]), plugin_files()
    for point in entry_points(group=PROJECT):
        package, version = (point.dist.name, point.dist.version) if point.dist else (point.name, "")
        # A working copy stands in for the installed package of its name.
        if not any(path.name == point.module and path.is_dir() for path in files):
            with found.trying(package):
                found.offers += [Offer(each, package, version) for each in _ask(point.load())]
    for path in files:
        with found.trying(str(path)):
            found.offers += [Offer(each, str(path), "") for each in _read(path)]
    return found


def _ask(module: object) -> list[Registration]:
    manager = pluggy.PluginManager(PROJECT)
    manager.add_hookspecs(hooks)
    manager.register(module)
    if not manager.hook.vtgbench_plugins.get_hookimpls():
        raise api.UserError(f"it has no function {HOOK} that is marked with @hookimpl.")
    registrations = [each for answer in manager.hook.vtgbench_plugins() for each in answer]
    for each in registrations:
        if not isinstance(each, Registration) or each.kind not in KINDS:
            raise api.UserError(f"{HOOK} should list Registrations of the kinds {', '.join(KINDS)}, not {each!r}.")
        if not isinstance(each.name, str) or not isinstance(each.target, str) or ":" not in each.target:
            raise api.UserError(f"a Registration takes a kind, a name and the text 'module:Class', not {each!r}.")
    return [replace(each, recipe=each.recipe and Path(each.recipe)) for each in registrations]


def _read(path: Path) -> list[Registration]:
    if not path.exists():
        raise api.UserError(f"there is no such file. Correct {PLUGINS_VARIABLE}.")
    module = import_current(module_name(path))
    if hasattr(module, HOOK):
        own_name = re.compile(rf"^{re.escape(path.stem)}(?=[.:])")
        return [replace(each, target=own_name.sub(module.__name__, each.target)) for each in _ask(module)]
    if not (registrations := list(_classes(module))):
        raise api.UserError(f"it defines no subclass of {', '.join(BASES.values())}.")
    return registrations


def _classes(module: ModuleType) -> Iterator[Registration]:
    """Register each public class of a file that has no hook: `MyHead` is head=my-head."""
    for label, value in vars(module).items():
        if not isinstance(value, type) or value.__module__ != module.__name__ or label.startswith("_"):
            continue
        bases = {base.__name__ for base in value.__mro__ if base.__module__.startswith(api.__name__)}
        for kind in KINDS:
            if BASES[kind] in bases:
                yield Registration(kind, _hyphenated(label), f"{module.__name__}:{label}", recipe_beside(value, label))


def recipe_beside(plugin: type, label: str = "") -> Path | None:
    """Return `my-head.recipe.yaml` for `MyHead`, if it lies beside the file or package that defines the class."""
    if (source := getattr(sys.modules.get(plugin.__module__), "__file__", None)) is None:
        return None
    place = Path(source).parent if Path(source).stem == "__init__" else Path(source)
    recipe = place.with_name(f"{_hyphenated(label or plugin.__name__)}.recipe.yaml")
    return recipe if recipe.exists() else None


def _hyphenated(label: str) -> str:
    return re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|_", "-", label).lower()

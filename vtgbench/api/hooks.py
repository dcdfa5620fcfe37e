"""The one hook through which a package offers plugins."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import pluggy

PROJECT = "vtgbench"
Kind = Literal["backbone", "head", "data", "text"]
KINDS: tuple[Kind, ...] = get_args(Kind)
BASES: dict[Kind, str] = {"backbone": "Backbone", "head": "Head", "data": "Dataset", "text": "TextEncoder"}
PLUGINS_VARIABLE = "VTGBENCH_PLUGINS"  # files of plugins, listed as in PATH

hookimpl = pluggy.HookimplMarker(PROJECT)


@dataclass(frozen=True)
class Registration:
    """One plugin that a package offers: `KIND=NAME` selects it."""

    kind: Kind
    name: str
    target: str  # "module:Class", imported on first use
    recipe: Path | None = None  # a YAML file of the settings that the plugin works best with


@pluggy.HookspecMarker(PROJECT)
def vtgbench_plugins() -> Iterable[Registration]:
    """List a package's plugins. Every command calls this, so it should import nothing heavy."""
    raise NotImplementedError

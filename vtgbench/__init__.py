"""Train and score video temporal grounding methods under one protocol."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vtgbench.cli.library import SweepError, evaluate, load, load_results, run, score

__all__ = ["SweepError", "evaluate", "load", "load_results", "run", "score"]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("vtgbench.cli.library"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

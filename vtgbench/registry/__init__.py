"""Finds plugins with pluggy, and builds them with mmengine's registries."""

from vtgbench.registry.builtin import load_task
from vtgbench.registry.catalog import Catalog

__all__ = ["Catalog", "load_task"]

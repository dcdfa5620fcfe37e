"""The command line."""

from vtgbench.cli.entry import main

__all__ = ["main"]

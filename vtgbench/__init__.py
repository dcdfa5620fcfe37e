"""Train and score video temporal grounding methods under one protocol."""

__version__ = "0.1.0"

"""The files that a run stores and that reports read."""

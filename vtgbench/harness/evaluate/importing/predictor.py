"""Answers a split's queries from a prediction file."""

from pathlib import Path

from vtgbench.api import Answer
from vtgbench.harness.data.splits import Split
from vtgbench.harness.evaluate.importing.formats import read_rows
from vtgbench.harness.evaluate.importing.matching import match


def read_answers(path: Path, split: Split) -> list[Answer | None]:
    """Return each query's answer, or None where it has none, from a file that is known to be in seconds."""
    rows = match(path, read_rows(path), split, optional=set(range(len(split.queries))))
    return [row.answer if row else None for row in rows]

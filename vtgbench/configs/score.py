"""The settings of `score`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from annotated_types import MaxLen

from vtgbench.api import Choice, Supervision
from vtgbench.configs.settings import OUT, Protocol, Queries, Scoring


@dataclass(frozen=True)
class ImportScoring(Scoring):
    missing: Literal["error", "miss"] = "error"


@dataclass(frozen=True)
class Import:
    """Of `score`."""

    predictions: Path
    data: Choice = Choice("data")
    split: str | None = None
    protocol: Protocol = "clean"
    head: str | None = None  # whose recipe holds the rules of protocol=authors
    score: ImportScoring = ImportScoring()
    queries: Queries = field(default="all", metadata={"key": "data.queries"})
    name: Annotated[str, MaxLen(100)] | None = None
    supervision: Supervision | None = None
    out: Path = OUT

    required: ClassVar = ("data",)

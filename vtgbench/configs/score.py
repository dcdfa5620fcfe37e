"""The settings of `score`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from annotated_types import MaxLen

from vtgbench.api import Choice, Supervision, UserError
from vtgbench.configs.settings import OUT, Missing, Protocol, Queries, Scoring


@dataclass(frozen=True)
class ImportScoring(Scoring):
    """The settings under `score.`, with those for reading a prediction file."""

    missing: Literal["error", "miss"] = "error"
    field: str | None = None  # the one that holds the prediction; by default it is found by names and values
    units: Literal["seconds", "ms", "percent", "fraction"] | None = None  # by default seconds, if they look like it


@dataclass(frozen=True)
class Import:
    """The settings of `score`."""

    predictions: Path
    data: Choice = Choice("data")
    split: str | None = None
    protocol: Protocol = "clean"
    head: str | None = None  # whose recipe holds the rules of protocol=authors
    score: ImportScoring = ImportScoring()
    queries: Queries = field(default="all", metadata={"key": "data.queries"})
    subset: Path | None = None  # the folder of a run, whose queries are scored
    missing: Missing = field(default="error", metadata={"key": "data.missing"})
    backbone: Choice = Choice("backbone")  # with data.missing=skip, the videos that it has features for are scored
    name: Annotated[str, MaxLen(100)] | None = None
    supervision: Supervision | None = None
    out: Path = OUT

    required: ClassVar = ("data",)

    def check(self) -> None:
        """Refuse settings that do not go together."""
        if self.protocol == "authors" and self.head is None:
            raise UserError("protocol=authors follows one head's authors. Say which, with head=NAME.")
        if self.backbone.name and (self.subset or self.missing != "skip"):
            raise UserError("backbone= only chooses a subset here. Use it with data.missing=skip, and without subset=.")

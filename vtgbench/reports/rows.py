"""A row of a leaderboard: one configuration, over its seeds and splits."""

import json
import math
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Self

from vtgbench.formats.results import Metrics, Result
from vtgbench.reports.folder import Run

VARIANT = "variant"  # the override that holds the name a suite gave to the row


@dataclass(eq=False)
class Row:
    backbone: str
    head: str
    text: str
    supervision: str | None
    result: Result  # of one of its runs, for what they have in common
    overrides: dict[str, Any] = field(default_factory=dict)
    variant: str = ""
    is_baseline: bool = False  # its figures are those of the baseline within `result`
    ambiguous: bool = False  # another row reads the same
    runs: dict[str, dict[int, Run]] = field(default_factory=dict)  # by split and seed

    @classmethod
    def of(cls, result: Result) -> Self:
        labels = result["labels"]
        row = cls(labels["backbone"], labels["head"], labels["text"], result["supervision"], result)
        if not result["imported"]:
            row.overrides = dict(result["overrides"])
            row.variant = str(row.overrides.pop(VARIANT, None) or "")
        return row

    @classmethod
    def beside(cls, run: Run) -> Self:
        """The baseline that was scored with a run."""
        baseline = run.result["baseline"]
        assert baseline is not None
        row = cls("", baseline["head"], "", baseline["supervision"], run.result, is_baseline=True)
        row.add(run)
        return row

    def add(self, run: Run) -> None:
        for split in run.result["splits"]:
            self.runs.setdefault(split, {}).setdefault(run.result["seed"], run)
            if run.result["imported"]:  # these count the split's missing and unparsable answers
                self.overrides |= {f"{split}.{key}": value for key, value in run.result["overrides"].items()}

    @property
    def blind(self) -> bool:
        return self.is_baseline or not (self.backbone or self.text or self.result["imported"] or self.trained)

    @property
    def trained(self) -> bool:
        """Whether another seed could give other figures. How an imported model was made is not known."""
        training = self.result["training"]
        return not self.is_baseline and bool(training.get("epochs") or training.get("seconds"))

    @property
    def settings(self) -> dict[str, Any]:
        return {} if self.is_baseline else self.result["settings"]

    @property
    def seeds(self) -> dict[int, Run]:
        return dict(sorted({seed: run for runs in self.runs.values() for seed, run in runs.items()}.items()))

    @property
    def seconds(self) -> float | None:
        """Of one training."""
        return fmean(run.result["training"].get("seconds", 0) for run in self.seeds.values()) if self.trained else None

    @property
    def pretraining_seconds(self) -> float | None:
        return None if self.is_baseline else (self.result["pretraining"] or {}).get("seconds")

    def metrics(self, split: str) -> list[Metrics]:
        """By seed."""
        results: list[Any] = [run.result for _, run in sorted(self.runs.get(split, {}).items())]
        return [(result["baseline"] if self.is_baseline else result)["metrics"][split] for result in results]

    def values(self, split: str, metric: str) -> list[float]:
        return [value for metrics in self.metrics(split) if (value := metrics.get(metric)) is not None]

    def mean(self, split: str, metric: str) -> float | None:
        return fmean(values) if (values := self.values(split, metric)) else None

    def notes(self, stated: Container[str] = ()) -> list[str]:
        """What sets the row apart, less the settings that are stated elsewhere."""
        notes = [self.variant] if self.variant else []
        notes += [setting(key, value) for key, value in self.overrides.items() if key not in stated]
        return notes + ([f"digest {str(self.result['digests']['variant'])[:8]}"] if self.ambiguous else [])

    def details(self, stated: Container[str] = ()) -> list[str]:
        """The text encoder and the notes, where a variant's name stands for its settings."""
        text = [setting("text", self.text)] if self.text and "text" not in stated else []
        return text + self.notes(self.overrides if self.variant else stated)

    @property
    def model(self) -> str:
        return " + ".join(filter(None, [self.backbone, self.head]))

    def name(self, stated: Container[str] = ()) -> str:
        """In one line, for a legend."""
        return ": ".join(filter(None, [self.model, ", ".join(self.details(stated))]))


def shared_settings(rows: Sequence[Row]) -> dict[str, Any]:
    """The overrides that are the same in every row that has such a setting at all, if several have."""
    values = defaultdict(list)
    keys = dict.fromkeys(key for row in rows for key in row.overrides)
    for row in rows:
        for key in keys if not (row.blind or row.result["imported"]) else ():
            if key in row.settings:
                values[key].append(row.settings[key])
    return {key: found[0] for key, found in values.items() if found.count(found[0]) == len(found) > 1}


def understood(rows: Sequence[Row]) -> set[str]:
    """What names can leave out: the shared settings, and the text encoder if every head keeps to one."""
    one_text = len({(row.head, row.text) for row in rows}) == len({row.head for row in rows})
    return {*shared_settings(rows), *(["text"] if one_text else [])}


def setting(key: str, value: object) -> str:
    return f"{key}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'), ensure_ascii=False)}"


def settings_text(values: Mapping[str, Any]) -> str:
    return ", ".join(setting(key, value) for key, value in values.items())


def deviation(values: Sequence[float]) -> float | None:
    """The sample standard deviation. `statistics.stdev` works in exact fractions, which is slow."""
    if len(values) < 2:
        return None
    centre = fmean(values)
    return math.dist(values, [centre] * len(values)) / math.sqrt(len(values) - 1)


def remoteness(row: Row) -> tuple[int, bool, str]:
    """From the recipe. Figures play no part, so that a row that stands for its model is not picked for its luck."""
    return len(row.overrides), bool(row.variant), f"{row.text} {row.notes()}"

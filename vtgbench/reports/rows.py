"""A row of a leaderboard: one configuration, over its seeds and splits."""

import json
import math
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from functools import cached_property
from statistics import fmean
from typing import Any

from vtgbench.formats.results import Metrics
from vtgbench.reports.folder import Run
from vtgbench.reports.training_data import TrainingData

VARIANT = "variant"  # the override that holds the name a user or a suite gave to the row


class Row:
    """The runs of one configuration or, with `is_baseline`, the blind baseline that was scored beside a run."""

    def __init__(self, runs: Sequence[Run], *, is_baseline: bool = False) -> None:
        self.result = result = max(runs, key=lambda run: run.named).result  # for what the runs have in common
        self.is_baseline = is_baseline
        self.runs: dict[str, dict[int, Run]] = {}  # by split, then by rising seed
        for run in sorted(runs, key=lambda run: run.result["seed"]):
            for split in run.result["splits"]:
                self.runs.setdefault(split, {}).setdefault(run.result["seed"], run)

        self.backbone, self.head, self.text = (result["labels"][part] for part in ("backbone", "head", "text"))
        self.supervision: str | None = result["supervision"]
        self.settings, self.overrides = result["settings"], dict(result["overrides"])
        self.control = result["control"]
        self.release: str | None = result["provenance"].get("release")  # of a result in an older format
        self.blind, self.imported = is_baseline or result["blind"], result["imported"]
        if is_baseline:
            assert result["baseline"] is not None
            self.backbone, self.head, self.text = "", result["baseline"]["head"], ""
            self.supervision, self.control = result["baseline"]["supervision"], None
            self.settings, self.overrides = {}, {}
        elif self.imported:  # its overrides count a split's missing and unparsable answers
            counts = ((split, run.result["overrides"]) for run in runs for split in run.result["splits"])
            self.overrides = {f"{split}.{key}": value for split, found in counts for key, value in found.items()}
        self.variant = str(self.overrides.pop(VARIANT, None) or "")

        # The board fills these in, from how the row compares with its others.
        self.training_data: TrainingData | None = None
        self.training_note = ""  # the training data, if tables must show it
        self.marks: list[str] = []  # what else tells it from other rows
        self._means: dict[tuple[str, str], float | None] = {}

    @cached_property
    def trained(self) -> bool:
        """Whether another seed could give other figures. How an imported model was made is not known."""
        training = self.result["training"]
        return not self.is_baseline and bool(training.get("epochs") or training.get("seconds"))

    @cached_property
    def seeds(self) -> dict[int, Run]:
        """A run for each seed, in rising order."""
        return dict(sorted({seed: run for runs in self.runs.values() for seed, run in runs.items()}.items()))

    @property
    def seconds(self) -> float | None:
        """The mean time of one training."""
        return fmean(run.result["training"].get("seconds", 0) for run in self.seeds.values()) if self.trained else None

    @property
    def pretraining_seconds(self) -> float | None:
        """The time of the pre-training that the runs share."""
        return None if self.is_baseline else (self.result["pretraining"] or {}).get("seconds")

    def metrics(self, split: str) -> list[Metrics]:
        """Return each seed's metrics on a split."""
        results: list[Any] = [run.result for run in self.runs.get(split, {}).values()]
        return [(result["baseline"] if self.is_baseline else result)["metrics"][split] for result in results]

    def values(self, split: str, metric: str) -> list[float]:
        """Return a metric's value for each seed that has one."""
        return [value for metrics in self.metrics(split) if (value := metrics.get(metric)) is not None]

    def mean(self, split: str, metric: str) -> float | None:
        """Return a metric's mean over the seeds."""
        if (split, metric) not in self._means:
            self._means[split, metric] = fmean(values) if (values := self.values(split, metric)) else None
        return self._means[split, metric]

    def notes(self, implied: Container[str] = ()) -> list[str]:
        """Return what sets the row apart, less the `implied` settings."""
        notes = [self.variant] if self.variant else []
        notes += [f"control: {self.control}"] if self.control else []
        return notes + [setting(key, value) for key, value in self.overrides.items() if key not in implied] + self.marks

    def details(self, implied: Container[str] = ()) -> list[str]:
        """Return the text encoder, the notes and the training data. A variant's name stands for its settings."""
        details = [setting("text", self.text)] if self.text and "text" not in implied else []
        details += self.notes(self.overrides if self.variant else implied)
        if self.training_note and self.training_data:
            details.append(self.training_note if self.training_data.is_foreign else f"trained on {self.training_note}")
        return details

    @property
    def model(self) -> str:
        """The backbone and the head."""
        return " + ".join(filter(None, [self.backbone, self.head]))

    def name(self, implied: Container[str] = ()) -> str:
        """Return the model and its details in one line."""
        return ": ".join(filter(None, [self.model, ", ".join(self.details(implied))]))


def shared_settings(rows: Sequence[Row]) -> dict[str, Any]:
    """Return the overrides that are the same in every row that has such a setting at all, if several have."""
    values = defaultdict(list)
    keys = dict.fromkeys(key for row in rows for key in row.overrides)
    for row in rows:
        if not (row.blind or row.imported):
            for key in filter(row.settings.__contains__, keys):
                values[key].append(row.settings[key])
    return {key: found[0] for key, found in values.items() if len(found) > 1 and found.count(found[0]) == len(found)}


def implied_settings(rows: Sequence[Row]) -> set[str]:
    """Return what names can leave out: the shared settings, and the text encoder if every head keeps to one."""
    one_text = len({(row.head, row.text) for row in rows}) == len({row.head for row in rows})
    return {*shared_settings(rows), *(["text"] if one_text else [])}


def setting(key: str, value: object) -> str:
    """Return a setting as it is typed."""
    return f"{key}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'), ensure_ascii=False)}"


def settings_text(values: Mapping[str, Any]) -> str:
    """Return settings as they are typed, separated by commas."""
    return ", ".join(setting(key, value) for key, value in values.items())


def deviation(values: Sequence[float]) -> float | None:
    """Return the sample standard deviation. `statistics.stdev` works in exact fractions, which is slow."""
    if len(values) < 2:
        return None
    centre = fmean(values)
    return math.dist(values, [centre] * len(values)) / math.sqrt(len(values) - 1)


def distance_from_recipe(row: Row) -> tuple[int, bool, bool, str]:
    """Return a key that sorts the plainest row first. Figures play no part, so that none is picked for its luck."""
    return len(row.overrides), bool(row.variant), bool(row.release), f"{row.text} {row.notes()}"

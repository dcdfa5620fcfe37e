"""Groups results into tables. Only results on the same queries, protocol and scorer share one."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean

from vtgbench.api.errors import Problems
from vtgbench.api.results import RESULT_FILE, Metrics, Result, SplitRecord, read_result


@dataclass
class Row:
    backbone: str
    head: str
    text: str
    supervision: str | None
    notes: list[str]
    seeds: dict[int, Metrics] = field(default_factory=dict)

    def values(self, metric: str) -> list[float]:
        return [value for metrics in self.seeds.values() if (value := metrics.get(metric)) is not None]


@dataclass
class Table:
    data: str
    split: str
    queries: SplitRecord
    protocol: str
    scorer: dict[str, bool]
    rows: list[Row]

    @property
    def scored(self) -> bool:
        return any(row.values("mIoU") for row in self.rows)


def load_results(folder: Path, problems: Problems) -> list[Result]:
    """Every result below the folder. Files that cannot be read are left in `problems`."""
    results = []
    for parent, _, files in sorted(os.walk(folder)):
        if RESULT_FILE in files:
            with problems.caught():
                results.append(read_result(Path(parent, RESULT_FILE)))
    return results


def build_tables(results: Iterable[Result]) -> list[Table]:
    groups: dict[tuple[str, ...], list[Result]] = defaultdict(list)
    for result in results:
        rules = result["protocol"], json.dumps(result["scorer"], sort_keys=True)
        for split, record in result["splits"].items():
            groups[result["labels"]["data"], *rules, split, record["digest"]].append(result)
    return [
        Table(data, split, group[0]["splits"][split], protocol, group[0]["scorer"], _rows(group, split))
        for (data, protocol, _, split, _), group in sorted(groups.items(), key=lambda item: item[0][:3])
    ]


def _rows(results: list[Result], split: str) -> list[Row]:
    """One row per configuration, over its seeds, best first."""
    rows: dict[str, Row] = {}
    for result in results:
        labels = result["labels"]
        notes = [f"{key}={_shown(value)}" for key, value in result["overrides"].items()]
        fresh = Row(labels["backbone"], labels["head"], labels["text"], result["supervision"], notes)
        rows.setdefault(str(result["digests"]["variant"]), fresh).seeds[result["seed"]] = result["metrics"][split]
    _tell_apart(rows)
    heads = {result["head"] for result in results if not result["imported"]}
    for baseline in (result["baseline"] for result in results):
        if baseline and baseline["head"] not in heads:
            heads.add(name := baseline["head"])
            rows[name] = Row("", name, "", baseline["supervision"], [], {0: baseline["metrics"][split]})
    return sorted(rows.values(), key=lambda row: -mean(row.values("mIoU") or [0]))


def _tell_apart(rows: dict[str, Row]) -> None:
    """Rows that read alike, yet differ in their files or code, show their digests."""
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for variant, row in rows.items():
        alike[row.backbone, row.head, row.text, *row.notes].append(variant)
    for variants in alike.values():
        for variant in variants if len(variants) > 1 else ():
            rows[variant].notes.append(f"variant {variant[:8]}")


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)

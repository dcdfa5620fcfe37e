"""The figures that papers report, which ship as data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from vtgbench.reports.leaderboard import Board


@dataclass(frozen=True)
class Published:
    """One method's figures, as a paper gives them."""

    data: str
    supervision: str
    method: str
    features: str
    source: str
    protocol: str
    ablation: bool
    metrics: dict[str, dict[str, float]]  # by split


def asset(name: str) -> str:
    """Return the text of a file that ships with the package."""
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


@cache
def _content() -> dict[str, Any]:
    return yaml.load(asset("published.yaml"), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def published_columns(data: str, supervision: str | None) -> list[str]:
    """Return the metrics that papers on a dataset give besides the task's own columns."""
    return [
        metric
        for entry in _content()["columns"]
        if data in entry.get("data", [data]) and entry.get("supervision", supervision) == supervision
        for metric in entry["metrics"]
    ]


@cache
def all_published() -> list[Published]:
    """Return every published figure that ships with the package."""
    found = []
    for group in _content()["groups"]:
        for method, features, *figures in group["rows"]:
            metrics = {
                split: {name: value for name, value in zip(group["metrics"], values, strict=True) if value is not None}
                for split, values in zip(group["splits"], figures, strict=True)
            }
            about = (group["source"], group["protocol"], group.get("ablation", False))
            found.append(Published(group["data"], group["supervision"], method, features, *about, metrics))
    return found


def published_for(boards: Sequence[Board]) -> list[Published]:
    """Return the entries on the boards' datasets. The papers' ablations are listed only beside named variants."""
    ablated = {board.data for board in boards if any(row.variant for row in board.rows)}
    names = {board.data for board in boards}
    return [entry for entry in all_published() if entry.data in (ablated if entry.ablation else names)]

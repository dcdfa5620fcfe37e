"""Finds the resolved settings in which two rows differ, less those that cannot change their figures."""

import re
from typing import Any

from vtgbench.reports.rows import Row

# Settings that only name a run, say where or how fast it goes, or are the same for the whole board. Those of the
# data count through the digests of the training and test queries, except for the validation file.
NO_EFFECT = re.compile(
    r"out|device|memory_gb|seed|variant|protocol|baseline(\..+)?|score\..+|backbone|head|text|predict\.batch_size"
    r"|data(?!\.val$)(\..+)?|.+\.(label|graph|tensorboard|check_length)"
)


def differing_settings(a: Row, b: Row) -> list[str]:
    """Return the settings that both rows use and whose values differ, and "text" if their text encoders do."""
    ours, theirs = _values(a), _values(b)
    ignored: tuple[str, ...] = ("text.",) if ours.get("text") != theirs.get("text") else ()
    if a.result["digests"]["features"] == b.result["digests"]["features"]:
        ignored += ("backbone.",)
    keys = [key for key, value in ours.items() if theirs.get(key, value) != value]
    keys = [key for key in keys if not key.startswith(ignored) and _uses(a, key) and _uses(b, key)]
    return ["text", *keys] if a.text != b.text else keys


def _values(row: Row) -> dict[str, Any]:
    """Return the row's settings, in which a file counts by its content if the result has recorded that."""
    return row.settings | row.result["provenance"].get("files", {})


def _uses(row: Row, key: str) -> bool:
    """Return whether a setting can change the row's figures."""
    if NO_EFFECT.fullmatch(key):
        return False
    if key == "train.select":
        return row.trained
    if key == "train.select_by" and row.settings.get("train.select") == "last":
        return False
    parts = {"train": row.result["training"].get("epochs"), "backbone": row.backbone, "features": row.backbone}
    return bool((parts | {"text": row.text}).get(key.partition(".")[0], True))

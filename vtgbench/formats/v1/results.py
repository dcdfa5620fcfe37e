"""Brings a result of format 1 up to date, in memory."""

from typing import Any


def upgrade_result(old: dict[str, Any]) -> dict[str, Any]:
    """Return the result with the keys that format 2 added. Format 1 had one task, and no digest of training data."""
    labels, training = old["labels"], old["training"]
    ranked = any("mAP" in metrics for metrics in old["metrics"].values())
    columns = ["R1@0.3", "R1@0.5", "R1@0.7", "mIoU", *(["mAP"] if ranked else [])]
    learned = training.get("epochs") or training.get("seconds")
    trained_on = None
    if not old["imported"]:
        selection = training.get("selected_on") or {}
        held_out = selection["queries"] if selection.get("split", "").startswith("held-out") else 0
        queries = training.get("queries", 0) + training.get("dropped", 0) + held_out
        trained_on = {"label": labels["data"], "videos": None, "queries": queries or None, "published": None}
        trained_on |= {"digest": None, "same_data": True}
    return old | {
        "format": 2,
        "task": {"name": "moments", "main": "mIoU", "columns": columns},
        "blind": not (labels["backbone"] or labels["text"] or old["imported"] or learned),
        "trained_on": trained_on,
        "overlap": [],
        "control": None,
    }

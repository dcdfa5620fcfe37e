"""Brings a result of format 1 up to date, in memory."""

import math
from typing import Any

RELEASE = "0.1"
BLIND_HEADS = ("prior", "predict-all")  # heads could not declare it then
HELD_OUT_SHARE = 0.1


def upgrade_result(old: dict[str, Any]) -> dict[str, Any]:
    """Return the result with the keys that format 2 added. Format 1 had one task, and no digest of training data."""
    ranked = any("mAP" in metrics for metrics in old["metrics"].values())
    columns = ["R1@0.3", "R1@0.5", "R1@0.7", "mIoU", *(["mAP"] if ranked else [])]
    # Choosing a checkpoint reads timestamps, which format 1 overlooked where it was chosen on the test split.
    selected = old["protocol"] == "clean" and old["training"].get("selected_on")
    return old | {
        "format": 2,
        "supervision": "full" if selected else old["supervision"],
        "task": {"name": "moments", "main": "mIoU", "columns": columns},
        "blind": old["head"] in BLIND_HEADS and not old["imported"],
        "trained_on": None if old["imported"] else _trained_on(old),
        "overlap": [],
        "control": None,
        "digests": old["digests"] | {"answers": old["digests"]["run"]},
        "provenance": old["provenance"] | {"release": RELEASE},
    }


def _trained_on(old: dict[str, Any]) -> dict[str, Any]:
    """Work out the training split's size from the counts of what was left after a tenth was held out."""
    training, selection = old["training"], old["training"].get("selected_on")
    videos, queries = training["videos"], training["queries"] + training["dropped"]
    before_holding_out = [n for n in range(videos, 2 * videos + 2) if n - math.ceil(HELD_OUT_SHARE * n) == videos]
    possible = [videos]
    if selection and selection["split"].startswith("held-out"):
        possible = before_holding_out
        queries += selection["queries"] if queries else 0  # a zero-shot head saw none, so none were counted
    elif not selection and old["settings"].get("train.select") == "val":
        possible += before_holding_out  # an untrained head did not record whether videos were held out
        queries = 0
    return {
        "label": old["labels"]["data"],
        "videos": possible[0] if len(possible) == 1 else None,
        "possible_videos": possible,
        "queries": queries or None,
        "published": None,
        "digest": None,
        "same_data": True,
    }

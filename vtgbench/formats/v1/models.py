"""Reads the run folders of format 1, which had no model.json and left their encoder in the cache."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from vtgbench.api.files import read_text
from vtgbench.errors import UserError
from vtgbench.io.cache import cache_path

INCIDENTAL = ("out", "device", "memory_gb", "variant", "score.", "predict.", "train.graph", "train.tensorboard")


def record_of_run(result: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return the model's record, as far as its result tells it. It has no probe, and no list of its videos."""
    origin, digests = result["provenance"], result["digests"]
    if "release" not in origin:
        raise UserError(f"{folder} has no model.json. Copy the whole folder again.")
    kinds = [kind for kind in ("backbone", "head", "text") if result["labels"][kind]]
    kept = ("labels", "supervision", "blind", "settings", "overrides", "trained_on", "training", "pretraining")
    return {key: result[key] for key in kept} | {
        "format": 1,
        "digests": digests | {"base_features": origin.get("base_features")},
        "published": not result["settings"].get("data.root"),
        "vetted": [split["digest"] for split in result["splits"].values()],
        "provenance": origin,
        "plugins": [{"kind": kind, "name": result[kind], "origin": origin["plugins"][kind]} for kind in kinds],
        "layout": {},
        **dict.fromkeys(("directory", "code", "extractor")),
    }


def encoder_places(pretraining: Mapping[str, Any]) -> list[Path]:
    """Return where such a run's pre-trained encoder may be."""
    return [cache_path("pretrained", pretraining["digest"], "model.safetensors"), Path(pretraining["file"])]


def interrupted_checkpoint(settings_file: Path, values: Mapping[str, Any]) -> Path | None:
    """Return the checkpoint beside an unfinished run's settings file, if `values` are that run's settings."""
    checkpoint = settings_file.with_name("checkpoint.pt")
    with suppress(UserError, yaml.YAMLError, AttributeError):
        if checkpoint.exists():
            stored = yaml.safe_load(read_text(settings_file))
            if all(values.get(key) == value for key, value in stored.items() if not key.startswith(INCIDENTAL)):
                return checkpoint
    return None

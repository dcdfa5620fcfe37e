"""The record of a trained model: all that its results say of it, and all that loading it must check."""

from pathlib import Path
from typing import Any, TypedDict, cast

from vtgbench.api.files import read_json
from vtgbench.api.records import Supervision
from vtgbench.errors import UserError
from vtgbench.formats.results import RESULT_FILE, TrainedOn, read_result
from vtgbench.formats.v1.models import record_of_run

MODEL_FILE = "model.json"
MODEL_FORMAT = 2
SETTINGS_FILE = "settings.yaml"


class ModelRecord(TypedDict):
    """The content of model.json, which is written last. A run of format 1 lacks what may be None here."""

    format: int
    digests: dict[str, str | None]  # "run", "variant" (which seeds share), "weights", "features" and "base_features"
    labels: dict[str, str]
    supervision: Supervision
    blind: bool
    settings: dict[str, Any]
    overrides: dict[str, Any]
    directory: str | None  # where the relative paths among the settings start
    trained_on: TrainedOn | None
    published: bool  # its dataset was a benchmark, with its files as they are published
    vetted: list[str]  # the digests of the test splits that were checked for leaks before training
    training: dict[str, Any]
    pretraining: dict[str, Any] | None
    provenance: dict[str, Any]
    plugins: list[dict[str, str]]  # the `kind`, `name` and `origin` of each one that prediction needs
    code: dict[str, str] | None  # a digest of each of their modules
    extractor: str | None  # the digest of the backbone that reads files
    layout: dict[str, Any]  # from `Backbone.layout`


def read_record(folder: Path) -> ModelRecord:
    """Read the record of the model in a run's folder."""
    if not (path := folder / MODEL_FILE).exists():
        return cast(ModelRecord, record_of_run(dict(read_result(folder / RESULT_FILE)), folder))
    record = read_json(path)
    found = record.get("format") if isinstance(record, dict) else None
    if isinstance(found, int) and found > MODEL_FORMAT:
        raise UserError(f"{path} has model format {found}, from a newer vtgbench. Upgrade to read it.")
    if found != MODEL_FORMAT or ModelRecord.__annotations__.keys() - record.keys():
        raise UserError(f"{path} is not the record of a vtgbench model. Copy it again.")
    return record

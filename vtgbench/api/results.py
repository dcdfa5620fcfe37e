"""The result file, which is all that a report needs of a run."""

from pathlib import Path
from typing import Any, TypedDict, cast

from vtgbench.api.errors import UserError
from vtgbench.api.files import read_json
from vtgbench.api.records import Supervision

RESULT_FILE = "result.json"
RESULT_FORMAT = 1

Metrics = dict[str, Any]  # "queries", percentages (None without labels), and perhaps "intervals"


class SplitRecord(TypedDict):
    queries: int
    published: int  # more than `queries` where videos without features were skipped
    digest: str


class Result(TypedDict):
    format: int
    data: str
    backbone: str | None
    head: str
    text: str | None
    seed: int
    protocol: str
    supervision: Supervision | None  # None where an imported result does not say
    imported: bool
    labels: dict[str, str]  # how tables name the data, backbone, head and text
    overrides: dict[str, Any]  # the settings that differ from the recipes'
    scorer: dict[str, Any]
    metrics: dict[str, Metrics]
    splits: dict[str, SplitRecord]
    baseline: dict[str, Any] | None  # a blind head's name, supervision and metrics on the same queries
    training: dict[str, Any]
    pretraining: dict[str, Any] | None
    digests: dict[str, str | None]
    settings: dict[str, Any]
    provenance: dict[str, Any]


def read_result(path: Path) -> Result:
    result = read_json(path)
    found = result.get("format") if isinstance(result, dict) else None
    if isinstance(found, int) and found > RESULT_FORMAT:
        raise UserError(f"{path} has result format {found}, from a newer vtgbench. Upgrade to read it.")
    if found != RESULT_FORMAT or Result.__required_keys__ - result.keys():
        raise UserError(f"{path} is not a vtgbench result. Move it out of this folder.")
    return cast(Result, result)

"""The result file, which is all that a report needs of a run."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast, get_origin, is_typeddict

from vtgbench.api.files import read_json
from vtgbench.api.records import Supervision
from vtgbench.errors import UserError
from vtgbench.formats.v1.results import upgrade_result

RESULT_FILE = "result.json"
RESULT_FORMAT = 2
FAILURE_FILE = "failed.json"
FAILURE_FORMAT = 1
LABELS = ("data", "backbone", "head", "text")

Metrics = dict[str, Any]  # "queries", percentages (None without labels), and perhaps "intervals"
NOT_METRICS = ("queries", "intervals", "missing", "unparsable")  # the entries of `Metrics` that are no percentages


class SplitRecord(TypedDict):
    """Which queries a result was scored on."""

    queries: int
    published: int  # more than `queries` where videos without features were skipped
    digest: str


class TaskRecord(TypedDict):
    """What reports must know of the task."""

    name: str
    main: str  # the metric that ranks a table
    columns: list[str]  # the metrics that tables show


class TrainedOn(TypedDict):
    """The training split, before any of it was held out. Results of format 1 lack some of this."""

    label: str  # of its dataset
    videos: int | None
    possible_videos: NotRequired[list[int]]  # where the number is not known exactly
    queries: int | None
    published: int | None  # more than `queries` where videos without features were skipped
    digest: str | None
    same_data: bool  # False: the model is evaluated on another dataset than its own


class Overlap(TypedDict):
    """Videos that a reported split shares with what the model has seen."""

    split: str
    seen_in: str  # "training", "validation" or "pre-training"
    videos: int
    left_out: bool  # by data.overlap=skip; otherwise they are scored


class Result(TypedDict):
    """The content of result.json: one model's figures on some splits."""

    format: int
    folder: str  # that of this file
    task: TaskRecord
    blind: bool
    trained_on: TrainedOn | None  # None for imported predictions, and for a model that used no training data
    overlap: list[Overlap]
    control: str | None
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
    # Reports read "finished" and "named" (ISO times in UTC), "device", "head_classes", "base_features", "release"
    # (only in results of an older format) and "files" (the digest of each file that a setting names, by setting).
    provenance: dict[str, Any]


class Failure(TypedDict):
    """What a run that failed leaves in place of its result."""

    format: int
    data: str
    labels: dict[str, str]  # as in a result
    seed: int
    error: str
    log: str  # relative to the run's folder


def read_result(path: Path) -> Result:
    """Read a result of any format, as one of the current format."""
    content = read_json(path)
    if isinstance(content, dict):
        with suppress(KeyError, TypeError, AttributeError):  # such a file is refused below
            content = upgrade_result(content) if content["format"] == 1 else content
        content["folder"] = str(path.parent)
    result = cast(Result, _checked(path, content, "result", RESULT_FORMAT, Result))
    complete = set(LABELS) <= result["labels"].keys() and {"features", "variant", "score"} <= result["digests"].keys()
    complete = complete and TaskRecord.__annotations__.keys() <= result["task"].keys()
    if not complete or result["splits"].keys() != result["metrics"].keys():
        raise _foreign(path, "result")
    return result


def read_failure(path: Path) -> Failure:
    """Read the note that a failed run left."""
    return cast(Failure, _checked(path, read_json(path), "failure note", FAILURE_FORMAT, Failure))


def _checked(path: Path, content: Any, kind: str, current: int, schema: type) -> dict[str, Any]:
    found = content.get("format") if isinstance(content, dict) else None
    if isinstance(found, int) and found > current:
        raise UserError(f"{path} has {kind} format {found}, from a newer vtgbench. Upgrade to read it.")
    types: dict[str, Any] = {key: _plain_type(hint) for key, hint in schema.__annotations__.items()}
    if found != current or types.keys() - content.keys():
        raise _foreign(path, kind)
    if any(wanted in (dict, list, str, int) and not isinstance(content[key], wanted) for key, wanted in types.items()):
        raise _foreign(path, kind)
    return content


def _plain_type(hint: Any) -> Any:
    return dict if is_typeddict(hint) else get_origin(hint) or hint


def _foreign(path: Path, kind: str) -> UserError:
    return UserError(f"{path} is not a vtgbench {kind}. Move it out of this folder.")

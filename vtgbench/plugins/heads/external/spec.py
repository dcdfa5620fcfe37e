"""The YAML file that describes a codebase."""

from pathlib import Path, PurePath
from string import Template
from typing import Annotated, Any, Literal

import yaml
from annotated_types import Le, MaxLen, MinLen
from pydantic import BaseModel, ConfigDict, ValidationError

from vtgbench.api import Count, Positive, Supervision, UserError
from vtgbench.api.files import read_text
from vtgbench.errors import Problems, suggestion

FORMAT = 1
MAX_FILE_MB = 1
MAX_ITEMS = 1000
PLACES = ("python", "checkout", "here", "work", "train", "val", "test", "eval", "features", "text_features")
VALUES = ("checkpoint", "video_dim", "text_dim", "seed", "device", "gpu")

Command = Annotated[tuple[str, ...], MinLen(1)]


class Spec(BaseModel):
    """Relative paths start at the file's own folder."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    format: Annotated[int, Le(FORMAT)] = FORMAT
    name: Annotated[str, MinLen(1), MaxLen(100)]
    checkout: Annotated[str, MinLen(1)]
    python: Annotated[str, MinLen(1)] = "python3"
    layout: Literal["moment-detr", "vslnet", "2d-tan", "cpl"]
    supervision: Supervision = "full"
    train: Command | None = None
    checkpoint: str | None = None
    predict: Command | None = None
    predictions: str
    cwd: str = "$work"
    env: dict[str, str] = {}
    links: dict[str, str] = {}
    hours: Positive = 24.0  # for each command
    max_rows: Count | None = None
    row_seconds: Positive | None = None


def read_spec(path: Path) -> Spec:
    try:
        root = yaml.compose(read_text(path, MAX_FILE_MB).replace(":\u00a0", ": "), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = "Indent with spaces, and put quotes around text with braces or a colon."
        raise UserError(f"{path}{line}: {error.problem}. {advice}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} cannot be read as YAML: {str(error).splitlines()[0]}.") from None
    if not isinstance(root, yaml.MappingNode):
        raise UserError(f"{path} should hold lines of the form 'key: value'.")
    places: dict[str, str] = {}
    values: dict[str, Any] = {}
    for name, node in root.value:
        where = f"{path}, line {name.start_mark.line + 1}: "
        if (key := _text(name, where)) in values:
            raise UserError(f"{where}{key} is given twice.")
        if key not in Spec.model_fields:
            raise UserError(f"{where}Unknown key {key}. {suggestion(key, Spec.model_fields)}")
        places[key], values[key] = where, _value(node, where)
    try:
        spec = Spec.model_validate(values)
    except ValidationError as error:
        raise UserError(*(_complaint(dict(each), path, places) for each in error.errors())) from None
    _check(spec, path, places)
    return spec


def _text(node: yaml.Node, where: str) -> str:
    if not isinstance(node, yaml.ScalarNode) or "\0" in node.value:
        raise UserError(f"{where}Expected plain text here. Put quotes around text with brackets, braces or a colon.")
    return node.value


def _value(node: yaml.Node, where: str) -> Any:
    """Everything stays text, so that an argument reaches the command as it was typed."""
    if isinstance(node, yaml.ScalarNode):
        return _text(node, where)
    if len(node.value) > MAX_ITEMS:
        raise UserError(f"{where}There are more than {MAX_ITEMS:,} items here, which is the limit.")
    if isinstance(node, yaml.SequenceNode):
        return [_text(item, where) for item in node.value]
    return {_text(key, where): _text(item, where) for key, item in node.value}


def _complaint(error: dict[str, Any], path: Path, places: dict[str, str]) -> str:
    key = str(error["loc"][0])
    if error["type"] == "missing":
        return f"{path} lacks the key '{key}'."
    if error["type"] == "tuple_type":
        return f"{places[key]}{key} is a list of arguments, since no shell reads it: [$python, train.py, --seed, 0]."
    if key == "format":
        return f"{places[key]}This vtgbench reads format {FORMAT}. Upgrade it."
    return f"{places[key]}{key}: {error['msg'].replace('Input should', 'it should').split(', unable')[0]}."


def _check(spec: Spec, path: Path, places: dict[str, str]) -> None:
    problems = Problems()
    if not (spec.train or spec.predict):
        problems.append(f"{path} has no command. Give 'train', 'predict' or both.")
    if spec.checkpoint and not (spec.train and spec.predict):
        problems.append(f"{places['checkpoint']}A checkpoint goes from 'train' to 'predict', so it takes both.")
    for name in spec.links:
        if PurePath(name).is_absolute() or ".." in PurePath(name).parts or not PurePath(name).parts:
            problems.append(f"{places['links']}The link '{name}' should be a relative path inside $work.")
    problems += (f"{places['env']}'{name}' cannot name a variable." for name in spec.env if not name or "=" in name)
    for key in ("train", "checkpoint", "predict", "predictions", "cwd", "env"):
        value = getattr(spec, key) or ()
        known = {*PLACES, *VALUES} - (set() if spec.checkpoint and key == "predict" else {"checkpoint"})
        known -= set() if spec.layout == "moment-detr" else {"text_features", "text_dim"}
        for text in [value] if isinstance(value, str) else value.values() if isinstance(value, dict) else value:
            if not Template(text).is_valid():
                problems.append(f"{places[key]}'{text}' has a $ that starts no name. Write $$ for the sign itself.")
            problems += (
                f"{places[key]}${name} means nothing here. Known: {', '.join(f'${x}' for x in sorted(known))}."
                for name in Template(text).get_identifiers()
                if name not in known
            )
    problems.check()

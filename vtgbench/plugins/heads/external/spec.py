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
PATH_NAMES = ("python", "checkout", "here", "work", "train", "val", "test", "eval", "features", "text_features")
VALUE_NAMES = ("checkpoint", "video_dim", "text_dim", "seed", "device", "gpu")

Command = Annotated[tuple[str, ...], MinLen(1)]


class Spec(BaseModel):
    """The keys of the YAML file. Relative paths start at the file's own folder."""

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
    """Read and validate the YAML file, or raise a `UserError` that names the line of each mistake."""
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
    locations: dict[str, str] = {}
    values: dict[str, Any] = {}
    for name, node in root.value:
        where = f"{path}, line {name.start_mark.line + 1}: "
        if (key := _text(name, where)) in values:
            raise UserError(f"{where}{key} is given twice.")
        if key not in Spec.model_fields:
            raise UserError(f"{where}Unknown key {key}. {suggestion(key, Spec.model_fields)}".strip())
        locations[key], values[key] = where, _value(node, where)
    try:
        spec = Spec.model_validate(values)
    except ValidationError as error:
        raise UserError(*(_message(dict(each), path, locations) for each in error.errors())) from None
    _check(spec, path, locations)
    return spec


def _text(node: yaml.Node, where: str) -> str:
    if not isinstance(node, yaml.ScalarNode) or "\0" in node.value:
        raise UserError(f"{where}Expected plain text here. Put quotes around text with brackets, braces or a colon.")
    return node.value


def _value(node: yaml.Node, where: str) -> Any:
    """Convert a node to text, or a list or dict of texts, so that an argument reaches the command as typed."""
    if isinstance(node, yaml.ScalarNode):
        return _text(node, where)
    if len(node.value) > MAX_ITEMS:
        raise UserError(f"{where}There are more than {MAX_ITEMS:,} items here, which is the limit.")
    if isinstance(node, yaml.SequenceNode):
        return [_text(item, where) for item in node.value]
    return {_text(key, where): _text(item, where) for key, item in node.value}


def _message(error: dict[str, Any], path: Path, locations: dict[str, str]) -> str:
    key = str(error["loc"][0])
    if error["type"] == "missing":
        return f"{path} lacks the key '{key}'."
    if error["type"] == "tuple_type":
        return f"{locations[key]}{key} is a list of arguments, since no shell reads it: [$python, train.py, --seed, 0]."
    if key == "format":
        return f"{locations[key]}This vtgbench reads format {FORMAT}. Upgrade it."
    return f"{locations[key]}{key}: {error['msg'].replace('Input should', 'it should').split(', unable')[0]}."


def _check(spec: Spec, path: Path, locations: dict[str, str]) -> None:
    problems = Problems()
    if not (spec.train or spec.predict):
        problems.append(f"{path} has no command. Give 'train', 'predict' or both.")
    if spec.checkpoint and not (spec.train and spec.predict):
        problems.append(f"{locations['checkpoint']}A checkpoint goes from 'train' to 'predict', so it takes both.")
    for name in spec.links:
        if PurePath(name).is_absolute() or ".." in PurePath(name).parts or not PurePath(name).parts:
            problems.append(f"{locations['links']}The link '{name}' should be a relative path inside $work.")
    problems += (f"{locations['env']}'{name}' cannot name a variable." for name in spec.env if not name or "=" in name)
    for key in ("train", "checkpoint", "predict", "predictions", "cwd", "env"):
        known = {*PATH_NAMES, *VALUE_NAMES}
        if key != "predict" or not spec.checkpoint:
            known.remove("checkpoint")
        if spec.layout != "moment-detr":
            known -= {"text_features", "text_dim"}
        value = list(spec.env.values()) if key == "env" else getattr(spec, key) or ()
        for text in [value] if isinstance(value, str) else value:
            if not Template(text).is_valid():
                problems.append(f"{locations[key]}'{text}' has a $ that starts no name. Write $$ for the sign itself.")
            problems += (
                f"{locations[key]}${name} means nothing here. Known: {', '.join(f'${x}' for x in sorted(known))}."
                for name in Template(text).get_identifiers()
                if name not in known
            )
    problems.check()

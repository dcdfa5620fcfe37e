"""A trained model's settings, with the changes that a user may make without training again."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from vtgbench.api import Choice, Head, UserError
from vtgbench.configs.grid import expand
from vtgbench.configs.recipes import override
from vtgbench.configs.resolve import RunConfig
from vtgbench.configs.schema import parameters, plain
from vtgbench.configs.settings import Evaluate
from vtgbench.configs.sources import Entries, stored_entries
from vtgbench.errors import Problems
from vtgbench.formats.models import ModelRecord
from vtgbench.harness.identity import MODEL_SETTINGS
from vtgbench.registry import Catalog

OF_THE_COMMAND = ("out", "device", "memory_gb")
FREE = (*OF_THE_COMMAND, "data", "split", "baseline", "variant", "predict", "score", "features.check_length")
OF_ANY_DATA = ("data.missing", "data.queries", "data.overlap")
TRAINING_FILES = ("data.train", "data.val")


def training_choice(head: Choice, kind: type[Head]) -> Choice:
    """Return the head as it is trained and selected: with its decoding settings at their defaults."""
    return replace(head, options={key: x for key, x in head.options.items() if key not in kind.decoding_settings})


def decoding_keys(kind: Any) -> set[str]:
    """Return the keys of a head's decoding settings."""
    return {f"head.{each.key}" for each in parameters(kind) if each.name in kind.decoding_settings}


def resolve_stored(
    record: ModelRecord, folder: Path, changes: Entries, catalog: Catalog, *, with_data: bool
) -> list[RunConfig[Evaluate]]:
    """Return the model's settings under `changes`, which may sweep. Its dataset is left out unless `with_data`."""
    Problems(
        f"{folder} needs {each['kind']}={each['name']}, which came from {each['origin']}. Install that package, or "
        "name that file with --plugin."
        for each in record["plugins"]
        if each["name"] not in catalog.names(each["kind"])  # type: ignore[arg-type]
    ).check()
    values = {key: value for key, value in record["settings"].items() if key not in (*OF_THE_COMMAND, "split")}
    own_options = any(key.startswith("data.") and key not in OF_ANY_DATA for key in changes)
    other_data = "data" in changes and (own_options or changes["data"].value != values["data"])
    if other_data or own_options:
        del values["data.overlap"]  # what was allowed was other data's overlap
    if other_data or not with_data:
        values = {key: x for key, x in values.items() if key.partition(".")[0] != "data" or key in OF_ANY_DATA}
    if not with_data:
        values = {key: value for key, value in values.items() if not key.startswith("baseline.")} | {"baseline": "none"}
    [own] = expand(stored_entries(values), catalog, Evaluate)
    values |= _relocated(own.values, record, folder)
    values |= {key: None for key in TRAINING_FILES if is_path(own.values.get(key)) and not Path(values[key]).exists()}
    stored = stored_entries(values)
    [own] = expand(stored, catalog, Evaluate)
    return [_checked(config, own, record, catalog) for config in expand(override(stored, changes), catalog, Evaluate)]


def _relocated(values: dict[str, Any], record: ModelRecord, folder: Path) -> dict[str, Any]:
    """Return relative paths as they count from where the run was started, even if that folder has moved since."""
    out, holder = Path(record["settings"]["out"]), folder.resolve().parent.parent
    depth = len(holder.parts) - len(out.parts)
    starts = [Path(*holder.parts[:depth])] if holder.parts[depth:] == out.parts and not out.is_absolute() else []
    starts += [Path(record["directory"])] if record["directory"] else []

    def found(path: Path | str) -> str:
        start = next((start for start in starts if (start / path).exists()), Path.cwd())
        return str(path if start == Path.cwd() else start / path)

    return {
        key: [found(path) for path in value] if isinstance(value, tuple | list) else found(value)
        for key, value in values.items()
        if is_path(value) or (isinstance(value, str) and key.rpartition(".")[2] in MODEL_SETTINGS)
        if key not in OF_THE_COMMAND
    }


def is_path(value: Any) -> bool:
    """Return whether a setting's value is a path, or a list of them."""
    return any(isinstance(item, Path) for item in (value if isinstance(value, tuple | list) else [value]))


def _checked(
    config: RunConfig[Evaluate], own: RunConfig[Evaluate], record: ModelRecord, catalog: Catalog
) -> RunConfig[Evaluate]:
    """Refuse changes that would need training, and return the settings with the overrides that tables should show."""
    changed = {key: value for key, value in config.values.items() if key not in own.values or own.values[key] != value}
    decoding = decoding_keys(catalog.load("head", str(own.settings.head.name)))
    reader = max((key for key in own.values if re.fullmatch(r"backbone(\.base)*", key)), key=len)
    for key, value in changed.items():
        part = key.partition(".")[0]
        # Fingerprints and probes tell whether a file that has moved, or a change to the reader, matters.
        is_place = (is_path(value) and part in ("backbone", "head", "text")) or key == "text.model"
        if not (key in decoding or key in FREE or part in FREE or is_place or key.startswith(f"{reader}.")):
            raise UserError(
                f"{key} is {plain(own.values.get(key))} in this model, and cannot change without training. "
                "Leave it out, or train another model with `vtgbench run`."
            )
    of_data = {key: value for key, value in config.overrides.items() if key.startswith("data.")}
    others = {key: value for key, value in (record["overrides"] | changed).items() if not key.startswith("data.")}
    hidden = (*OF_THE_COMMAND, "data", "split", "baseline", "predict.batch_size", "features.check_length")
    return replace(config, overrides={key: x for key, x in (others | of_data).items() if key not in hidden})

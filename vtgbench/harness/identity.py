"""The one rule of identity: what makes two plugins, or two groups of settings, the same."""

import dataclasses
import os
import platform
import re
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from vtgbench import __version__
from vtgbench.api import Choice, Plugin
from vtgbench.api.digests import digest, file_digest, file_digests
from vtgbench.api.hooks import PROJECT
from vtgbench.configs.schema import plain
from vtgbench.configs.settings import Settings
from vtgbench.registry.sources import source_digest

PROCEDURE = 2  # raise it when a change to the harness makes the same settings give another result
MODEL_SETTINGS = ("model", "weights")  # these are text, since they take a name on the Hub as well as a path


def describe(value: Any) -> Any:
    """Return settings as JSON, in which a file or a folder stands by its content and not by its place."""
    if isinstance(value, Choice):
        return {"name": value.name} | {key: describe(option) for key, option in value.options.items()}
    if dataclasses.is_dataclass(value):
        return {f.name: describe(getattr(value, f.name)) for f in dataclasses.fields(value) if f.compare}
    if isinstance(value, Path):
        return _folder_digest(value) if value.is_dir() else file_digest(value) if value.is_file() else None
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    return plain(value)


def _folder_digest(folder: Path) -> str:
    """Hidden files and Python's bytecode are left out, since tools add them unasked."""
    files = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__pycache__"))]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    contents = file_digests(filter(Path.is_file, files))
    return digest({path.relative_to(folder).as_posix(): content for path, content in contents.items()})


def identify(choice: Choice, plugin: Plugin, without: tuple[str, ...] = ()) -> dict[str, Any]:
    """Return all that decides a plugin's output: its settings but for `without`, version, fingerprint and code."""
    options = {key: _as_path(key, value) for key, value in choice.options.items() if key not in without}
    return {
        "settings": describe(dataclasses.replace(choice, options=options)),
        "version": plugin.version,
        "fingerprint": plugin.fingerprint(),
        "code": source_digest(type(plugin)),
    }


def _as_path(key: str, value: Any) -> Any:
    is_local = key in MODEL_SETTINGS and isinstance(value, str) and Path(value).expanduser().exists()
    return Path(value).expanduser() if is_local else value


def label(choice: Choice, *details: str) -> str:
    """Return how tables name a plugin."""
    return f"{choice.name} ({', '.join(filter(None, details))})" if any(details) else str(choice.name)


def safe_name(name: str) -> str:
    """Return a name that a file or a folder can have."""
    return re.sub(r"[^\w-]", "-", name, flags=re.ASCII)


def run_folder(settings: Settings, run: str) -> Path:
    """Return the folder of the model whose digest is `run`, under the settings' `out` and dataset."""
    parts = [settings.backbone.name, settings.head.name, f"seed{settings.seed}", run[:12]]
    return settings.out / safe_name(str(settings.data.name)) / safe_name("_".join(filter(None, parts)))


def now() -> str:
    """Return the time, as results record it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def provenance(*libraries: str) -> dict[str, Any]:
    """Return the time, and the versions of vtgbench, Python, NumPy and the `libraries`."""
    versions = {PROJECT: __version__, "python": platform.python_version()}
    return {"finished": now(), "versions": versions | {name: version(name) for name in ("numpy", *libraries)}}

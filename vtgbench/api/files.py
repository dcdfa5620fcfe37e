"""The data folder, and reading users' files with errors that name the file."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import platformdirs

from vtgbench.api.hooks import PROJECT
from vtgbench.errors import UserError


def data_folder() -> Path:
    return Path(os.environ.get("VTGBENCH_DATA") or platformdirs.user_data_dir(PROJECT)).expanduser()


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: Path, limit_mb: int = 1024) -> str:
    with open_text(path) as file:
        if path.stat().st_size > limit_mb * 2**20:
            raise UserError(f"{path} is larger than the limit of {limit_mb} MB for such a file.")
        return file.read()


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}, column {error.colno}: {error.msg} in JSON.") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply to be read.") from None

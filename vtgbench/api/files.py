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
    """Return the folder of datasets and word vectors, which `VTGBENCH_DATA` can name."""
    return Path(os.environ.get("VTGBENCH_DATA") or platformdirs.user_data_dir(PROJECT)).expanduser()


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open a UTF-8 file, with or without a byte order mark. Errors in reading it become a `UserError`."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: Path, limit_mb: int = 1024) -> str:
    """Return the text of a UTF-8 file, refusing one that is larger than `limit_mb`."""
    with open_text(path) as file:
        if path.stat().st_size > limit_mb * 2**20:
            raise UserError(f"{path} is larger than the limit of {limit_mb} MB for such a file.")
        return file.read()


def read_json(path: Path) -> Any:
    """Return the value in a JSON file, or raise a `UserError` that names the line."""
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}, column {error.colno}: {error.msg} in JSON.") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply to be read.") from None

"""Digests of values and of files' content, for a plugin's `fingerprint`."""

import hashlib
import json
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from vtgbench.errors import UserError
from vtgbench.io.cache import notes, stamp

LENGTH = 20


def digest(value: Any) -> str:
    """Return a stable hash of a JSON-serialisable value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:LENGTH]


def file_digest(path: Path) -> str:
    """Return a hash of a file's content."""
    return file_digests([path])[path]


def file_digests(paths: Iterable[Path]) -> dict[Path, str]:
    """Return a hash of each file's content. A file is read again only when it has been touched."""
    digests = {}
    with notes() as recall:
        for path in dict.fromkeys(paths):
            try:
                digests[path] = recall(stamp(path), partial(_read_digest, path))
            except OSError as error:
                raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    return digests


def _read_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:LENGTH]

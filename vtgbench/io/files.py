"""Writes files so that a crash leaves no half of one."""

import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vtgbench.errors import UserError


def check_writable(folder: Path, advice: str) -> None:
    """Make the folder, and raise a `UserError` that ends in `advice` if files cannot be written there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(f"Cannot write in {folder}: {error.strerror}. {advice}") from None


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that becomes `path`, with the umask's permissions, when the block ends well.

    `durable` waits for the disk; it can be left off for what is cheap to make again.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = _scratch(path)
    try:
        scratch.touch()
        mode = scratch.stat().st_mode
        yield scratch
        if scratch.stat().st_mode != mode:  # safetensors puts a private file in the scratch file's place
            scratch.chmod(mode)
        if durable:
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def link_or_copy(source: Path, path: Path) -> None:
    """Put a file of vtgbench's own at `path`: as a hard link where the disk allows it, and else as a copy."""
    scratch = _scratch(path)
    try:
        scratch.hardlink_to(source.resolve())
        scratch.replace(path)
    except OSError:
        with replacing(path) as copy:
            shutil.copyfile(source, copy)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Replace a file with UTF-8 text."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    """Replace a file with strict JSON."""
    write_text(path, json.dumps(value, indent=indent, allow_nan=False) + "\n")


def _scratch(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}.partial")

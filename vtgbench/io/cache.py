"""The cache: where each kind of work is kept so that it is not done twice. All of it can be made again."""

import json
import os
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any, Literal

import platformdirs

from vtgbench.io.files import check_writable, write_json

Kind = Literal["detections", "features", "findings", "pretrained", "shapes", "tables", "vectors"]

FORMAT = 1
NOTES_FILE = f"digests-v{FORMAT}.sqlite"
ABANDONED_SECONDS = 24 * 3600

_dry_run = ContextVar("dry_run", default=False)


def cache_folder() -> Path:
    """Return the cache's top folder, which `VTGBENCH_CACHE` can name."""
    return Path(os.environ.get("VTGBENCH_CACHE") or platformdirs.user_cache_dir("vtgbench")).expanduser()


def cache_path(kind: Kind, *names: str) -> Path:
    """Return the place of one entry of the cache."""
    return cache_folder().joinpath(kind, f"v{FORMAT}", *names)


def check_cache() -> None:
    """Raise a `UserError` if the cache cannot be written."""
    check_writable(cache_folder(), "Set VTGBENCH_CACHE to another folder.")


@contextmanager
def dry_run() -> Iterator[None]:
    """Within this block the cache is only read, and whatever would be downloaded raises `NotFetched`."""
    token = _dry_run.set(True)
    try:
        yield
    finally:
        _dry_run.reset(token)


def is_dry_run() -> bool:
    """Return whether writing and downloading are switched off."""
    return _dry_run.get()


def cached_json(path: Path, make: Callable[[], Any]) -> Any:
    """Return the JSON value at a `cache_path`, or make and store it if it is absent or damaged."""
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    value = make()
    if not is_dry_run():
        write_json(path, value, indent=None)
    return value


def scratch_file() -> IO[bytes]:
    """Open a nameless file on the cache's disk, since the system's temporary folder is often small."""
    if is_dry_run():
        return tempfile.TemporaryFile()
    cache_folder().mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryFile(dir=cache_folder())


def evict(kind: Kind, kept_bytes: int) -> None:
    """Delete the entries that were used longest ago, beyond `kept_bytes`, and what killed processes left."""
    with suppress(OSError):  # another process may be doing the same
        total, entries = 0, [(path.stat(), path) for path in cache_path(kind).iterdir()]
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            total += status.st_size
            abandoned = time.time() - status.st_mtime > ABANDONED_SECONDS
            if abandoned if path.suffix == ".partial" else total > kept_bytes:
                path.unlink()


def stamp(path: Path) -> str:
    """Return a text that changes whenever the file does: its name, size, times and inode."""
    status = path.stat()
    return ascii([path.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino])


@contextmanager
def notes() -> Iterator[Callable[[str, Callable[[], str]], str]]:
    """Yield `recall(key, make)`, which remembers short texts such as files' digests.

    They are kept in a database, since there may be millions. It only saves time, so its failures are passed over.
    """
    database, fresh = None, {}

    def recall(key: str, make: Callable[[], str]) -> str:
        with suppress(sqlite3.Error):
            if database and (row := database.execute("SELECT digest FROM notes WHERE stamp = ?", [key]).fetchone()):
                return row[0]
        if key not in fresh:
            fresh[key] = make()
        return fresh[key]

    with suppress(sqlite3.Error, OSError):
        if not is_dry_run():
            cache_folder().mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                (cache_folder() / NOTES_FILE).touch(exist_ok=False)  # SQLite would not follow the umask
        address = (cache_folder() / NOTES_FILE).absolute().as_uri()
        database = sqlite3.connect(f"{address}?mode={'ro' if is_dry_run() else 'rwc'}", uri=True)
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS notes (stamp TEXT PRIMARY KEY, digest TEXT) WITHOUT ROWID")
    try:
        yield recall
    finally:
        if database:
            with suppress(sqlite3.Error), database:
                if fresh:
                    database.executemany("REPLACE INTO notes VALUES (?, ?)", fresh.items())
            database.close()

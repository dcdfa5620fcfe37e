"""Downloads files from their publishers: resumed, checked, and put in place only when whole."""

from __future__ import annotations

import hashlib
import logging
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from vtgbench.errors import NotFetched, UserError
from vtgbench.io.cache import is_dry_run
from vtgbench.io.files import replacing

if TYPE_CHECKING:
    from vtgbench.api import Download

log = logging.getLogger(__name__)

RANGE_NOT_SATISFIABLE = 416


def fetch(downloads: Iterable[Download]) -> list[Download]:
    """Get the files that are absent, and return those. A file that is there is never touched."""
    absent = [download for download in downloads if not download.path.exists()]
    if absent and is_dry_run():
        raise NotFetched(f"The run will download {absent[0].url}" + (" and more." if absent[1:] else "."))
    for done, download in enumerate(absent):
        try:
            _get(download)
        except UserError:
            raise
        except Exception as error:
            wanted = "".join(f"\n  {each.url} -> {each.path}" for each in absent[done:])
            raise UserError(
                f"{download.path} is missing and cannot be fetched ({str(error).splitlines()[0][:120]}). "
                f"Try again, point VTGBENCH_DATA to a folder that has it, or put it in place yourself:{wanted}"
            ) from error
    return absent


def is_as_published(download: Download, path: Path) -> bool:
    """Return whether the file at `path` has the download's SHA-256, if one is known."""
    if download.sha256 is None:
        return True
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == download.sha256


def _address(download: Download) -> str:
    """Return the address to ask. A mirror serves https://HOST/PATH as MIRROR/HOST/PATH."""
    if mirror := os.environ.get("VTGBENCH_MIRROR"):
        return f"{mirror.rstrip('/')}/{download.url.partition('://')[2]}"
    return download.url


def _get(download: Download) -> None:
    from filelock import FileLock

    path, address = download.path, _address(download)
    part = path.with_name(f"{path.name}.part")
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(".fetch.lock")):
        if path.exists():  # another process has fetched it meanwhile
            return
        log.info("Fetching %s", address)
        _transfer(address, part)
        try:
            if not is_as_published(download, part) or (download.sha256 is None and _is_web_page(part)):
                raise UserError(
                    f"What {address} sent is not the published file (its SHA-256 or type differs). Try again."
                )
            if download.unzip:
                _unzip(part, path, address)
            else:
                part.replace(path)
        except UserError:
            part.unlink()
            raise
        part.unlink(missing_ok=True)


def _is_web_page(path: Path) -> bool:
    """Return whether the file is what a captive portal or a proxy sends in a file's place."""
    with path.open("rb") as file:
        return file.read(256).lstrip().startswith(b"<")


def _transfer(address: str, part: Path) -> None:
    from huggingface_hub.file_download import http_get  # any address: it retries, resumes and shows progress

    logging.getLogger("huggingface_hub.file_download").setLevel(logging.ERROR)
    held = part.stat().st_size if part.exists() else 0
    try:
        with part.open("ab") as file:
            # A range counts the bytes as sent, so they must not be compressed.
            http_get(address, file, resume_size=held, headers={"Accept-Encoding": "identity"})
    except Exception as error:  # a range that cannot be served means that the part is whole already
        if not held or getattr(getattr(error, "response", None), "status_code", None) != RANGE_NOT_SATISFIABLE:
            if part.exists() and not part.stat().st_size:
                part.unlink()
            raise


def _unzip(archive: Path, path: Path, address: str) -> None:
    try:
        with (
            zipfile.ZipFile(archive) as zipped,
            zipped.open(path.name) as source,
            replacing(path) as scratch,
            scratch.open("wb") as target,
        ):
            shutil.copyfileobj(source, target, 2**20)
    except (zipfile.BadZipFile, KeyError, zlib.error) as error:
        raise UserError(f"What {address} sent is not a whole archive of {path.name} ({error}). Try again.") from None

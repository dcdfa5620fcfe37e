"""Digests of values and of files' content."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from vtgbench.api.errors import UserError
from vtgbench.api.files import cache_folder, read_json, write_json

LENGTH = 20


def digest(value: Any) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:LENGTH]


def file_digest(path: Path) -> str:
    return file_digests([path])[path]


def file_digests(paths: Iterable[Path]) -> dict[Path, str]:
    """Of the files' content. A file is read again only when its size, times or inode have changed."""
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    for path in dict.fromkeys(paths):
        by_folder[path.parent].append(path)
    digests = {}
    for folder, files in by_folder.items():
        memo_path = cache_folder() / "digests" / "v1" / f"{digest(str(folder.resolve()))}.json"
        try:
            memo = read_json(memo_path)
        except UserError:
            memo = {}
        fresh = {}
        for path in files:
            status = path.stat()
            stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
            known_stamp, known = memo.get(path.name, (None, ""))
            if known_stamp != stamp:
                with path.open("rb") as file:
                    known = hashlib.file_digest(file, "sha256").hexdigest()[:LENGTH]
                fresh[path.name] = (stamp, known)
            digests[path] = known
        if fresh:
            write_json(memo_path, memo | fresh, indent=None)
    return digests

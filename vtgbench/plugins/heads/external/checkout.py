"""The state of a codebase's folder: its commit, and how it differs from that."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from vtgbench.api import UserError
from vtgbench.api.digests import LENGTH, digest, file_digests

NO_CODE = {".git", "__pycache__"}
NAMES_KEPT = 100


def state_of(checkout: Path, ignore: Sequence[Path]) -> dict[str, Any]:
    """Describe a checkout: its commit, changes and untracked files. Outside git, every file counts as untracked."""
    if not _is_tracked(checkout):
        return {"commit": None, "changed": [], "changes": None} | _untracked(checkout, checkout.rglob("*"), ignore)
    changes = patch_of(checkout)
    others = (checkout / name for name in _names(checkout, "ls-files", "--others", "--exclude-standard"))
    return {
        "commit": _git(checkout, "rev-parse", "HEAD").decode().strip(),
        "changed": _names(checkout, "diff", "--name-only", "--relative", "HEAD")[:NAMES_KEPT],
        "changes": hashlib.sha256(changes).hexdigest()[:LENGTH] if changes else None,
    } | _untracked(checkout, (file for path in others for file in (path, *path.rglob("*"))), ignore)


def patch_of(checkout: Path) -> bytes:
    """Return the uncommitted changes to tracked files, as a patch."""
    options = ("--binary", "--no-color", "--no-ext-diff", "--no-textconv", "--submodule=diff")
    return _git(checkout, "diff", *options, "HEAD") if _is_tracked(checkout) else b""


def _untracked(checkout: Path, paths: Iterable[Path], ignore: Sequence[Path]) -> dict[str, Any]:
    outputs = [folder for folder in map(Path.resolve, ignore) if not checkout.is_relative_to(folder)]
    files = [
        path
        for path in sorted(paths)
        if not NO_CODE & set(path.relative_to(checkout).parts)
        and not any(map(path.is_relative_to, outputs))
        and path.is_file()
    ]
    found = {file.relative_to(checkout).as_posix(): content for file, content in file_digests(files).items()}
    return {"untracked": list(found)[:NAMES_KEPT], "untracked_content": digest(found) if found else None}


def _is_tracked(checkout: Path) -> bool:
    if not (shutil.which("git") and any((folder / ".git").exists() for folder in (checkout, *checkout.parents))):
        return False
    return bool(_names(checkout, "ls-files"))


def _names(checkout: Path, command: str, *options: str) -> list[str]:
    return [os.fsdecode(name) for name in _git(checkout, command, "-z", *options).split(b"\0") if name]


def _git(checkout: Path, *arguments: str) -> bytes:
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", str(checkout), *arguments]
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise UserError(f"git cannot tell the state of {checkout}: {reason}")
    return done.stdout

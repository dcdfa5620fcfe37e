"""Reads features that other tools extracted, in the layouts found in the wild."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from vtgbench.api import UserError
from vtgbench.api.files import read_text
from vtgbench.errors import some
from vtgbench.formats.exports import ATTRIBUTE, MANIFEST, SPANS
from vtgbench.io.hdf5 import follow, open_hdf5
from vtgbench.io.ids import VIDEO_SUFFIXES, bare_id

ARRAY_SUFFIXES = (".npy", ".npz", ".pt")
USUAL_KEYS = ("features", "c3d_features")


@dataclass(frozen=True)
class Stream:
    """One video's features from one source, with the times that an export records for them."""

    values: np.ndarray  # [n, D]
    row_seconds: float | None = None
    spans: np.ndarray | None = None  # [n, 2], where `row_seconds` does not give them


class FeatureFiles:
    """An HDF5 file, or a folder with a file per video. `key` chooses among several arrays of one video."""

    def __init__(self, path: Path, key: str | None) -> None:
        self.path, self.key = path, key
        self._file: h5py.File | None = None

    @cached_property
    def _is_folder(self) -> bool:
        return self.path.is_dir()

    @property
    def _hdf5(self) -> h5py.File:
        try:
            self._file = self._file or open_hdf5(self.path)
        except OSError as error:
            raise UserError(
                f"{self.path} is neither a folder nor a whole HDF5 file ({error}). For .npy, .npz or .pt "
                "files, name their folder."
            ) from None
        return self._file

    def _entries(self) -> Iterator[str]:
        if not self._is_folder:
            yield from self._hdf5
            return
        with os.scandir(self.path) as files:
            yield from (file.name for file in files if file.name.endswith(ARRAY_SUFFIXES))

    def example(self) -> str | None:
        """Return the name of any one entry, or None if there is none."""
        return next(self._entries(), None)

    @cached_property
    def _hashes(self) -> np.ndarray:
        """The sorted hashes of the entries' bare ids. There may be a million, so the names are not kept."""
        names = (name.rpartition(".")[0] if self._is_folder else name for name in self._entries())
        return np.sort(np.fromiter((hash(bare_id(name)) for name in names), np.int64))

    def _spelt_otherwise(self, video: str) -> list[str]:
        bare = bare_id(video)
        place = self._hashes.searchsorted(hash(bare))
        if hash(bare) not in self._hashes[place : place + 1]:
            return []
        stems = [prefix + bare for prefix in ("", "v_", "v_v_")]
        usual = self._named(stem + suffix for stem in stems for suffix in ("", *VIDEO_SUFFIXES))
        return usual or self._named(stem + suffix.upper() for stem in stems for suffix in VIDEO_SUFFIXES)

    def _named(self, spellings: Iterable[str]) -> list[str]:
        if not self._is_folder:
            return [name for name in spellings if name in self._hdf5]
        names = (name + suffix for name in spellings for suffix in ARRAY_SUFFIXES)
        return [name for name in names if os.path.isfile(f"{self.path}/{name}")]  # noqa: PTH113 (pathlib is slower)

    def entry(self, video: str) -> str | None:
        """Return the name of a video's array or file, which may add or lack `v_` and a video file's ending."""
        found = self._named([video]) or self._spelt_otherwise(video)
        if len(found) > 1:
            raise UserError(f"{self.path} has both {' and '.join(found)} for video {video}. Remove one.")
        return found[0] if found else None

    def files(self, video: str) -> list[Path]:
        """Return every file that decides a video's values or their times; none if the video is absent."""
        if (name := self.entry(video)) is None:
            return []
        if self._is_folder:
            return [self.path / name, *self._export_files(name)]
        files = [self.path]
        self._follow(name, files)
        return files

    def _export_files(self, name: str) -> list[Path]:
        """In a folder that is an export: the manifest, and then the entry's spans if it has any."""
        if self._manifest is None:
            return []
        spans = self.path / SPANS / name
        return [self.path / MANIFEST, spans] if spans.is_file() else [self.path / MANIFEST]

    @cached_property
    def _manifest(self) -> str | None:
        """The JSON with which an export describes itself."""
        if not self._is_folder:
            return self._hdf5.attrs.get(ATTRIBUTE)
        return read_text(self.path / MANIFEST) if (self.path / MANIFEST).is_file() else None

    def _follow(self, name: str, files: list[Path]) -> Any:
        stored = follow(self._hdf5, name, files)
        if isinstance(stored, h5py.Group) and (key := self._choose(stored)):
            return follow(stored, key, files)
        return stored

    def _choose(self, keys: Iterable[str]) -> str | None:
        """Return the key of a video's features among its several arrays, or None if that is unclear."""
        keys = list(keys)
        if self.key:
            return self.key if self.key in keys else None
        chosen = [key for key in keys if key in USUAL_KEYS] or keys
        return chosen[0] if len(chosen) == 1 else None

    def read(self, video: str) -> Stream:
        """Read a video's features."""
        if (name := self.entry(video)) is None:
            raise UserError(f"{self.path} has no features of video {video}.")
        return self.read_entry(name, f"The features of video {video}")

    def read_entry(self, name: str, subject: str) -> Stream:
        """Read the array or file of this name. Errors start with `subject`."""
        subject = f"{subject} in {self.path / name if self._is_folder else self.path}"
        try:
            stored, manifest, spans = self._load_file(name) if self._is_folder else self._load_array(name)
            if hasattr(stored, "keys"):
                if (key := self._choose(stored)) is None:
                    keys = some([str(key) for key in stored])
                    raise UserError(f"{subject} hold the arrays [{keys}]. Choose one with the setting 'key'.")
                stored = stored[key]
            values = as_rows(stored, subject)
        except UserError:
            raise
        except Exception as error:
            reason = "they hold more than plain arrays" if "pickl" in repr(error).lower() else repr(error)
            raise UserError(f"{subject} cannot be read: {reason}. Extract them again.") from None
        if spans is not None and spans.shape != (len(values), 2):
            raise UserError(f"{subject} have {len(values)} rows, but were exported with {len(spans)}. Export again.")
        return Stream(values, self._row_seconds(manifest) if spans is None else None, spans)

    def _load_array(self, name: str) -> tuple[Any, str | None, np.ndarray | None]:
        """Return an HDF5 entry, with the manifest and the spans of the export that it lies in, if any."""
        linked: list[Path] = []
        stored = self._follow(name, linked)
        manifest = stored.file.attrs.get(ATTRIBUTE, self._manifest) if linked else self._manifest
        return stored, manifest, stored.attrs.get(SPANS) if manifest else None

    def _load_file(self, name: str) -> tuple[Any, str | None, np.ndarray | None]:
        """Return a file's content, with the manifest and the spans of the export that it lies in, if any."""
        if name.endswith(".pt"):
            import torch

            stored = torch.load(self.path / name, map_location="cpu", weights_only=True)
        else:
            stored = np.load(self.path / name, allow_pickle=False)
        spans = self._export_files(name)[1:]
        return stored, self._manifest, np.load(spans[0], allow_pickle=False) if spans else None

    def _row_seconds(self, manifest: str | None) -> float | None:
        try:
            seconds = json.loads(manifest)["row_seconds"] if manifest is not None else None
            if seconds is None or seconds > 0:
                return seconds
        except (ValueError, KeyError, TypeError):
            pass
        raise UserError(f"The export {self.path} has a damaged description ({MANIFEST}). Export it again.")


def as_rows(stored: Any, subject: str) -> np.ndarray:
    """Return an array or tensor as [n, D], if dropping axes of size 1 makes it so. Errors start with `subject`."""
    values = stored.detach().float().cpu().numpy() if hasattr(stored, "detach") else np.asarray(stored)
    if values.dtype.kind not in "fiu":
        raise UserError(f"{subject} are not numbers but {values.dtype}. Extract them again.")
    axes = [size for size in values.shape if size != 1]
    if values.ndim > 2 and len(axes) <= 2 and values.size:
        return values.reshape(-1, axes[-1] if axes else 1)
    return np.atleast_2d(values)

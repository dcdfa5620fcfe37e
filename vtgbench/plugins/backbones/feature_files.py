"""Reads features that other tools extracted, in the layouts found in the wild."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from vtgbench.api import UserError
from vtgbench.errors import some
from vtgbench.io.ids import VIDEO_SUFFIXES, bare_id

ARRAY_SUFFIXES = (".npy", ".npz", ".pt")
USUAL_KEYS = ("features", "c3d_features")


class FeatureFiles:
    """An HDF5 file, or a folder with a file per video. `key` chooses among several arrays of one video."""

    def __init__(self, path: Path, key: str | None) -> None:
        self.path, self.key = path, key

    @cached_property
    def hdf5(self) -> h5py.File | None:
        if self.path.is_dir():
            return None
        try:
            return h5py.File(self.path, "r")
        except OSError as error:
            raise UserError(
                f"{self.path} is neither a folder nor a whole HDF5 file ({error}). For .npy, .npz or .pt "
                "files, name their folder."
            ) from None

    def _entries(self) -> Iterator[str]:
        if self.hdf5 is not None:
            yield from self.hdf5
            return
        with os.scandir(self.path) as files:
            yield from (file.name for file in files if file.name.endswith(ARRAY_SUFFIXES))

    def example(self) -> str | None:
        return next(self._entries(), None)

    @cached_property
    def _hashes(self) -> np.ndarray:
        """Of the bare ids that are there, in order. There may be a million, so the names are not kept."""
        names = (name if self.hdf5 is not None else name.rpartition(".")[0] for name in self._entries())
        return np.sort(np.fromiter((hash(bare_id(name)) for name in names), np.int64))

    def _spelt_otherwise(self, video: str) -> list[str]:
        bare = bare_id(video)
        if hash(bare) not in self._hashes[self._hashes.searchsorted(hash(bare)) :][:1]:
            return []
        stems = [prefix + bare for prefix in ("", "v_", "v_v_")]
        usual = self._named(stem + suffix for stem in stems for suffix in ("", *VIDEO_SUFFIXES))
        return usual or self._named(stem + suffix.upper() for stem in stems for suffix in VIDEO_SUFFIXES)

    def _named(self, spellings: Iterable[str]) -> list[str]:
        if self.hdf5 is not None:
            return [name for name in spellings if name in self.hdf5]
        names = (name + suffix for name in spellings for suffix in ARRAY_SUFFIXES)
        return [name for name in names if os.path.isfile(f"{self.path}/{name}")]  # noqa: PTH113 (pathlib is slower)

    def entry(self, video: str) -> str | None:
        """An id matches with or without `v_` and a video's file ending; an exact match comes first."""
        found = self._named([video]) or self._spelt_otherwise(video)
        if len(found) > 1:
            raise UserError(f"{self.path} has both {' and '.join(found)} for video {video}. Remove one.")
        return found[0] if found else None

    def file(self, video: str) -> Path | None:
        if (name := self.entry(video)) is None:
            return None
        return self.path / name if self.hdf5 is None else self.path

    def read(self, video: str) -> np.ndarray:
        """[n, D]."""
        name = str(self.entry(video))
        place = f"The features of video {video} in {self.file(video)}"
        try:
            values = self._array(self._load(name), place)
        except UserError:
            raise
        except Exception as error:
            reason = "they hold more than plain arrays" if "pickl" in repr(error).lower() else repr(error)
            raise UserError(f"{place} cannot be read: {reason}. Extract them again.") from None
        if values.dtype.kind not in "fiu":
            raise UserError(f"{place} are not numbers but {values.dtype}. Extract them again.")
        if values.ndim > 2 and len(axes := [size for size in values.shape if size != 1]) <= 2:
            values = values.reshape(-1, axes[-1] if axes else 1) if values.size else values
        return values[None] if values.ndim == 1 else values

    def _load(self, name: str) -> Any:
        if self.hdf5 is not None:
            return self.hdf5[name]
        if name.endswith(".pt"):
            import torch

            return torch.load(self.path / name, map_location="cpu", weights_only=True)
        return np.load(self.path / name, allow_pickle=False)

    def _array(self, stored: Any, place: str) -> np.ndarray:
        if hasattr(stored, "keys"):
            keys = [str(key) for key in stored]
            fitting = [key for key in keys if key in ([self.key] if self.key else USUAL_KEYS)]
            if len(chosen := fitting or ([] if self.key else keys)) != 1:
                raise UserError(f"{place} hold the arrays [{some(keys)}]. Choose one with the setting 'key'.")
            stored = stored[chosen[0]]
        return stored.detach().float().numpy() if hasattr(stored, "detach") else np.asarray(stored)

"""Hands features to other codebases: an HDF5 file with an array per video, or a folder of VIDEO.npy files."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from vtgbench.api import UserError, Video
from vtgbench.api.files import read_json
from vtgbench.errors import Problems
from vtgbench.io.files import replacing, write_json

EXPORT_FORMAT = 1
HDF5_SUFFIXES = (".hdf5", ".h5")
MANIFEST = "vtgbench.json"
ATTRIBUTE = "vtgbench"


class Export:
    """It adds to an earlier export of the same backbone, and touches nothing else."""

    def __init__(self, path: Path, about: dict[str, Any]) -> None:
        """`about` describes the features, and its `digest` tells them from others."""
        self.path, self.about = path, {"format": EXPORT_FORMAT, **about}
        self.is_hdf5 = path.suffix.lower() in HDF5_SUFFIXES
        if path.suffix.lower() in (".npy", ".npz", ".pt", ".pkl"):
            raise UserError(f"export= takes a file ending in .hdf5, or a folder for .npy files, and not {path.name}.")
        if path.exists() and self._earlier_digest() != about["digest"]:
            raise UserError(f"{path} holds something other than this backbone's features. Export to another place.")

    def _earlier_digest(self) -> str | None:
        try:
            if self.is_hdf5:
                with h5py.File(self.path, "r", locking=False) as file:
                    return json.loads(file.attrs[ATTRIBUTE])["digest"]
            if self.path.is_dir() and not any(self.path.glob("*.npy")):
                return self.about["digest"]
            return read_json(self.path / MANIFEST)["digest"]
        except (OSError, KeyError, ValueError, TypeError, UserError):
            return None

    def check(self, videos: Sequence[Video]) -> None:
        """An id becomes a file's or an array's name."""
        counts = Counter(video.id for video in videos)
        problems = Problems()
        for video in videos:
            if counts[video.id] > 1:
                problems.append(f"{video.path} shares the name {video.id} with another video. Rename one.")
            elif video.id in ("", ".", "..") or any(mark in video.id for mark in "/\\\0"):
                problems.append(f"The id {video.id!r} cannot name a file or an array. Rename the video.")
        problems.check()

    def write(self, features: Iterable[tuple[str, np.ndarray]]) -> None:
        """In float32, which every reader takes."""
        if not self.is_hdf5:
            write_json(self.path / MANIFEST, self.about)
            for name, values in features:
                with replacing(self.path / f"{name}.npy", durable=False) as scratch, scratch.open("wb") as file:
                    np.save(file, values.astype(np.float32))
            return
        with replacing(self.path) as scratch, h5py.File(scratch, "w", locking=False) as new:
            new.attrs[ATTRIBUTE] = json.dumps(self.about)
            for name, values in features:
                new[name] = values.astype(np.float32)
            if self.path.exists():
                with h5py.File(self.path, "r", locking=False) as old:
                    for name in old.keys() - new.keys():
                        old.copy(name, new)

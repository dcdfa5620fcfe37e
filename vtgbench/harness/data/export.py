"""Hands features to other codebases: an HDF5 file with an array per video, or a folder of VIDEO.npy files."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from vtgbench.api import Clips, UserError, Video
from vtgbench.api.files import read_json
from vtgbench.errors import Problems
from vtgbench.formats.exports import ATTRIBUTE, MANIFEST, SPANS
from vtgbench.io.files import replacing, write_json

EXPORT_FORMAT = 1
HDF5_SUFFIXES = (".hdf5", ".h5")


def check_ending(path: Path) -> None:
    """Refuse a name that promises another format than an export has."""
    if path.suffix.lower() in (".npy", ".npz", ".pt", ".pkl"):
        raise UserError(f"export= takes a file ending in .hdf5, or a folder for .npy files, and not {path.name}.")


class Export:
    """Writes features to `path`. It adds to an earlier export of the same backbone, and refuses anything else."""

    def __init__(self, path: Path, about: dict[str, Any]) -> None:
        """`about` describes the features, and its `digest` tells them from others."""
        self.path, self.about = path, {"format": EXPORT_FORMAT, **about}
        self.is_hdf5 = path.suffix.lower() in HDF5_SUFFIXES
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
        """Raise a `UserError` for ids that cannot name a file or an array of their own."""
        counts = Counter(video.id for video in videos)
        problems = Problems()
        for video in videos:
            if counts[video.id] > 1:
                problems.append(f"{video.path} shares the name {video.id} with another video. Rename one.")
            elif video.id in ("", ".", "..") or any(mark in video.id for mark in "/\\\0"):
                problems.append(f"The id {video.id!r} cannot name a file or an array. Rename the video.")
        problems.check()

    def write(self, features: Iterable[tuple[str, Clips]]) -> None:
        """Write each video's values in float32, which every reader takes, and the times of their rows."""
        if not self.is_hdf5:
            write_json(self.path / MANIFEST, self.about)
            for name, clips in features:
                if self._needs_spans(clips):
                    _save(self.path / SPANS / f"{name}.npy", clips.spans)
                else:
                    (self.path / SPANS / f"{name}.npy").unlink(missing_ok=True)
                _save(self.path / f"{name}.npy", clips.values.astype(np.float32))
            return
        with replacing(self.path) as scratch, h5py.File(scratch, "w", locking=False) as new:
            new.attrs[ATTRIBUTE] = json.dumps(self.about)
            for name, clips in features:
                timed = self._needs_spans(clips)
                # Only with `track_order` may an attribute exceed 64 kB.
                array = new.create_dataset(name, data=clips.values.astype(np.float32), track_order=timed)
                if timed:
                    array.attrs[SPANS] = clips.spans
            if self.path.exists():
                with h5py.File(self.path, "r", locking=False) as old:
                    for name in old.keys() - new.keys():
                        old.copy(name, new)

    def _needs_spans(self, clips: Clips) -> bool:
        """Whether the rows lie elsewhere than `row_seconds` puts them."""
        seconds = self.about.get("row_seconds")
        if not seconds:
            return True
        regular = Clips.evenly(clips.values, len(clips.values) * seconds)
        return not np.allclose(clips.spans, regular.spans, rtol=0, atol=1e-6)


def _save(path: Path, array: np.ndarray) -> None:
    with replacing(path, durable=False) as scratch, scratch.open("wb") as file:
        np.save(file, array)

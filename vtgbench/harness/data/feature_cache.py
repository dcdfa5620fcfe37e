"""One backbone's folders in the cache of features, and which versions of its code they are valid for."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from vtgbench.api import Clips
from vtgbench.io.cache import cache_path, is_dry_run
from vtgbench.io.files import replacing


class FeatureCache:
    """Features by a video's key, for the backbone whose settings and weights have the digest `name`.

    Features take days to extract, so other `code` does not discard them. A folder is used once `judge` has found that
    the code repeats one of its videos. If it does not, the code gets a folder of its own.
    """

    def __init__(self, name: str, code: str | None = None, *also: str) -> None:
        """`also` names further folders that may hold these features."""
        self.names, self.code, first = (name, *also), code, cache_path("features", name)
        self.valid, self.unjudged = [first], []
        if code is not None:
            folders = [first, *sorted(first.parent.glob(f"{name}-*")), *(first.with_name(each) for each in also)]
            self.valid = [folder for folder in folders if self._verdict(folder, "agrees").exists()]
            self.unjudged = [x for x in folders if x not in self.valid and _is_filled(x)]
            self.valid.append(first.with_name(f"{name}-{code}") if first in self.unjudged else first)
        self._marked = code is None

    def _verdict(self, folder: Path, verdict: str) -> Path:
        return folder / "code" / f"{self.code}.{verdict}"

    def _note(self, folder: Path, verdict: str) -> None:
        with replacing(self._verdict(folder, verdict), durable=False):
            pass

    def doubtful(self, device: str) -> list[Path]:
        """Return the folders that other code filled, and that have not been judged on this kind of device."""
        return [folder for folder in self.unjudged if not self._verdict(folder, f"differs-on-{device}").exists()]

    def judge(self, folder: Path, device: str, *, agrees: bool) -> None:
        """Record whether the present code repeats the folder's features."""
        self._note(folder, "agrees" if agrees else f"differs-on-{device}")
        self.unjudged.remove(folder)
        if agrees:
            self.valid.insert(0, folder)

    def place(self, key: str) -> Path:
        """Return the file that holds a video's features, or that will."""
        paths = [folder / f"{key}.safetensors" for folder in self.valid + self.unjudged * is_dry_run()]
        return next(filter(Path.exists, paths), paths[0])

    def holds(self, key: str) -> bool:
        """Return whether a video's features are there, and whole."""
        with suppress(FileNotFoundError, SafetensorError), safe_open(self.place(key), "np"):
            return True
        return False

    def read(self, key: str, folder: Path | None = None) -> Clips | None:
        """Return a video's features, or None if they are absent or were torn by a power cut."""
        with suppress(FileNotFoundError, SafetensorError):
            return Clips(**load_file(folder / f"{key}.safetensors" if folder else self.place(key)))
        return None

    def write(self, key: str, clips: Clips) -> None:
        """Store a video's features."""
        if not self._marked:
            self._note(self.valid[0], "agrees")
            self._marked = True
        with replacing(self.place(key), durable=False) as scratch:
            save_file({"values": clips.values, "spans": clips.spans}, scratch)


def _is_filled(folder: Path) -> bool:
    return any(folder.glob("code/*.agrees")) or any(folder.glob("*.safetensors"))


def agree(a: Clips, b: Clips, tolerance: float) -> bool:
    """Return whether two extractions have the same times, and the same values to a share `tolerance` of their norm."""
    if a.values.shape != b.values.shape or not np.allclose(a.spans, b.spans, atol=1e-6):
        return False
    first, second = a.values.astype(np.float64), b.values.astype(np.float64)
    return bool(np.linalg.norm(first - second) <= tolerance * np.linalg.norm(first))

"""Benchmarks whose annotation files are fetched from their publishers."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, NamedTuple

from vtgbench.api import Download, Role
from vtgbench.api.files import data_folder
from vtgbench.plugins.datasets.from_files import FromFiles


class File(NamedTuple):
    """A published file, with its checksum if that is on record."""

    name: str
    sha256: str | None


def github(repository: str, commit: str) -> str:
    """Return the address of a repository's files at one commit."""
    return f"https://raw.githubusercontent.com/{repository}/{commit}"


VSLNET = github("26hzhang/VSLNet", "3793c625f2e251a5f19a0d59f0c83b12e386f808") + "/data/dataset"
CHANGING = github("yytzsy/grounding_changing_distribution", "83b07d484104e2b5a33da9e17352aeabcc10fe5a")
COMPOSITIONAL = github("YYJMJC/Compositional-Temporal-Grounding", "2372337e9166b8e26b83ce936a8474c6ae127290")

CHANGING_SPLITS: Mapping[str, Role] = {"train": "train", "val": "val", "test-iid": "test", "test-ood": "test"}
COMPOSITIONAL_SPLITS: Mapping[str, Role] = {
    "train": "train",
    "test-trivial": "test",
    "novel-composition": "test",
    "novel-word": "test",
}


class Published(FromFiles):
    """A benchmark whose files lie at a pinned address. Its videos are its family's."""

    folder: ClassVar[str]
    address: ClassVar[str]
    published: ClassVar[Mapping[str, File]]  # by split

    def __init__(self, *, root: Path | None = None, videos: Path | None = None) -> None:
        self.root = root or data_folder() / self.folder
        paths = {split: self.root / file.name for split, file in self.published.items()}
        super().__init__(paths, videos or data_folder() / (self.family or self.folder) / "videos")

    def download(self, file: File) -> Download:
        """Return where a file comes from and where it goes."""
        return Download(f"{self.address}/{file.name}", self.root / file.name, file.sha256)

    def files(self, split: str) -> list[Download]:
        return [self.download(self.published[split])]

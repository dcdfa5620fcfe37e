"""Charades-STA, and the two datasets that divide its queries anew."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from vtgbench.api import Dataset, Query, Role, UserError, Video
from vtgbench.api.files import data_folder
from vtgbench.plugins.datasets.annotations import Row, read_captions, read_durations, read_lines

FAMILY = "charades-sta"


class Charades(Dataset):
    family = FAMILY
    video_source = "the Charades videos from https://prior.allenai.org/projects/charades"
    folder: ClassVar[str]
    source: ClassVar[str]
    files: ClassVar[Mapping[str, str]]

    def __init__(self, *, root: Path | None = None, videos: Path | None = None) -> None:
        self.root = root or data_folder() / self.folder
        self.video_folder = videos or data_folder() / FAMILY / "videos"
        self._rows: dict[str, list[Row]] = {}

    def check(self) -> None:
        if absent := [name for name in self.files.values() if not (self.root / name).is_file()]:
            raise UserError(
                f"The annotations of {self.folder} are missing: {', '.join(absent)}. Get them from "
                f"{self.source} and put them in {self.root}, or point VTGBENCH_DATA or data.root= to them."
            )

    def read(self, path: Path) -> Iterable[Row]:
        return read_captions(path)

    def rows(self, split: str) -> list[Row]:
        if split not in self._rows:
            self._rows[split] = list(self.read(self.root / self.files[split]))
        return self._rows[split]

    def videos(self, split: str) -> Iterator[Video]:
        for name, duration in {row.video: row.duration for row in self.rows(split)}.items():
            yield Video(name, duration, self.video_folder / f"{name}.mp4")

    def queries(self, split: str) -> Iterator[Query]:
        for number, row in enumerate(self.rows(split)):
            yield Query(number, row.video, row.text, ((row.start, row.end),))


class CharadesSTA(Charades):
    """Gao et al., ICCV 2017."""

    folder = FAMILY
    source = "https://github.com/26hzhang/VSLNet/tree/3793c625f2e251a5f19a0d59f0c83b12e386f808/data/dataset/charades"
    splits: ClassVar[Mapping[str, Role]] = {"train": "train", "test": "test"}
    files: ClassVar[Mapping[str, str]] = {
        "train": "charades_sta_train.txt",
        "test": "charades_sta_test.txt",
        "durations": "charades.json",
    }

    @cached_property
    def durations(self) -> dict[str, float]:
        return read_durations(self.root / self.files["durations"])

    def read(self, path: Path) -> Iterable[Row]:
        return read_lines(path, self.durations)


class CharadesCD(Charades):
    """Changing distributions: Yuan et al., 2021."""

    folder = "charades-cd"
    source = (
        "https://github.com/yytzsy/grounding_changing_distribution"
        "/tree/83b07d484104e2b5a33da9e17352aeabcc10fe5a/Charades-CD"
    )
    splits: ClassVar[Mapping[str, Role]] = {"train": "train", "val": "val", "test-iid": "test", "test-ood": "test"}
    files: ClassVar[Mapping[str, str]] = {name: f"charades_{name.replace('-', '_')}.json" for name in splits}


class CharadesCG(Charades):
    """Compositional generalisation: Li et al., CVPR 2022."""

    folder = "charades-cg"
    source = (
        "https://github.com/YYJMJC/Compositional-Temporal-Grounding"
        "/tree/2372337e9166b8e26b83ce936a8474c6ae127290/Charades-CG"
    )
    splits: ClassVar[Mapping[str, Role]] = {
        "train": "train",
        "test-trivial": "test",
        "novel-composition": "test",
        "novel-word": "test",
    }
    files: ClassVar[Mapping[str, str]] = {name: f"{name.replace('-', '_')}.json" for name in splits}

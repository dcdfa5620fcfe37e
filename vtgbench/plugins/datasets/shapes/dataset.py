"""The `shapes` dataset."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from annotated_types import Interval

from vtgbench.api import Dataset, Detection, Query, Video
from vtgbench.api.digests import digest
from vtgbench.errors import NotFetched
from vtgbench.io.cache import cache_path, is_dry_run
from vtgbench.io.progress import progress
from vtgbench.plugins.datasets.shapes.render import write_video
from vtgbench.plugins.datasets.shapes.script import FPS, NOVEL, Script, detect, write_script

Size = Annotated[int, Interval(ge=1, le=100_000)]
NOVEL_SPLIT = "novel-composition"


class Shapes(Dataset):
    """Generated videos of coloured shapes that move, for demos and tests. Nothing is downloaded.

    Every event is a query, except in the split novel-composition, which asks only for its unseen combinations.
    """

    splits = {"train": "train", "val": "val", "test": "test", NOVEL_SPLIT: "test"}

    def __init__(self, *, train_videos: Size = 240, test_videos: Size = 50) -> None:
        """`train_videos` is the size of the training split, and `test_videos` that of each of the other three."""
        self.scripts = {
            split: {
                f"{split}-{number:05}": write_script(np.random.default_rng([index, number]), split == NOVEL_SPLIT)
                for number in range(train_videos if split == "train" else test_videos)
            }
            for index, split in enumerate(self.splits)
        }

    def detail(self) -> str:
        return "generated"

    def _path(self, script: Script) -> Path:
        return cache_path("shapes", f"{digest(repr(script))}.mp4")

    def videos(self, split: str) -> Iterator[Video]:
        for name, script in self.scripts[split].items():
            yield Video(name, script.frames / FPS, self._path(script))

    def queries(self, split: str) -> Iterator[Query]:
        for name, script in self.scripts[split].items():
            for number, event in enumerate(script.events):
                if split != NOVEL_SPLIT or event.action in NOVEL:
                    yield Query(f"{name}-{number}", name, event.query, (event.window,))

    def narration(self, split: str) -> Iterator[Query]:
        for name, script in self.scripts[split].items():
            for number, (start, end, text) in enumerate(script.narration):
                yield Query(f"{name}-{number}", name, text, ((start, end),))

    def detections(self, video: Video) -> list[Detection]:
        split, _, number = video.id.rpartition("-")
        return detect(self.scripts[split][video.id], np.random.default_rng([len(self.splits), int(number)]))

    def prepare_videos(self) -> None:
        absent = [s for scripts in self.scripts.values() for s in scripts.values() if not self._path(s).exists()]
        if absent and is_dry_run():
            raise NotFetched(f"The run will generate {len(absent):,} videos.")
        for script in progress(absent, "Generating videos", "video"):
            write_video(script, self._path(script))

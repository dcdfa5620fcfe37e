"""HowTo100M (Miech et al., ICCV 2019), or any folder of videos with subtitles. It serves pre-training only."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from vtgbench.api import Dataset, Query, UserError, Video
from vtgbench.api.files import data_folder
from vtgbench.io.ids import VIDEO_SUFFIXES
from vtgbench.plugins.datasets.subtitles import SUFFIXES, Line, read_captions, read_subtitles

SOURCE = "https://www.di.ens.fr/willow/research/howto100m/"
LANGUAGE = re.compile(r"\.[a-z]{2,3}(-\w+)?$", re.IGNORECASE)
ENDINGS = (*VIDEO_SUFFIXES, *(suffix.upper() for suffix in VIDEO_SUFFIXES))


class HowTo100M(Dataset):
    splits = {"train": "train"}
    streams = True
    video_source = f"the videos listed at {SOURCE}"

    def __init__(self, *, root: Path | None = None, videos: Path | None = None, captions: Path | None = None) -> None:
        """`captions` is a JSON file, or a folder with a file for each video."""
        self.own = videos is not None and root is None
        root = root or data_folder() / "howto100m"
        self.folder = videos or root / "videos"
        usual = [root / "caption.json", root / "captions"]
        self.own &= captions is not None or _holds_subtitles(self.folder)
        self.captions = captions or next((path for path in usual if path.exists() and not self.own), self.folder)

    def check(self) -> None:
        if not (self.captions.is_file() or _holds_subtitles(self.captions)):
            raise UserError(
                f"There are no subtitles in {self.captions}. Get HowTo100M's caption.json from {SOURCE} and name it "
                "with data.captions=FILE, or name a folder of videos with .srt or .vtt files beside them: data.videos=."
            )

    def detail(self) -> str:
        return f"the folder {self.folder.absolute().name}" if self.own else ""

    def _video(self, name: str, within: Path = Path()) -> Video:
        """Its duration is left to its features, since opening a million files for it would take hours."""
        for stem in dict.fromkeys([name, LANGUAGE.sub("", name)]):
            for ending in ("", *ENDINGS) if stem.endswith(ENDINGS) else ENDINGS:
                if (path := self.folder / within / f"{stem}{ending}").is_file():
                    return Video((within / stem).as_posix(), 0.0, path)
        return Video((within / stem).as_posix(), 0.0, self.folder / within / f"{stem}.mp4")

    def _subtitles(self) -> Iterator[tuple[Video, list[Line]]]:
        if self.captions.is_file():
            yield from ((self._video(name), lines) for name, lines in read_captions(self.captions))
        for path in _subtitle_files(self.captions):
            yield self._video(path.stem, path.parent.relative_to(self.captions)), read_subtitles(path)

    def stream(self) -> Iterator[tuple[Video, list[Query]]]:
        for video, lines in self._subtitles():
            yield video, [Query(f"{video.id}#{n}", video.id, text, ((a, b),)) for n, (a, b, text) in enumerate(lines)]

    def videos(self, split: str) -> Iterator[Video]:
        return (video for video, _ in self._subtitles())


def _subtitle_files(folder: Path) -> Iterator[Path]:
    """As the folder yields them, for a list of them all would grow with the corpus."""
    if folder.is_dir():
        with os.scandir(folder) as entries:
            for entry in (entry for entry in entries if not entry.name.startswith(".")):
                if entry.is_dir(follow_symlinks=False):
                    yield from _subtitle_files(Path(entry))
                elif entry.name.lower().endswith(SUFFIXES):
                    yield Path(entry)


def _holds_subtitles(folder: Path) -> bool:
    return any(_subtitle_files(folder))

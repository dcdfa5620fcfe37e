"""HowTo100M (Miech et al., ICCV 2019), or any folder of videos with subtitles. It serves pre-training only."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from vtgbench.api import Dataset, Query, UserError, Video
from vtgbench.api.files import data_folder
from vtgbench.io.ids import VIDEO_SUFFIXES
from vtgbench.plugins.datasets.subtitles import SUFFIXES, Line, Units, read_captions, read_subtitles

SOURCE = "https://www.di.ens.fr/willow/research/howto100m/"
LANGUAGE = re.compile(r"\.[a-z]{2,3}(-\w+)?$", re.IGNORECASE)
ENDINGS = (*VIDEO_SUFFIXES, *(suffix.upper() for suffix in VIDEO_SUFFIXES))


class HowTo100M(Dataset):
    """HowTo100M, or any folder of videos with subtitles, as a corpus for pre-training.

    `captions` is a JSON file, or a folder with a file for each video. `units` are those of times in JSON and CSV.
    """

    splits = {"train": "train"}
    streams = True
    video_source = f"the videos listed at {SOURCE}"

    def __init__(
        self,
        *,
        root: Path | None = None,
        videos: Path | None = None,
        captions: Path | None = None,
        units: Units | None = None,
    ) -> None:
        only_videos = videos is not None and root is None
        root = root or data_folder() / "howto100m"
        self.folder, self.units = videos or root / "videos", units
        self.own = only_videos and (captions is not None or _holds_subtitles(self.folder))  # not HowTo100M itself
        usual = [] if self.own else [root / "caption.json", root / "captions"]
        self.captions = captions or next((path for path in usual if path.exists()), self.folder)

    def check(self) -> None:
        if not (self.captions.is_file() or _holds_subtitles(self.captions)):
            raise UserError(
                f"There are no subtitles in {self.captions}. Get HowTo100M's caption.json from {SOURCE} and name it "
                "with data.captions=FILE, or name a folder of videos with .srt or .vtt files beside them: data.videos=."
            )

    def detail(self) -> str:
        return f"the folder {self.folder.absolute().name}" if self.own else ""

    def _video(self, name: str, within: Path = Path()) -> Video:
        """Find a video's file. The duration is left to its features, since opening a million files would take hours."""
        stems, folder = list(dict.fromkeys([name, LANGUAGE.sub("", name)])), self.folder / within
        for stem in stems if folder.is_dir() else ():
            for ending in ("", *ENDINGS) if stem.endswith(ENDINGS) else ENDINGS:
                if os.path.isfile(path := f"{folder}/{stem}{ending}"):  # noqa: PTH113 (pathlib is slower)
                    return Video((within / stem).as_posix(), 0.0, Path(path))
        return Video((within / stems[-1]).as_posix(), 0.0, folder / f"{stems[-1]}.mp4")

    def stream(self) -> Iterator[tuple[Video, Iterator[Query]]]:
        """Yield each video with its subtitles, which are read, and may be refused, only when they are iterated."""
        if self.captions.is_file():
            for name, read in read_captions(self.captions, self.units):
                video = self._video(name)
                yield video, _queries(video, read)
        for path in _subtitle_files(self.captions):
            video = self._video(path.stem, path.parent.relative_to(self.captions))
            yield video, _queries(video, partial(read_subtitles, path, self.units))

    def videos(self, split: str) -> Iterator[Video]:
        return (video for video, _ in self.stream())


def _queries(video: Video, read: Callable[[], list[Line]]) -> Iterator[Query]:
    for number, (start, end, text) in enumerate(read()):
        yield Query(f"{video.id}#{number}", video.id, text, ((start, end),))


def _subtitle_files(folder: Path) -> Iterator[Path]:
    """Yield a folder's subtitle files unsorted, since a list of them all would grow with the corpus."""
    if folder.is_dir():
        with os.scandir(folder) as entries:
            for entry in (entry for entry in entries if not entry.name.startswith(".")):
                if entry.is_dir(follow_symlinks=False):
                    yield from _subtitle_files(Path(entry))
                elif entry.name.lower().endswith(SUFFIXES):
                    yield Path(entry)


def _holds_subtitles(folder: Path) -> bool:
    return any(_subtitle_files(folder))

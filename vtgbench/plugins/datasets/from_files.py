"""The base class of datasets that are read from annotation files."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from vtgbench.api import Dataset, Query, UserError, Video
from vtgbench.io.ids import VIDEO_SUFFIXES, bare_id, bare_name
from vtgbench.plugins.datasets.annotations import Annotation, read_annotations, read_durations

DURATION_SLACK = 0.01


class FromFiles(Dataset):
    """A dataset with one annotation file for each split, and a folder of videos."""

    no_duration: ClassVar[str] = "the duration of video {} is not known."

    def __init__(self, paths: Mapping[str, Path], video_folder: Path) -> None:
        self.paths, self.video_folder = paths, video_folder
        self._annotations: dict[str, list[Annotation]] = {}
        self._listings: dict[str, dict[str, Path]] = {}

    def annotations(self, split: str) -> list[Annotation]:
        """Return a split's annotations. Its file is read once."""
        if split not in self._annotations:
            self._annotations[split] = read_annotations(self.paths[split])
        return self._annotations[split]

    def duration_files(self) -> list[Path]:
        """Return the files that state the durations which the annotations lack."""
        return []

    @cached_property
    def _durations(self) -> dict[str, float]:
        return {video: length for path in self.duration_files() for video, length in read_durations(path).items()}

    @cached_property
    def _bare_durations(self) -> dict[str, float]:
        spellings = Counter(map(bare_name, self._durations))
        return {
            bare_name(video): length for video, length in self._durations.items() if spellings[bare_name(video)] == 1
        }

    def find_duration(self, video: str) -> float | None:
        """Return the duration of a video whose annotations state none, however the two files spell its name."""
        return self._durations.get(video) or self._bare_durations.get(bare_name(video))

    def _videos_in(self, subfolder: str) -> dict[str, Path]:
        if subfolder not in self._listings:
            folder = self.video_folder / subfolder
            files = sorted(folder.iterdir()) if folder.is_dir() else []
            self._listings[subfolder] = {bare_id(f.name): f for f in files if f.suffix.lower() in VIDEO_SUFFIXES}
        return self._listings[subfolder]

    def video_file(self, video: str) -> Path:
        """Return a video's file, with any known ending; or, if there is none, where it should be put."""
        named = self.video_folder / (video if video.lower().endswith(VIDEO_SUFFIXES) else f"{video}.mp4")
        subfolder = video.rpartition("/")[0]
        files = self._videos_in(subfolder) or self._videos_in("")  # the id may hold another machine's folder
        return files.get(bare_name(video), named) if files and not named.exists() else named

    def videos(self, split: str) -> Iterator[Video]:
        first: dict[str, Annotation] = {}
        for each in self.annotations(split):
            earlier = first.setdefault(each.video, each)
            if earlier.duration is None:
                first[each.video] = each
            elif each.duration is not None and abs(each.duration - earlier.duration) > DURATION_SLACK:
                raise UserError(
                    f"{self.paths[split]}, {each.place}: video {each.video} lasts {each.duration:g} s here and "
                    f"{earlier.duration:g} s on {earlier.place}. The duration is the whole video's."
                )
        for name, each in first.items():
            if (duration := each.duration or self.find_duration(name)) is None:
                raise UserError(f"{self.paths[split]}, {each.place}: {self.no_duration.format(name)}")
            yield Video(name, duration, self.video_file(name))

    def queries(self, split: str) -> Iterator[Query]:
        """Yield the queries. Unless all have ids of their own, they are numbered from 0 in the file's order."""
        annotations = self.annotations(split)
        numbered = any(each.id is None for each in annotations)
        for number, each in enumerate(annotations):
            qid = number if numbered or each.id is None else each.id
            yield Query(qid, each.video, each.text, each.windows, each.saliency)

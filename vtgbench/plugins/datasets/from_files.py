"""What all datasets that are read from annotation files share."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from vtgbench.api import Dataset, Query, UserError, Video
from vtgbench.io.ids import VIDEO_SUFFIXES, bare_id
from vtgbench.plugins.datasets.annotations import Row, read_annotations, read_durations

DURATION_SLACK = 0.01


class FromFiles(Dataset):
    no_duration: ClassVar[str] = "the duration of video {} is not known."

    def __init__(self, paths: Mapping[str, Path], video_folder: Path) -> None:
        self.paths, self.video_folder = paths, video_folder
        self._rows: dict[str, list[Row]] = {}

    def rows(self, split: str) -> list[Row]:
        if split not in self._rows:
            self._rows[split] = read_annotations(self.paths[split])
        return self._rows[split]

    def duration_files(self) -> list[Path]:
        return []

    @cached_property
    def _durations(self) -> dict[str, float]:
        return {video: length for path in self.duration_files() for video, length in read_durations(path).items()}

    def find_duration(self, video: str) -> float | None:
        """For a video whose annotations state none."""
        return self._durations.get(video)

    @cached_property
    def _video_files(self) -> dict[str, Path]:
        files = sorted(self.video_folder.iterdir()) if self.video_folder.is_dir() else []
        return {bare_id(file.name): file for file in files if file.suffix.lower() in VIDEO_SUFFIXES}

    def video_file(self, video: str) -> Path:
        named = self.video_folder / (video if video.lower().endswith(VIDEO_SUFFIXES) else f"{video}.mp4")
        return self._video_files.get(bare_id(video), named) if self._video_files and not named.exists() else named

    def videos(self, split: str) -> Iterator[Video]:
        first: dict[str, Row] = {}
        for row in self.rows(split):
            earlier = first.setdefault(row.video, row)
            if earlier.duration is None:
                first[row.video] = row
            elif row.duration is not None and abs(row.duration - earlier.duration) > DURATION_SLACK:
                raise UserError(
                    f"{self.paths[split]}, {row.place}: video {row.video} lasts {row.duration:g} s here and "
                    f"{earlier.duration:g} s on {earlier.place}. The duration is the whole video's."
                )
        for name, row in first.items():
            if (duration := row.duration or self.find_duration(name)) is None:
                raise UserError(f"{self.paths[split]}, {row.place}: {self.no_duration.format(name)}")
            yield Video(name, duration, self.video_file(name))

    def queries(self, split: str) -> Iterator[Query]:
        """Queries without ids of their own are numbered from 0, in the file's order."""
        rows = self.rows(split)
        numbered = any(row.id is None for row in rows)
        for number, row in enumerate(rows):
            yield Query(
                number if numbered or row.id is None else row.id, row.video, row.text, row.windows, row.saliency
            )

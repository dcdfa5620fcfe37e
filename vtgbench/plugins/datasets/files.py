"""The user's own annotations."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from vtgbench.api import Measures, Role, UserError, Video
from vtgbench.errors import Problems
from vtgbench.plugins.datasets.charades import duration_files_in
from vtgbench.plugins.datasets.from_files import FromFiles
from vtgbench.plugins.datasets.qvhighlights import MEASURES


class Files(FromFiles):
    video_source = "the videos (data.videos= names their folder)"
    no_duration = (
        "the duration of video {} is not known. Add a duration column, name a file of durations with "
        "data.durations=, or the folder of the videos with data.videos=."
    )

    def __init__(
        self,
        *,
        train: Path | None = None,
        val: Path | None = None,
        test: Path | None = None,
        durations: tuple[Path, ...] = (),
        videos: Path | None = None,
    ) -> None:
        given: dict[Role, Path | None] = {"train": train, "val": val, "test": test}
        self.splits = {role: role for role, path in given.items() if path}
        if not self.splits:
            raise UserError("data=files needs data.train=, data.val= or data.test=, each naming a file.")
        paths: dict[str, Path] = {role: path for role, path in given.items() if path}
        self.last = list(paths.values())[-1]
        super().__init__(paths, videos or self.last.parent / "videos")
        self.durations = durations

    def check(self) -> None:
        files = [*self.paths.values(), *self.durations]
        Problems(f"{path} is not a file. Correct the path." for path in files if not path.is_file()).check()

    def detail(self) -> str:
        return self.last.name

    @cached_property
    def measures(self) -> Measures:  # type: ignore[override]
        rows = [row for split in self.splits for row in self.rows(split)]
        if any(row.saliency for row in rows):
            return MEASURES
        return Measures(mean_ap=any(len(row.windows) > 1 for row in rows))

    def duration_files(self) -> list[Path]:
        return list(self.durations) or duration_files_in(self.last.parent)

    def find_duration(self, video: str) -> float | None:
        if (stated := super().find_duration(video)) or not self.video_file(video).is_file():
            return stated
        from vtgbench.api.video import video_seconds  # PyAV is slow to import

        return video_seconds(self.video_file(video)) or None

    def videos(self, split: str) -> Iterator[Video]:
        """A few moments outside their video are usual. Many mean that the times are not what they seem."""
        videos = {video.id: video for video in super().videos(split)}
        rows = [row for row in self.rows(split) if row.windows]
        lost = [row for row in rows if not any(s < min(e, videos[row.video].duration) for s, e in row.windows)]
        if 2 * len(lost) > len(rows):
            (start, end), duration = lost[0].windows[0], videos[lost[0].video].duration
            raise UserError(
                f"{self.paths[split]}, {lost[0].place}: the moment from {start:g} s to {end:g} s has no extent in its "
                f"video of {duration:g} s, and so it is for {len(lost):,} of {len(rows):,} queries. Times should be "
                "seconds or clock times, not frames or milliseconds, and the duration the whole video's."
            )
        return iter(videos.values())

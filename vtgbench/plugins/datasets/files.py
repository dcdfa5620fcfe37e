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
    """Your own annotation files: tables, or JSON in any of the usual layouts."""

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
        """Ratings in the files bring the highlight metrics, and several windows for a query bring mAP."""
        annotations = [each for split in self.splits for each in self.annotations(split)]
        if any(each.saliency for each in annotations):
            return MEASURES
        return Measures(mean_ap=any(len(each.windows) > 1 for each in annotations))

    def duration_files(self) -> list[Path]:
        return list(self.durations) or duration_files_in(self.last.parent)

    def find_duration(self, video: str) -> float | None:
        if (stated := super().find_duration(video)) or not self.video_file(video).is_file():
            return stated
        from vtgbench.api.video import video_seconds  # PyAV is slow to import

        return video_seconds(self.video_file(video)) or None

    def videos(self, split: str) -> Iterator[Video]:
        """Yield the videos, but refuse a file with most moments outside theirs: its times are not seconds."""
        videos = {video.id: video for video in super().videos(split)}
        labelled = [each for each in self.annotations(split) if each.windows]
        lost = [each for each in labelled if not any(s < min(e, videos[each.video].duration) for s, e in each.windows)]
        if 2 * len(lost) > len(labelled):
            (start, end), duration = lost[0].windows[0], videos[lost[0].video].duration
            raise UserError(
                f"{self.paths[split]}, {lost[0].place}: the moment from {start:g} s to {end:g} s has no extent in its "
                f"video of {duration:g} s, and so it is for {len(lost):,} of {len(labelled):,} queries. Times should "
                "be seconds or clock times, not frames or milliseconds, and the duration the whole video's."
            )
        return iter(videos.values())

"""The `features` backbone: features that were extracted elsewhere."""

from pathlib import Path
from typing import Annotated

import numpy as np
from annotated_types import MinLen

from vtgbench.api import Backbone, Clips, Positive, UserError, Video
from vtgbench.errors import Problems
from vtgbench.plugins.backbones.feature_files import FeatureFiles

JOIN_SLACK_ROWS = 2
JOIN_SLACK_SHARE = 0.05


class Features(Backbone):
    """Several paths are streams, joined side by side in the order given and cut to the shortest."""

    extracts = False

    def __init__(
        self,
        *,
        path: Annotated[tuple[Path, ...], MinLen(1)],
        key: str | None = None,
        rate: Positive | None = None,
        unit_streams: bool = False,
        label: str | None = None,
    ) -> None:
        """`rate` is rows per second. Without it a video's rows are spread evenly over its duration."""
        self.streams = [FeatureFiles(each, key) for each in path]
        self.rate, self.unit_streams = rate, unit_streams
        self.label = label or " + ".join(each.absolute().stem for each in path)

    def check(self) -> None:
        problems = Problems()
        for stream in self.streams:
            with problems.caught():
                if not stream.path.exists():
                    raise UserError(
                        f"The features {stream.path} are missing. Put there an HDF5 file with an array per "
                        "video, or a folder of VIDEO.npy, .npz or .pt files; or correct the path."
                    )
                if stream.example() is None:
                    raise UserError(f"{stream.path} is empty: it has no array, .npy, .npz or .pt for any video.")
        problems.check()

    def detail(self) -> str:
        return self.label

    def locate(self, video: Video) -> list[Path]:
        files = [file for stream in self.streams if (file := stream.file(video.id))]
        return files if len(files) == len(self.streams) else []

    def advice(self, video: Video) -> str:
        stream = next(stream for stream in self.streams if not stream.entry(video.id))
        return f"Add them to {stream.path}, whose entries look like '{stream.example()}'."

    def features(self, video: Video) -> Clips:
        parts = [stream.read(video.id) for stream in self.streams]
        if self.unit_streams:  # each on its own, before they are joined
            parts = [part / np.linalg.norm(part.astype("f4"), axis=-1, keepdims=True).clip(1e-12) for part in parts]
        values = parts[0]
        if len(parts) > 1:
            counts = [len(part) if part.ndim == 2 else 0 for part in parts]
            if not min(counts) or max(counts) - min(counts) > max(JOIN_SLACK_ROWS, JOIN_SLACK_SHARE * max(counts)):
                shapes = " and ".join(str(part.shape) for part in parts)
                raise UserError(f"The streams of video {video.id} cannot be joined: their shapes are {shapes}.")
            values = np.concatenate([part[: min(counts)] for part in parts], axis=1)
        values = np.atleast_1d(values)
        return Clips.evenly(values, len(values) / self.rate if self.rate else video.duration or _seconds(video))


def _seconds(video: Video) -> float:
    """For a corpus that states no durations."""
    if not (video.path and video.path.is_file()):
        raise UserError(
            "The videos' durations are not known. Give the features' rows per second, as the setting 'rate'."
        )
    from vtgbench.api.video import video_seconds  # PyAV is slow to import

    return video_seconds(video.path)

"""From a backbone's clips to the rows that a head sees: scaled, and evenly spread over the video."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from vtgbench.api import Clips, Scale, UserError, Video
from vtgbench.configs.settings import FeatureSettings
from vtgbench.harness.data.features import Source
from vtgbench.harness.data.findings import key_of, remembered
from vtgbench.harness.data.ragged import Ragged
from vtgbench.harness.data.table_file import stored_table
from vtgbench.harness.identity import describe
from vtgbench.harness.runtime import Runtime
from vtgbench.io.progress import progress

HALF_MAX = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class Scaler:
    mode: Scale
    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def fit(cls, mode: Scale, training: Iterable[np.ndarray]) -> Self:
        if mode != "standard":
            return cls(mode, np.zeros(1, np.float32), np.ones(1, np.float32))
        count, total, squares = 0, np.zeros(1), np.zeros(1)
        for values in training:
            wide = values.astype(np.float64)
            count, total = count + len(wide), total + wide.sum(0)
            squares = squares + np.einsum("nd,nd->d", wide, wide)
        mean = total / count
        std = np.sqrt((squares / count - mean**2).clip(0))
        # A dimension that never moves in training must not blow up when it moves later.
        std = np.maximum(std, 0.01 * std.mean()) if std.any() else np.ones_like(std)
        return cls(mode, mean.astype(np.float32), std.astype(np.float32))

    def tensors(self) -> dict[str, torch.Tensor]:
        return {"mean": torch.from_numpy(self.mean), "std": torch.from_numpy(self.std)}

    def __call__(self, values: np.ndarray) -> np.ndarray:
        values = values.astype(np.float32, copy=False)
        if self.mode == "l2":
            return values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-12)
        return (values - self.mean) / self.std if self.mode == "standard" else values


def resample(clips: Clips, duration: float, rows: int) -> np.ndarray:
    """`rows` rows that share `duration` equally.

    With no fewer rows than clips, a row is the clip nearest its centre. With fewer, it is the mean of the
    clips between two rounded edges; as in most published code, the edges stop at the last clip's start.
    """
    values, count = clips.values, len(clips.values)
    centres = clips.spans.mean(1)
    borders = (centres[:-1] + centres[1:]) / 2
    if rows >= count:
        return values[np.searchsorted(borders, (np.arange(rows) + 0.5) * duration / rows)]
    times = np.concatenate([clips.spans[:1, 0], borders, clips.spans[-1:, 1]])
    places = np.interp(np.linspace(0, duration, rows + 1), times, np.arange(count + 1))
    edges = np.minimum(places.round(6).round().astype(int), count - 1)  # halves go to even
    return np.add.reduceat(values, edges)[:-1] / np.diff(edges).clip(1)[:, None].astype(values.dtype)


def prepare_rows(clips: Clips, video: Video, scaler: Scaler, settings: FeatureSettings) -> torch.Tensor:
    """[n, D] in half precision."""
    count = max(len(clips.values), settings.min_rows)
    count = min(count, settings.max_rows or count)
    if settings.resample == "pick" and count < len(clips.values):
        even = resample(clips, video.duration, len(clips.values))
        rows = scaler(even[(np.arange(count) * (len(even) / count)).round().astype(int)])
    else:
        rows = resample(Clips(scaler(clips.values), clips.spans), video.duration, count)
    if max(rows.max(), -rows.min()) > HALF_MAX:
        raise UserError(
            f"The features of video {video.id} reach {abs(rows).max():.3g}, which half precision cannot "
            "hold. Check them, and use features.scale=standard or l2."
        )
    return torch.from_numpy(rows).half()


@dataclass(frozen=True)
class VideoTable:
    """Every video of a run, stored once."""

    rows: Ragged
    index: dict[str, int]
    scaler: Scaler

    @classmethod
    def build(
        cls,
        source: Source,
        videos: Sequence[Video],
        training: Iterable[Video],
        settings: FeatureSettings,
        runtime: Runtime,
    ) -> Self:
        training = list(training)

        def statistics() -> list[list[float]]:
            values = (source.clips(video).values for video in progress(training, "Statistics", "video"))
            fitted = Scaler.fit(settings.scale, values)
            return [fitted.mean.tolist(), fitted.std.tolist()]

        scaler = Scaler(settings.scale, *np.array(remembered(settings.scale, source, training, statistics), np.float32))

        def prepared() -> Iterator[torch.Tensor]:
            for video in progress(videos, "Features", "video"):
                yield prepare_rows(source.clips(video), video, scaler, settings)

        if source.lasting:
            question = [describe(settings), scaler.mean.tolist(), scaler.std.tolist()]
            rows = stored_table(key_of(question, source, videos), prepared(), runtime)
        else:
            rows = Ragged.of(prepared(), runtime)
        return cls(rows, {video.id: place for place, video in enumerate(videos)}, scaler)

    @property
    def dim(self) -> int:
        return self.rows.values.shape[1]

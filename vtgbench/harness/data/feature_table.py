"""From a backbone's clips to the rows that a head sees: scaled, and evenly spread over the video."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from vtgbench import __version__
from vtgbench.api import Clips, Scale, UserError, Video
from vtgbench.api.digests import digest
from vtgbench.configs.settings import FeatureSettings
from vtgbench.harness.data.features import Source
from vtgbench.harness.data.ragged import Ragged
from vtgbench.harness.data.table_file import stored_table
from vtgbench.harness.identity import PROCEDURE, describe
from vtgbench.harness.runtime import Runtime
from vtgbench.io.cache import cache_path, cached_json
from vtgbench.io.progress import progress

HALF_MAX = float(np.finfo(np.float16).max)
CUT_ROWS, CUT_SHARE = 3, 0.25  # features that end further than both before their video's end were cut off
MAX_DEVIATIONS = 20.0  # a dimension that hardly moves in training must not swamp the others when it moves later


@dataclass(frozen=True)
class Scaler:
    """Scales features. Standardising gives the same rows whatever the unit of any dimension."""

    mode: Scale
    mean: np.ndarray
    std: np.ndarray  # 0 for a dimension that is constant in training, which is then ignored
    limit: float = MAX_DEVIATIONS

    @classmethod
    def fit(cls, mode: Scale, training: Iterable[np.ndarray]) -> Self:
        """Take the statistics of the training videos' features, each [n, D]."""
        if mode != "standard":
            return cls(mode, np.zeros(1, np.float32), np.ones(1, np.float32))
        count, origin, total, squares = 0, np.zeros(1), np.zeros(1), np.zeros(1)
        for values in training:
            origin = origin if count else values[0].astype(np.float64)
            offsets = values - origin  # exactly 0 in a constant dimension, however large
            count, total = count + len(values), total + offsets.sum(0)
            squares = squares + np.einsum("nd,nd->d", offsets, offsets)
        std = np.sqrt((squares / count - (total / count) ** 2).clip(0))
        return cls(mode, (origin + total / count).astype(np.float32), std.astype(np.float32))

    @classmethod
    def from_tensors(cls, mode: Scale, tensors: Mapping[str, torch.Tensor]) -> Self:
        """Restore what `tensors` gave. A model that stores no limit was trained without one."""
        return cls(mode, tensors["mean"].numpy(), tensors["std"].numpy(), float(tensors.get("limit", np.inf)))

    def tensors(self) -> dict[str, torch.Tensor]:
        """Return the statistics, for saving with a model."""
        return {name: torch.tensor(getattr(self, name)) for name in ("mean", "std", "limit")}

    def __call__(self, values: np.ndarray) -> np.ndarray:
        values = values.astype(np.float32, copy=False)
        if self.mode == "l2":
            return values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-12)
        if self.mode == "none":
            return values
        if values.shape[1] != len(self.mean):
            raise UserError(f"The features have {values.shape[1]} dimensions, and the model's had {len(self.mean)}.")
        scaled = values - self.mean
        scaled /= np.where(self.std > 0, self.std, np.float32(np.inf))
        return scaled.clip(-self.limit, self.limit, out=scaled)


def resample(clips: Clips, duration: float, rows: int) -> np.ndarray:
    """Return `rows` rows that share `duration` equally.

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
    """Return a video's features as a head gets them: [n, D], scaled, evenly spread and in half precision."""
    count, covered = len(clips.values), clips.spans[-1, 1]
    if video.duration - covered > max(CUT_ROWS * covered / count, CUT_SHARE * video.duration) and covered > 0:
        count = round(count * video.duration / covered)  # features that were cut off keep their rows' length
    count = max(count, settings.min_rows)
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
class FeatureTable:
    """The rows of some videos, each stored once."""

    rows: Ragged
    index: dict[str, int]

    @classmethod
    def build(
        cls,
        videos: Sequence[Video],
        clips: Iterable[Clips],
        scaler: Scaler,
        settings: FeatureSettings,
        runtime: Runtime,
        key: str | None = None,
    ) -> Self:
        """Prepare each video's `clips`, unless the cache has the table under `key`."""
        pairs = zip(clips, progress(videos, "Features", "video"), strict=True)
        rows = stored_table(key, (prepare_rows(*pair, scaler, settings) for pair in pairs), runtime)
        return cls(rows, {video.id: place for place, video in enumerate(videos)})

    @classmethod
    def of(
        cls, source: Source, videos: Sequence[Video], scaler: Scaler, settings: FeatureSettings, runtime: Runtime
    ) -> Self:
        """Build the table of a source's videos, through the cache."""
        question = [describe(settings), scaler.mode, *(tensor.tolist() for tensor in scaler.tensors().values())]
        key = _key(question, source, videos) if source.lasting else None
        return cls.build(videos, map(source.clips, videos), scaler, settings, runtime, key)

    @property
    def dim(self) -> int:
        """The number of dimensions of a row."""
        return self.rows.values.shape[1]

    def item(self, video: str) -> torch.Tensor:
        """Return one video's rows."""
        return self.rows.item(self.index[video])


def fit_scaler(source: Source, videos: Sequence[Video], mode: Scale) -> Scaler:
    """Fit the scaling to the training videos' features, through the cache."""

    def statistics() -> list[list[float]]:
        fitted = Scaler.fit(mode, (source.clips(video).values for video in progress(videos, "Statistics", "video")))
        return [fitted.mean.tolist(), fitted.std.tolist()]

    return Scaler(mode, *np.array(remembered(mode, source, videos, statistics), np.float32))


def remembered(question: Any, source: Source, videos: Iterable[Video], find: Callable[[], Any]) -> Any:
    """Return the JSON value that `find` gets from a pass over the videos' features, through the cache."""
    if not source.lasting:
        return find()
    return cached_json(cache_path("findings", f"{_key(question, source, videos)}.json"), find)


def _key(question: Any, source: Source, videos: Iterable[Video]) -> str:
    about = [(video.id, video.duration, source.key(video)) for video in videos]
    return digest([__version__, PROCEDURE, question, source.stored_as, about])

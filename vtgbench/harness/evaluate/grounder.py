"""Finds moments in new videos with the model of a finished run."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from vtgbench.api import Clips, Query, Span, UserError, Video
from vtgbench.api.records import DECIMALS
from vtgbench.api.video import video_seconds
from vtgbench.api.windows import DISTINCT_IOU, nms
from vtgbench.configs.sources import Entry
from vtgbench.harness.data.extraction import extract
from vtgbench.harness.data.feature_table import FeatureTable
from vtgbench.harness.data.features import checked
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.data.splits import Split
from vtgbench.harness.evaluate.predictor import HeadPredictor
from vtgbench.harness.model.dataset import TensorDataset
from vtgbench.harness.model.trained import load_models
from vtgbench.harness.runtime import restoring_torch
from vtgbench.registry import Catalog

MAX_ROWS = 4096  # for a head with no limit of its own, whose memory may grow with the square of the rows
MAX_WINDOWS = 100_000

File = str | os.PathLike[str]
Given = np.ndarray | File | Sequence[np.ndarray | File]  # one video's features, or one for each of their streams


class Moment(NamedTuple):
    """A span of a video, with the head's score."""

    start: float  # seconds
    end: float
    score: float


@dataclass(frozen=True)
class Grounding:
    """The moments, and the model's scores over the stretch `shown`: the video, or the best moment's window."""

    moments: list[Moment]
    duration: float
    shown: Span
    map: np.ndarray | None  # [N, N]: the score of the span from cell i to cell j
    saliency: np.ndarray | None  # [T]


class Grounder:
    """A finished run's model, which finds moments in any video: `Grounder(run).predict(video, query)`."""

    @restoring_torch()
    def __init__(self, run: File, device: str = "auto", changes: Mapping[str, Any] | None = None) -> None:
        """`changes` override the run's settings: they say where files have moved to, or how to decode."""
        entries = {key: Entry(str(value)) for key, value in {**(changes or {}), "device": device}.items()}
        [self.run] = load_models(Path(run).expanduser(), entries, PluginCache(Catalog()))
        source = self.run.source
        self.run.check(backbone=source is not None and source.root.backbone.extracts)
        self.model, self.runtime = self.run.module, self.run.runtime

    def predict(
        self,
        video: File | None,
        query: str,
        *,
        top_k: int = 5,
        window: float | None = None,
        duration: float | None = None,
        features: Given | None = None,
    ) -> list[Moment]:
        """Return up to `top_k` moments, best first. A video's features are cached, so further queries are quick.

        `window` searches stretches of so many seconds, which overlap by half, in place of the whole video.
        `features` are for a run on features extracted elsewhere: an array [n, D], a file of one, or an HDF5 file or
        a folder that holds those of `video`, which may then be just an id. `duration` stands in for the video's own.
        """
        return self.ground(video, query, top_k=top_k, window=window, duration=duration, features=features).moments

    @torch.no_grad()
    @restoring_torch()
    def ground(
        self,
        video: File | None,
        query: str,
        *,
        top_k: int = 5,
        window: float | None = None,
        duration: float | None = None,
        features: Given | None = None,
    ) -> Grounding:
        """Like `predict`, with the scores behind the moments."""
        if not query.strip():
            raise UserError("The query is empty. Describe the moment in a sentence.")
        if top_k < 1 or not all(x is None or 0 < x < math.inf for x in (window, duration)):
            raise UserError("top_k, window and duration must be above zero.")
        self.runtime.activate()
        whole, clips = self._read(video, duration, features)
        stretches = _stretches(whole.duration, window)
        parts = [Video(str(number), end - start) for number, (start, end) in enumerate(stretches)]
        table = None if clips is None else self._table(clips, parts, stretches)
        split = Split.of("predict", "test", parts, [Query(part.id, part.id, query) for part in parts])
        settings = replace(self.run.settings.predict, top_k=top_k)
        predictor = HeadPredictor(self.model, lambda _: table, self.runtime, settings)
        dataset = predictor.dataset(split)
        answers = predictor.answer(dataset, split.task)
        found = [
            (Moment(round(offset + start, DECIMALS), round(offset + end, DECIMALS), score), number)
            for number, ((offset, _), each) in enumerate(zip(stretches, answers, strict=True))
            for start, end, score in each.windows
        ]
        if found and len(parts) > 1:  # neighbouring windows find the same moment, and it is kept once
            starts, ends, scores = np.array([moment for moment, _ in found]).T[:, None]
            picked = nms(starts, ends, scores, DISTINCT_IOU, min(top_k, len(found)))[0]
            found = [found[place] for place in picked if place >= 0]
        best = found[0][1] if found else 0
        moments = [_inside(moment, whole.duration) for moment, _ in found]
        return Grounding(moments, whole.duration, stretches[best], *self._scores(dataset, best))

    def _read(self, file: File | None, duration: float | None, features: Given | None) -> tuple[Video, Clips | None]:
        """Return the video, and its features before scaling if the head looks at them."""
        source = self.run.source
        video = _video(file, duration, may_be_id=source is not None and features is not None)
        if source is None:
            return video, None
        reader = source.root
        if features is not None:
            if reader.backbone.extracts:
                raise UserError("This run extracts its own features. Give it the video alone.")
            listed: list[Any] = list(features) if isinstance(features, list | tuple) else [features]
            given = [x if isinstance(x, np.ndarray) else Path(x).expanduser() for x in listed]
            read = partial(reader.backbone.given_features, given=given, layout=self.run.record["layout"])
            clips = checked(read(video), "The features")
            self.run.check_features(partial(_other_video, read, clips), "features=")
            video = replace(video, duration=video.duration or float(clips.spans[-1, 1]))
        elif not reader.backbone.extracts:
            raise UserError(
                f"This run was trained on features extracted elsewhere ({reader.backbone.detail()}), which vtgbench "
                "cannot make from a video. Extract this video's in the same way, and name them with features=FILE: "
                "a .npy file, or an HDF5 file that holds them."
            )
        elif video.path is None:
            raise UserError("Name the video with video=FILE.")
        else:
            extract(reader, [video], self.runtime).check()
            clips = reader.clips(video)
        clips = source.transform(clips, video)
        if (found := clips.values.shape[1]) != (wanted := self.model.head.inputs.video_dim):
            raise UserError(f"The features have {found} dimensions, and this run's had {wanted}.")
        return video, clips

    def _table(self, clips: Clips, parts: list[Video], stretches: list[Span]) -> FeatureTable:
        settings = self.run.settings.features
        settings = replace(settings, max_rows=settings.max_rows or max(MAX_ROWS, settings.min_rows))
        pieces = [clips] if len(parts) == 1 else (_between(clips, *stretch) for stretch in stretches)
        return FeatureTable.build(parts, pieces, self.run.scaler, settings, self.runtime)

    def _scores(self, dataset: TensorDataset, index: int) -> tuple[np.ndarray | None, np.ndarray | None]:
        [tensors] = dataset.batches([np.array([index])])
        prediction = self.model.head.predict(self.model.batch(tensors))
        cells = None if prediction.map_cells is None else int(prediction.map_cells[0])
        return (
            None if prediction.map is None else prediction.map[0, :cells, :cells].float().cpu().numpy(),
            None if prediction.saliency is None else prediction.saliency[0].float().cpu().numpy(),
        )


def _video(file: File | None, duration: float | None, *, may_be_id: bool) -> Video:
    """Beside given features the video may be an id or absent, and its duration 0 for unknown."""
    if file is None:
        if duration is None and not may_be_id:
            raise UserError("Name the video with video=FILE, or give its length beside features= with duration=.")
        return Video("", duration or 0.0)
    path = Path(file).expanduser()
    if path.is_file():
        return Video(path.stem, duration or video_seconds(path), path)
    if not may_be_id:
        raise UserError(f"The video {path} is not a file.")
    return Video(os.fspath(file), duration or 0.0)


def _other_video(read: Callable[[Video], Clips], own: Clips, video: Video) -> Clips | None:
    """Return another video's features from the given files. A file of one video gives its `own` for any."""
    with suppress(UserError):
        if not np.array_equal((clips := read(video)).values, own.values):
            return clips
    return None


def _stretches(duration: float, window: float | None) -> list[Span]:
    if window is None or window >= duration:
        return [(0.0, duration)]
    if 2 * duration / window > MAX_WINDOWS:
        raise UserError(f"Windows of {window:g} s would be more than the limit of {MAX_WINDOWS:,}. Lengthen them.")
    starts = np.linspace(0, duration - window, math.ceil(2 * duration / window) - 1).tolist()
    return [(start, start + window) for start in starts]


def _between(clips: Clips, start: float, end: float) -> Clips:
    """Return the clips that reach into the stretch, on its own clock. Never none."""
    first = min(int(np.searchsorted(clips.spans[:, 1], start, "right")), len(clips.spans) - 1)
    stop = max(int(np.searchsorted(clips.spans[:, 0], end)), first + 1)
    return Clips(clips.values[first:stop], clips.spans[first:stop] - start)


def _inside(moment: Moment, duration: float) -> Moment:
    start, end = (min(max(time, 0.0), round(duration, DECIMALS)) for time in moment[:2])
    return Moment(start, end, moment.score)

"""Finds moments in new videos with the model of a finished run."""

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from vtgbench.api import Clips, Query, Span, UserError, Video
from vtgbench.api.video import video_seconds
from vtgbench.api.windows import iou
from vtgbench.configs.sources import Entry
from vtgbench.harness.data.extraction import extract
from vtgbench.harness.data.feature_table import VideoTable, prepare_rows
from vtgbench.harness.data.ragged import Ragged
from vtgbench.harness.evaluate.predictor import DECIMALS, answer
from vtgbench.harness.model.dataset import TensorDataset
from vtgbench.harness.model.trained import FinishedRun
from vtgbench.harness.runtime import Runtime, restoring_torch

MAX_ROWS = 4096  # for a head with no limit of its own, whose memory may grow with the square of the rows
MAX_WINDOWS = 100_000
DISTINCT_IOU = 0.5

File = str | os.PathLike[str]


class Moment(NamedTuple):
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
    """`Grounder(run).predict(video, query)`. `changes` override the run's settings, for files that have moved."""

    def __init__(self, run: File, device: str = "auto", changes: dict[str, str] | None = None) -> None:
        self.runtime = Runtime.choose(device)
        entries = {key: Entry(str(value)) for key, value in (changes or {}).items()}
        self.run = FinishedRun(Path(run).expanduser(), self.runtime, entries)
        self.model, self.scaler = self.run.restore()
        self.model.to(self.runtime.device).eval()

    def predict(
        self,
        video: File | None,
        query: str,
        *,
        top_k: int = 5,
        window: float | None = None,
        duration: float | None = None,
        features: np.ndarray | File | None = None,
    ) -> list[Moment]:
        """Up to `top_k` moments, best first. A video's features are cached, so further queries are quick.

        `window` searches stretches of so many seconds, which overlap by half, in place of the whole video.
        `features` [n, D] are for a run on features extracted elsewhere; `duration` then stands in for a video.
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
        features: np.ndarray | File | None = None,
    ) -> Grounding:
        """`predict`, with the scores behind the moments."""
        if not query.strip():
            raise UserError("The query is empty. Describe the moment in a sentence.")
        if top_k < 1 or not all(x is None or 0 < x < math.inf for x in (window, duration)):
            raise UserError("top_k, window and duration must be above zero.")
        self.runtime.activate()
        whole = _video(video, duration)
        stretches = _stretches(whole.duration, window)
        parts = [Video(str(number), end - start) for number, (start, end) in enumerate(stretches)]
        table = self._table(self._clips(whole, features), parts, stretches) if self.model.head.uses_video else None
        queries = [Query(part.id, part.id, query) for part in parts]
        feed = TensorDataset(queries, {part.id: part for part in parts}, table, self.model, self.runtime)
        answers = answer(self.model, feed, replace(self.run.settings.predict, top_k=top_k))
        found = [
            (Moment(round(offset + start, DECIMALS), round(offset + end, DECIMALS), score), number)
            for number, ((offset, _), each) in enumerate(zip(stretches, answers, strict=True))
            for start, end, score in each.windows
        ]
        found = _merged(found, top_k) if len(parts) > 1 else found
        best = found[0][1] if found else 0
        scores, saliency = self._scores(feed, best)
        moments = [moment for moment, _ in found]
        if len(moments) == 1 and scores is not None:
            moments += _runners_up(moments[0], scores, stretches[best], top_k - 1)
        return Grounding(
            [_inside(x, whole.duration) for x in moments], whole.duration, stretches[best], scores, saliency
        )

    def _clips(self, video: Video, features: np.ndarray | File | None) -> Clips:
        top, base = self.run.backbones
        if features is not None:
            if base.extracts:
                raise UserError("This run extracts its own features. Give it the video alone.")
            choice = plan.base if (plan := top.pretraining()) else self.run.settings.backbone
            values, rate = _read_features(features), choice.options.get("rate")
            clips = Clips.evenly(values, len(values) / rate if rate else video.duration)
        elif not base.extracts:
            raise UserError(
                f"This run was trained on features extracted elsewhere ({base.detail()}), which vtgbench cannot make "
                "from a video. Extract this video's in the same way, and name them with features=FILE.npy."
            )
        elif video.path is None:
            raise UserError("Name the video with video=FILE.")
        else:
            _ = self.run.encoder  # a missing one shows before the video is decoded
            extract(self.run.reader, [video], self.runtime).check()
            clips = self.run.reader.clips(video)
        clips = self.run.transformed(clips, video)
        if (found := clips.values.shape[1]) != (wanted := self.model.head.inputs.video_dim):
            raise UserError(f"The features have {found} dimensions, and this run's had {wanted}.")
        return clips

    def _table(self, clips: Clips, parts: list[Video], stretches: list[Span]) -> VideoTable:
        settings = self.run.settings.features
        settings = replace(settings, max_rows=settings.max_rows or max(MAX_ROWS, settings.min_rows))
        pieces = [clips] if len(parts) == 1 else (_between(clips, *stretch) for stretch in stretches)
        rows = (prepare_rows(piece, part, self.scaler, settings) for piece, part in zip(pieces, parts, strict=True))
        return VideoTable(Ragged.of(rows, self.runtime), {part.id: k for k, part in enumerate(parts)}, self.scaler)

    def _scores(self, feed: TensorDataset, index: int) -> tuple[np.ndarray | None, np.ndarray | None]:
        [tensors] = feed.batches([np.array([index])])
        prediction = self.model.head.predict(self.model.batch(tensors))
        cells = None if prediction.map_cells is None else int(prediction.map_cells[0])
        return (
            None if prediction.map is None else prediction.map[0, :cells, :cells].float().cpu().numpy(),
            None if prediction.saliency is None else prediction.saliency[0].float().cpu().numpy(),
        )


def _video(file: File | None, duration: float | None) -> Video:
    if file is None:
        if duration is None:
            raise UserError("Name the video with video=FILE, or give its length beside features= with duration=.")
        return Video("video", duration)
    path = Path(file).expanduser()
    if not path.is_file():
        raise UserError(f"The video {path} is not a file.")
    return Video(path.stem, duration or video_seconds(path), path)


def _read_features(features: np.ndarray | File) -> np.ndarray:
    name = "The features" if isinstance(features, np.ndarray) else f"The features in {features}"
    try:
        values = features if isinstance(features, np.ndarray) else np.load(features, allow_pickle=False)
        if values.ndim == 2 and values.size and np.isfinite(values).all():
            return values
    except OSError as error:
        raise UserError(f"Cannot read {features}: {error.strerror}.") from None
    except (ValueError, AttributeError, TypeError, EOFError):
        pass
    raise UserError(f"{name} are not one array of finite numbers, rows x dimensions, as a .npy file holds.")


def _stretches(duration: float, window: float | None) -> list[Span]:
    if window is None or window >= duration:
        return [(0.0, duration)]
    if 2 * duration / window > MAX_WINDOWS:
        raise UserError(f"Windows of {window:g} s would be more than the limit of {MAX_WINDOWS:,}. Lengthen them.")
    starts = np.linspace(0, duration - window, math.ceil(2 * duration / window) - 1).tolist()
    return [(start, start + window) for start in starts]


def _between(clips: Clips, start: float, end: float) -> Clips:
    """The clips that reach into the stretch, on its own clock. Never none."""
    first = min(int(np.searchsorted(clips.spans[:, 1], start, "right")), len(clips.spans) - 1)
    stop = max(int(np.searchsorted(clips.spans[:, 0], end)), first + 1)
    return Clips(clips.values[first:stop], clips.spans[first:stop] - start)


def _merged(found: list[tuple[Moment, int]], top_k: int) -> list[tuple[Moment, int]]:
    """By score. Neighbouring windows find the same moment, and it is kept once."""
    kept: list[tuple[Moment, int]] = []
    for moment, number in sorted(found, key=lambda pair: -pair[0].score):
        if len(kept) < top_k and all(iou(np.array(moment[:2]), np.array(x[:2])) <= DISTINCT_IOU for x, _ in kept):
            kept.append((moment, number))
    return kept


def _runners_up(best: Moment, scores: np.ndarray, shown: Span, count: int) -> list[Moment]:
    """For a head that names one span: the next best of its map that are not much the same."""
    edges = np.linspace(*shown, len(scores) + 1)
    first, last = np.nonzero(np.triu(np.isfinite(scores)))
    left = np.stack([edges[first], edges[last + 1], scores[first, last]], axis=1)
    found = [best]
    while len(found) <= count and len(left := left[iou(left[:, :2], np.array(found[-1][:2])) <= DISTINCT_IOU]):
        found.append(Moment(*left[left[:, 2].argmax()].round(DECIMALS).tolist()))
    return found[1:]


def _inside(moment: Moment, duration: float) -> Moment:
    start, end = (min(max(time, 0.0), round(duration, DECIMALS)) for time in moment[:2])
    return Moment(start, end, moment.score)

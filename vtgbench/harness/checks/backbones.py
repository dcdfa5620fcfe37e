"""Checks of a backbone, on two short generated videos."""

import json
import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import av
import numpy as np
import torch

from vtgbench.api import Backbone, Choice, Clips, Pretraining, UserError, Video
from vtgbench.configs.settings import FeatureSettings
from vtgbench.harness.checks.findings import Fault, Findings
from vtgbench.harness.checks.heads import Trial, trying
from vtgbench.harness.checks.outputs import TOLERANCE, close
from vtgbench.harness.checks.planted import DIM, FixedWords
from vtgbench.harness.data.features import Reader
from vtgbench.harness.data.plugin_cache import TRIAL_INPUTS, PluginCache
from vtgbench.harness.train.factory import ModelFactory

FPS, WIDTH, HEIGHT = 10, 96, 64
SECONDS = (2, 4)


def check_backbone(choice: Choice, plugins: PluginCache) -> Findings:
    """Run all the checks of a backbone, on generated videos."""
    backbone: Backbone = plugins.plugin(choice)
    if plan := backbone.pretraining():
        return _check_pretraining(backbone, plan)
    if not backbone.extracts:
        raise UserError(f"backbone={choice.name} reads no videos, so it is checked against a dataset. Add data=NAME.")
    found = Findings()
    with tempfile.TemporaryDirectory() as folder:
        trial = _Trial(choice, plugins, Path(folder))
        if found.attempt("shapes", trial.shapes):
            found.attempt("range", trial.range)
            found.attempt("content", trial.content)
            found.attempt("chance", trial.chance)
        found.attempt("fingerprint", trial.fingerprint)
    return found


class _Uncached(Reader):
    def compute(self, video: Video) -> Clips:
        if not isinstance(found := super().compute(video), Clips):
            raise Fault(f"features gave a {type(found).__name__}. Return Clips.evenly(values, seconds) or other Clips.")
        return found

    def clips(self, video: Video) -> Clips:
        try:
            return super().clips(video)
        except UserError as error:
            raise Fault(str(error).removesuffix(" Extract them again.")) from None


class _Trial:
    def __init__(self, choice: Choice, plugins: PluginCache, folder: Path) -> None:
        self.choice, self.catalog = choice, plugins.catalog
        self.videos = [_write_video(folder / f"video{place}.mp4", seconds) for place, seconds in enumerate(SECONDS)]
        self.source = _Uncached(choice, self.catalog.build(choice))

    @cached_property
    def clips(self) -> list[Clips]:
        return [self.source.clips(video) for video in self.videos]

    def shapes(self) -> str:
        shapes = [list(clips.values.shape) for clips in self.clips]
        if shapes[0][1] != shapes[1][1]:
            raise Fault(f"Two videos got features {shapes[0]} and {shapes[1]}. They should be [rows, D], with one D.")
        return f"{shapes[1][1]} dimensions, {shapes[1][0]} rows for {SECONDS[1]} s"

    def range(self) -> None:
        for video, clips in zip(self.videos, self.clips, strict=True):
            start, end, row = clips.spans.min(), clips.spans.max(), np.diff(clips.spans).max()
            slack = row + 1 / FPS
            if (np.diff(clips.spans) < 0).any() or max(abs(start), abs(end - video.duration)) > slack:
                raise Fault(
                    f"The rows of a video of {video.duration:g} s run from {start:g} to {end:g}. "
                    "Spans are (start, end) in seconds, and should cover the video."
                )

    def content(self) -> None:
        if np.array_equal(self.clips[0].values[0], self.clips[1].values[0]):
            raise Fault("Two different videos got the same features, so no head can learn from them.")

    def chance(self) -> None:
        first, video = self.clips[0], self.videos[0]
        again = self.source.clips(replace(video, id="renamed", duration=video.duration + 0.5))
        for a, b in ((first.values, again.values), (first.spans, again.spans)):
            if a.shape != b.shape or not np.allclose(a, b, TOLERANCE, TOLERANCE):
                raise Fault(
                    "The same file gave other features. They are cached by its content, so they may depend neither "
                    "on chance (call .eval()) nor on earlier videos, video.id or video.duration."
                )

    def fingerprint(self) -> None:
        prints = [json.dumps(self.catalog.build(self.choice).fingerprint(), sort_keys=True) for _ in range(2)]
        if prints[0] != prints[1]:
            raise Fault("fingerprint() differs from one instance to the next, so no cached feature is found again.")


def _write_video(path: Path, seconds: int) -> Video:
    """Write a video of coloured blocks that drift to the right."""
    blocks = np.random.default_rng(seconds).integers(256, size=(HEIGHT // 16, WIDTH // 16, 3), dtype=np.uint8)
    picture = blocks.repeat(16, 0).repeat(16, 1)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", FPS, width=WIDTH, height=HEIGHT)
        assert isinstance(stream, av.VideoStream)
        for shift in range(seconds * FPS):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(picture, shift, 1), "rgb24")))
        container.mux(stream.encode())
    return Video(path.stem, float(seconds), path)


def _check_pretraining(backbone: Backbone, plan: Pretraining) -> Findings:
    """Its model gets a head's checks."""
    factory = ModelFactory(plan.build, FixedWords, plan.training, plan.seed)
    with trying(factory, FeatureSettings(scale=plan.scale), plan.build(TRIAL_INPUTS)) as trial:
        found = trial.check()
        if found[0].status == "ok":
            found.attempt("transform", lambda: _check_transform(backbone, trial))
    return found


@torch.no_grad()
def _check_transform(backbone: Backbone, trial: Trial) -> None:
    head = trial.trained.model.head.eval()
    for count in (1, 7, 300):
        rows = torch.randn(count, DIM)
        result = backbone.transform(head, rows)
        if result.ndim != 2 or len(result) != count or not result.isfinite().all():
            raise Fault(f"transform gave {list(result.shape)} for {count} rows. It should give a finite row for each.")
        if not close(result, backbone.transform(head, rows)):
            raise Fault("transform gave other features for the same rows. It may not depend on chance.")

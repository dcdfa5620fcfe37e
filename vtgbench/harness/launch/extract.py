"""Carries out `vtgbench extract`: finds the videos, shares them among torchrun's workers, and exports."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from vtgbench.api import Clips, Dataset, UserError, Video
from vtgbench.api.digests import digest
from vtgbench.api.video import video_seconds
from vtgbench.configs.sources import Entry
from vtgbench.configs.video import Extract
from vtgbench.errors import Problems, some
from vtgbench.harness.data.export import Export, check_ending
from vtgbench.harness.data.extraction import extract, judge_cache
from vtgbench.harness.data.features import Extracted, Source
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.model.trained import load_models
from vtgbench.harness.runtime import Runtime
from vtgbench.io.downloads import fetch
from vtgbench.io.ids import VIDEO_SUFFIXES
from vtgbench.io.progress import progress
from vtgbench.registry import Catalog

ELSEWHERE = "This backbone reads features that were extracted elsewhere. Name one that reads videos."


@dataclass
class Extraction:
    """What came of the command."""

    backbone: str
    videos: int = 0  # with features in the cache afterwards
    extracted: int = 0  # by this process
    failed: int = 0
    missing: int = 0
    problems: Problems = field(default_factory=Problems)


def extract_features(settings: Extract, catalog: Catalog) -> Extraction | None:
    """Fill the cache, and export it if asked. Under torchrun the first worker speaks for all, and others return None.

    Each worker takes its share. The first then goes over the other shares too, which helps the slow, waits for
    their last videos and meets every bad file, so the workers need no connection besides the cache.
    """
    rank, world = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    plugins, runtime = PluginCache(catalog), Runtime.choose(settings.device)
    if (settings.backbone.name is None) == (settings.run is None):
        names = "|".join(catalog.names("backbone"))
        raise UserError(f"Name either a backbone ({names}) or a run=FOLDER to take one from.")
    if (settings.data.name is None) == (settings.videos is None):
        raise UserError("Say which videos to extract, with either data=NAME or videos=FOLDER.")
    source = _of_run(settings.run, settings.device, plugins) if settings.run else _of_backbone(settings, plugins)
    if not isinstance(reader := source.root, Extracted):
        raise UserError(ELSEWHERE)
    found = Extraction(source.label)
    if settings.export:
        check_ending(settings.export)
    videos = video_files(settings.videos) if settings.videos else _present(settings, plugins, reader, found)
    export = None
    if settings.export:
        judge_cache(reader, videos, runtime)
        export = _export(settings.export, source, reader)
        export.check(videos)

    def count(video: Video, clips: Clips) -> None:
        found.extracted += 1

    shares = [videos[start::world] for start in ([rank] if rank else range(world))]
    queue = list(itertools.chain(shares[0], *(reversed(share) for share in shares[1:])))
    found.problems += extract(
        reader, queue, runtime, workers=settings.workers, batch_size=settings.batch_size, stored=count
    )
    if rank:
        return None  # torchrun would answer a failure here by stopping the other workers
    done = [video for video in videos if _holds(reader, video)]
    found.videos, found.failed = len(done), len(videos) - len(done)
    if export and done:
        export.write(_features(source, done))
    return found


def _of_run(run: Path, device: str, plugins: PluginCache) -> Source:
    [model] = load_models(run, {"device": Entry(device)}, plugins)
    if model.source is None:
        raise UserError(f"The run in {model.folder} has no backbone: its head does not look at the video.")
    if not model.source.root.backbone.extracts:
        raise UserError(ELSEWHERE)
    model.check(text=False)
    if model.source is not model.source.root and model.record["code"] not in (None, model.code):
        _ = model.module  # whose probe tells whether the encoder still gives the same features
    return model.source


def _of_backbone(settings: Extract, plugins: PluginCache) -> Source:
    reader = plugins.reader(settings.backbone)
    if settings.export and reader.backbone.extracts and plugins.plugin(settings.backbone).pretraining():
        raise UserError(
            f"The features of {settings.backbone.name} depend on its pre-training. Name a run that used it with "
            "run=FOLDER in place of the backbone, or export its base backbone."
        )
    return reader


def _export(path: Path, source: Source, reader: Extracted) -> Export:
    """An export goes by the name of its folder in the cache, which outlasts harmless changes to the code."""
    upper = None if source is reader else source.digest
    seconds = None if upper else getattr(reader.backbone, "clip_seconds", None)
    name = digest([reader.cache.valid[0].name, upper])
    return Export(path, {"backbone": source.label, "digest": name, "row_seconds": seconds})


def video_files(folder: Path) -> list[Video]:
    """Return the videos in a folder. Their durations are left unread, since features do not depend on them."""
    if folder.is_file():
        return [Video(folder.stem, 0.0, folder)]
    files = sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in VIDEO_SUFFIXES and not file.name.startswith(".") and not file.is_dir()
    )
    if not files:
        reason = f"holds no file ending in {', '.join(VIDEO_SUFFIXES)}" if folder.is_dir() else "does not exist"
        raise UserError(f"{folder} {reason}. Correct videos=.")
    return [Video(file.stem, 0.0, file) for file in files]


def _present(settings: Extract, plugins: PluginCache, source: Extracted, found: Extraction) -> list[Video]:
    dataset: Dataset = plugins.plugin(settings.data)
    fetch(dataset.downloads())
    dataset.prepare_videos()
    present: list[Video] = []
    absent: list[Video] = []
    for video in {video.id: video for split in dataset.splits for video in dataset.videos(split)}.values():
        (present if source.backbone.locate(video) else absent).append(video)
    found.missing = len(absent)
    if absent and (settings.missing == "error" or not present):
        found.problems.append(
            f"{len(absent):,} videos of {settings.data.name} are missing ({some([x.id for x in absent], 3)}). Get "
            f"{dataset.video_source}, and put {absent[0].id} at {absent[0].path}."
            + (" Or add data.missing=skip." if present else "")
        )
    return present


def _holds(source: Extracted, video: Video) -> bool:
    try:
        return source.holds(video)
    except UserError:  # a file that cannot be read, which extraction has named
        return False


def _features(source: Source, videos: list[Video]) -> Iterator[tuple[str, Clips]]:
    for video in progress(videos, "Exporting", "video"):
        clips = source.root.clips(video)
        if source is not source.root and video.path:
            clips = source.transform(clips, replace(video, duration=video.duration or video_seconds(video.path)))
        yield video.id, clips

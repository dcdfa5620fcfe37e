"""Looks a dataset over, and its features if there are any, before anyone trains on it."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

from vtgbench.api import Dataset
from vtgbench.configs.settings import Check
from vtgbench.errors import Problems, some
from vtgbench.harness.data.audit import audit
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.data.splits import Split, check_no_leak, read_split, shared_videos, videos_of
from vtgbench.io.downloads import fetch, is_as_published
from vtgbench.io.progress import progress
from vtgbench.registry import Catalog


@dataclass
class DatasetStats:
    splits: list[Split] = field(default_factory=list)
    counts: dict[str, dict[str, Any]] = field(default_factory=dict)
    shared: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: Problems = field(default_factory=Problems)  # what would stop a run


def survey(settings: Check, catalog: Catalog) -> DatasetStats:
    plugins, found = PluginCache(catalog), DatasetStats()
    dataset: Dataset = plugins.plugin(settings.data)
    with found.problems.caught():
        fetch(dataset.downloads())
    if dataset.streams:
        return _survey_stream(dataset, found)
    for name in dataset.splits:
        if all(file.path.exists() for file in dataset.files(name)):
            with found.problems.caught():
                found.splits.append(read_split(dataset, name))
    if not found.splits:
        found.problems.check()
    edited = [file for file in dataset.downloads() if file.path.exists() and not is_as_published(file, file.path)]
    found.notes += (f"{file.path} differs from the published file." for file in edited)
    found.counts = {split.name: _count(split, found.notes) for split in found.splits}
    for a, b in combinations(found.splits, 2):
        if common := shared_videos([a], [b]):
            found.shared.append({"splits": [a.name, b.name], "videos": len(common)})
            found.notes.append(f"{a.name} and {b.name} share {len(common):,} videos ({some(common, 3)}).")
    with found.problems.caught():
        check_no_leak(found.splits)
    if settings.backbone.name is not None:
        with found.problems.caught():
            _check_features(settings, plugins, found)
    return found


def _survey_stream(dataset: Dataset, found: DatasetStats) -> DatasetStats:
    counts = Counter(videos=0, subtitles=0, without_subtitles=0, without_a_file=0)
    for video, lines in progress(dataset.stream(), "Reading subtitles", "video"):
        spoken, present = sum(1 for _ in lines), bool(video.path and video.path.is_file())
        counts.update(videos=1, subtitles=spoken, without_subtitles=not spoken, without_a_file=not present)
    found.counts["narration"] = dict(counts)
    found.notes.append("Its features are checked when pre-training starts.")
    return found


def _count(split: Split, notes: list[str]) -> dict[str, Any]:
    outside = [query for query in split.queries if not split.is_inside(query)]
    if outside:
        query = outside[0]
        notes.append(
            f"{split.name}: {len(outside):,} queries reach outside their video, such as {list(query.windows[0])} "
            f"in {query.video} of {split.videos[query.video].duration:g} s."
        )
    return {
        "videos": len(split.videos),
        "queries": len(split.queries),
        "windows": sum(len(query.windows) for query in split.queries),
        "outside_video": len(outside),
        "no_extent": len(split.queries) - len(split.visible_to("full").queries) if split.labelled else 0,
    }


def _check_features(settings: Check, plugins: PluginCache, found: DatasetStats) -> None:
    reader = plugins.reader(settings.backbone)
    with found.problems.caught():
        plugins.with_features(settings.data, found.splits, reader, settings.missing)
    videos = videos_of(found.splits)
    present = reader.available(videos)
    for split in found.splits:
        found.counts[split.name]["videos_without_features"] = len(split.videos.keys() - present)
    if reader.backbone.extracts:
        found.notes.append("The video files were looked for, not decoded.")
    else:
        audit(reader, [video for video in videos if video.id in present], check_length=True)

"""Looks a dataset over, and its features if there are any, before anyone trains on it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

from vtgbench.api import Dataset, Query, UserError, Video
from vtgbench.configs.settings import Check, Pretrain
from vtgbench.errors import Problems, some
from vtgbench.harness.data.audit import audit
from vtgbench.harness.data.corpus_index import CorpusIndex
from vtgbench.harness.data.loading import check_resolution, is_published, with_contents, with_features
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.data.protocol import leaks
from vtgbench.harness.data.splits import Split, read_split, videos_of
from vtgbench.harness.launch.pretrain import pretraining_source
from vtgbench.harness.runtime import Runtime
from vtgbench.harness.train.pretraining_setup import check_pretraining
from vtgbench.io.downloads import fetch, is_as_published
from vtgbench.registry import Catalog


@dataclass
class DatasetStats:
    """What `check data=` found."""

    splits: list[Split] = field(default_factory=list)
    counts: dict[str, dict[str, Any]] = field(default_factory=dict)
    shared: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: Problems = field(default_factory=Problems)  # what would stop a run


def dataset_stats(settings: Check, catalog: Catalog) -> DatasetStats:
    """Count a dataset's videos and queries, and find what would stop a run on it."""
    plugins, found = PluginCache(catalog), DatasetStats()
    dataset: Dataset = plugins.plugin(settings.data)
    with found.problems.caught():
        fetch(dataset.downloads())
    if dataset.streams:
        with found.problems.caught():
            _check_corpus(settings, plugins, found)
        return found
    for name in dataset.splits:
        if all(file.path.exists() for file in dataset.files(name)):
            with found.problems.caught():
                found.splits.append(read_split(dataset, name))
    if not found.splits:
        found.problems.check()
    edited = [file for file in dataset.downloads() if file.path.exists() and not is_as_published(file, file.path)]
    found.notes += (f"{file.path} differs from the published file." for file in edited)
    found.counts = {split.name: _count(split, found.notes) for split in found.splits}
    if settings.backbone.name is not None:
        with found.problems.caught():
            _check_features(settings, plugins, found)
    for a, b in combinations(found.splits, 2):
        if common := a.among(b.hashes):
            found.shared.append({"splits": [a.name, b.name], "videos": len(common)})
            found.notes.append(f"{a.name} and {b.name} share {len(common):,} videos ({some(common, 3)}).")
    if found.shared and not is_published(dataset):
        found.problems += leaks(found.splits)
    return found


def _check_corpus(settings: Check, plugins: PluginCache, found: DatasetStats) -> None:
    """Go as far as `pretrain` goes before it decodes a video or trains."""
    counts = found.counts["narration"] = Counter(videos=0, subtitles=0, without_subtitles=0, without_a_file=0)

    def counted(video: Video, queries: Iterable[Query]) -> Iterator[Query]:
        counts.update(videos=1, without_a_file=not (video.path and video.path.is_file()))
        lines = list(queries)
        counts.update(subtitles=len(lines), without_subtitles=not lines)
        yield from lines

    narrated = ((video, counted(video, queries)) for video, queries in plugins.plugin(settings.data).stream())
    if not len(index := CorpusIndex(narrated, skip=settings.missing == "skip")):
        raise UserError("No video of the corpus has subtitles.")
    if settings.backbone.name is None:
        found.notes.append("Add backbone=NAME to check its videos or features too.")
        return
    runtime = Runtime.choose("cpu")
    if plugins.plugin(settings.backbone).pretraining():
        check_pretraining(plugins, settings.backbone)
        source = pretraining_source(Pretrain(settings.data, settings.backbone, settings.missing), plugins, runtime)
        assert isinstance(source.corpus.data, CorpusIndex)
        index = source.corpus.data
    else:
        index.locate(plugins.reader(settings.backbone))
    index.prepare(runtime, decode=False)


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
        with_features(plugins, settings.data, found.splits, reader, settings.missing)
    found.splits = with_contents(found.splits, reader)
    videos = videos_of(found.splits)
    present = reader.available(videos)
    for split in found.splits:
        found.counts[split.name]["videos_without_features"] = len(split.videos.keys() - present)
    if reader.backbone.extracts:
        found.notes.append("The video files were looked for, not decoded.")
    else:
        audit(reader, [video for video in videos if video.id in present], check_length=True)
    check_resolution([split for split in found.splits if split.role == "test"], reader, None, None)

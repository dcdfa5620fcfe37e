"""Matches a dataset's splits with a backbone's files, and refuses what cannot give a sound result."""

from collections.abc import Sequence
from dataclasses import replace

from vtgbench.api import Choice, Dataset, UserError, Video
from vtgbench.errors import NotFetched, Problems, some
from vtgbench.harness.data.features import Reader, VideoInfo
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.data.splits import Split, videos_of
from vtgbench.io.cache import is_dry_run
from vtgbench.io.downloads import is_as_published

LEAST_CEILING = 50  # percent of the main metric that a perfect head must be able to reach


def with_features(
    plugins: PluginCache, data: Choice, splits: Sequence[Split], reader: Reader, missing: str
) -> list[Split]:
    """Return the splits, less the videos that have no features if `missing` is "skip"."""
    dataset: Dataset = plugins.plugin(data)
    if reader.backbone.extracts and not is_dry_run():
        plugins.once(("videos", data), dataset.prepare_videos)
    videos = videos_of(splits)
    found = reader.available(videos)
    if not (absent := [video for video in videos if video.id not in found]):
        return list(splits)
    if reader.backbone.extracts and is_dry_run() and type(dataset).prepare_videos is not Dataset.prepare_videos:
        raise NotFetched(f"The run will put {len(absent):,} videos of {data.name} in place.")
    if missing == "skip" and found:
        return [split.only(found) for split in splits]
    raise UserError(_absence(data, dataset, reader, absent, len(videos)))


def _absence(data: Choice, dataset: Dataset, reader: Reader, absent: Sequence[Video], total: int) -> str:
    first = absent[0]
    if not reader.backbone.extracts:
        lacking, advice = f"have no features in {reader.label}", reader.backbone.advice(first)
    else:
        place = f"Get {dataset.video_source}, and put {first.id} at {first.path}. " if first.path else ""
        lacking = f"are missing, and {reader.label} needs them"
        features = dataset.feature_source or "features extracted elsewhere"
        advice = (
            f"{place}Or use {features}: backbone=features backbone.path=PATH, or under a pre-trained backbone "
            "backbone.base=features backbone.base.path=PATH."
        )
    subset = " To run on the rest, marked as a subset, add data.missing=skip." if len(absent) < total else ""
    examples = some([video.id for video in absent], 3)
    return f"{len(absent):,} of the {total:,} videos of {data.name} {lacking} ({examples}). {advice}{subset}"


def with_contents(splits: Sequence[Split], reader: Reader) -> list[Split]:
    """Return the splits with digests of the files or features that are there, by which copies are recognised."""
    infos = reader.scan(videos_of(splits))
    contents = {video.id: info.content for video, info in infos.items() if isinstance(info, VideoInfo)}
    return [replace(split, contents=contents) for split in splits]


def is_published(dataset: Dataset) -> bool:
    """Return whether the dataset is a benchmark whose files are as their publisher has them."""
    files = [file for file in dataset.downloads() if file.sha256 and file.path.exists()]
    return bool(files) and all(is_as_published(file, file.path) for file in files)


def check_resolution(splits: Sequence[Split], reader: Reader, max_rows: int | None, pooled: int | None) -> None:
    """Refuse splits whose moments are too short for the rows. `pooled` is the head's own `pooled_rows`."""
    problems = Problems()
    for split in splits:
        infos = {video.id: info for video, info in reader.scan(list(split.videos.values())).items()}
        own = {name: info.rows or 2**30 for name, info in infos.items() if isinstance(info, VideoInfo)}
        queries = split.only(own).visible_to("full").queries
        if not queries:
            continue
        rows = {name: min(count, max_rows or count, pooled or count) for name, count in own.items()}
        if (best := split.task.ceiling(queries, split.videos, rows)) < LEAST_CEILING:
            seconds = sum(split.videos[name].duration for name in rows) / sum(rows.values())
            advice = "Use features with more rows a second."
            if split.task.ceiling(queries, split.videos, own) >= LEAST_CEILING:
                limit = "the head's own number of rows" if pooled in rows.values() else "features.max_rows"
                advice = f"Raise {limit}, or cut the videos into shorter ones."
            problems.append(
                f"The rows are too coarse for the moments of the split {split.name}: a row lasts {seconds:.3g} s on "
                f"average, so the best possible {split.task.main_metric} is {best:.1f}. {advice}"
            )
    problems.check()


def check_checkpoint_data(data: Choice, dataset: Dataset, overlap: str) -> None:
    """Refuse to score an authors' checkpoint on a new division of the benchmark that it was trained on."""
    if dataset.redivides and overlap != "allow":
        raise UserError(
            f"{data.name} divides the videos of {dataset.redivides} anew, so a checkpoint that its authors trained on "
            f"{dataset.redivides} has seen most of its test videos. Use data={dataset.redivides}. If the checkpoint "
            f"was trained on {data.name} itself, add data.overlap=allow, which tables will show."
        )

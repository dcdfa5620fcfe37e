"""The files that each family of codebases reads.

Their loaders need a moment for every query, so one that is withheld is written as the whole video.
"""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from vtgbench.api import Export, Query, Span
from vtgbench.io.files import write_json, write_text
from vtgbench.io.progress import progress

RATERS, TOP_RATING = 3, 4
LENGTH_CLASSES = ((0, 10), (10, 30), (30, 150))


@dataclass(frozen=True)
class Layout:
    """Where a codebase expects its data, relative to the work folder, and the functions that write it."""

    write_queries: Callable[[Export, Sequence[Query], Path], None]
    write_features: Callable[[Export, Path], None]
    features: str
    train: str = "data/train.json"
    val: str = "data/val.json"
    test: str = "data/test.json"
    text_features: str | None = None
    max_rows: int | None = None
    row_seconds: float | None = None

    def paths(self, work: Path) -> dict[str, Path]:
        """Return the path of each exported file or folder, by the $name that commands use for it."""
        names = ("train", "val", "test", "features", "text_features")
        return {name: work / path for name in names if (path := getattr(self, name))}

    def write(self, export: Export, work: Path) -> None:
        """Write the queries and features into the folder `work`."""
        paths = self.paths(work)
        for name in ("train", "val", "test"):
            self.write_queries(export, getattr(export, name), paths[name])
        self.write_features(export, paths["features"])
        if self.text_features:
            _write_text_npz(export, paths["text_features"])


def _windows(export: Export, query: Query) -> list[Span]:
    whole = ((0.0, export.videos[query.video].duration),)
    return [(round(start, 6), round(end, 6)) for start, end in query.windows or whole]


def _write_qvhighlights(export: Export, queries: Sequence[Query], path: Path) -> None:
    """Write QVHighlights' format. Where a query has no ratings, every row of its moments is rated a highlight."""
    records = []
    for query in queries:
        duration, rows = export.videos[query.video].duration, export.lengths[query.video]
        windows = _windows(export, query)
        relevant: set[int] = set()
        for start, end in windows:
            first = min(math.floor(start / duration * rows + 0.5), rows - 1)
            relevant.update(range(first, max(first + 1, math.floor(end / duration * rows + 0.5))))
        ratings = [query.saliency[row] if query.saliency else [TOP_RATING] * RATERS for row in sorted(relevant)]
        record: dict[str, Any] = {"qid": query.id, "query": query.text, "duration": duration, "vid": query.video}
        record |= {"relevant_windows": windows, "relevant_clip_ids": sorted(relevant)}
        record["saliency_scores"] = [list(row or [0] * RATERS) for row in ratings]
        records.append(record)
    if queries is not export.train:
        _cover_lengths(records)
    write_text(path, "".join(json.dumps(record) + "\n" for record in records))


def _cover_lengths(records: Sequence[dict[str, Any]]) -> None:
    """Add a dummy moment to each empty class of length, without which Moment-DETR's evaluator crashes."""
    lengths = [end - start for record in records for start, end in record["relevant_windows"]]
    for least, most in LENGTH_CLASSES:
        if not any(least < length <= most for length in lengths):
            records[0]["relevant_windows"].append((0, least + 2))


def _write_activitynet(export: Export, queries: Sequence[Query], path: Path) -> None:
    """Write ActivityNet Captions' format, which has room for a query's first moment only."""
    videos: dict[str, dict[str, Any]] = {}
    for query in queries:
        empty = {"duration": export.videos[query.video].duration, "timestamps": [], "sentences": []}
        record = videos.setdefault(query.video, empty)
        record["timestamps"].append(_windows(export, query)[0])
        record["sentences"].append(query.text)
    write_json(path, videos, indent=None)


def _write_lists(export: Export, queries: Sequence[Query], path: Path) -> None:
    records = [[q.video, export.videos[q.video].duration, _windows(export, q)[0], q.text] for q in queries]
    write_json(path, records, indent=None)


def _write_npz(export: Export, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in progress(export.videos, "Exporting", "video"):
        np.savez(folder / f"{name}.npz", features=export.rows(name))


def _write_text_npz(export: Export, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for query in progress([*export.test, *export.val, *export.train], "Exporting", "query"):
        words, sentence = export.text(query)
        np.savez(folder / f"qid{query.id}.npz", last_hidden_state=words, pooler_output=sentence)


def _write_npy(export: Export, folder: Path) -> None:
    write_json(folder / "feature_shapes.json", export.lengths, indent=None)
    for name in progress(export.videos, "Exporting", "video"):
        np.save(folder / f"{name}.npy", export.rows(name))


def _write_hdf5(export: Export, path: Path) -> None:
    with h5py.File(path, "w") as file:
        for name in progress(export.videos, "Exporting", "video"):
            file[f"{name}/c3d_features"] = export.rows(name)


LAYOUTS = {
    # Its post-processing takes rows to last 2 s and videos to end by 150 s, whatever the options say.
    "moment-detr": Layout(
        _write_qvhighlights,
        _write_npz,
        "data/video_features",
        train="data/train.jsonl",
        val="data/val.jsonl",
        test="data/test.jsonl",
        text_features="data/text_features",
        max_rows=75,
        row_seconds=2.0,
    ),
    # Its training keeps the checkpoint that is best on val_1.json, which it calls the test set.
    "vslnet": Layout(
        _write_activitynet,
        _write_npy,
        "data/features/activitynet/new",
        train="data/dataset/activitynet/train.json",
        val="data/dataset/activitynet/val_1.json",
        test="data/dataset/activitynet/val_2.json",
    ),
    "2d-tan": Layout(_write_activitynet, _write_hdf5, "data/sub_activitynet_v1-3.c3d.hdf5"),
    "cpl": Layout(_write_lists, _write_hdf5, "data/features.hdf5"),
}

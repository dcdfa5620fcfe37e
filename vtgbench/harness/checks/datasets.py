"""Checks of a dataset's code. `dataset_stats` looks at its data."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import get_args

from vtgbench.api import Choice, Dataset, Query, Role, Video
from vtgbench.harness.checks.findings import Fault, Findings
from vtgbench.harness.data.splits import Split, read_split
from vtgbench.registry import Catalog

SAMPLE = 1000


def check_dataset(choice: Choice, catalog: Catalog, splits: Mapping[str, Split] | None) -> Findings:
    """Run all the checks of a dataset. `splits` holds those that could be read; None if its code raised an error."""
    dataset: Dataset = catalog.build(choice)
    found = Findings()
    if not found.attempt("splits", lambda: _check_roles(dataset)):
        return found
    names = list(dataset.splits if splits is None else splits)
    if found.attempt("records", lambda: _check_records(dataset, names)) and splits:
        found.attempt("range", lambda: _check_range(splits))
        found.attempt("chance", lambda: _check_repeatable(dataset, splits))
    return found


def _check_roles(dataset: Dataset) -> None:
    splits = getattr(dataset, "splits", None)
    if not isinstance(splits, Mapping) or not splits or not set(splits.values()) <= set(get_args(Role)):
        raise Fault(f"`splits` is {splits!r}. It should map each split's name to 'train', 'val' or 'test'.")


def _check_records(dataset: Dataset, names: list[str]) -> None:
    for name in names:
        for video in islice(dataset.videos(name), SAMPLE):
            if not (isinstance(video, Video) and isinstance(video.id, str) and isinstance(video.duration, int | float)):
                raise Fault(f"videos({name!r}) gave {video!r:.150}. It should give Video(id as text, seconds, path).")
            if not isinstance(video.path, Path | None):
                raise Fault(f"The path of video {video.id} is a {type(video.path).__name__}. Make it a pathlib.Path.")
        for query in islice(dataset.queries(name), SAMPLE):
            if not (isinstance(query, Query) and isinstance(query.text, str) and isinstance(query.id, int | str)):
                raise Fault(f"queries({name!r}) gave {query!r:.150}. It should give Query(id, video, text, windows).")
            if not all(map(_is_span, query.windows)):
                raise Fault(
                    f"The windows of query {query.id} are {query.windows!r:.100}. They should be pairs of Python "
                    "numbers, even if there is one: ((start, end),)."
                )


def _is_span(window: object) -> bool:
    return isinstance(window, tuple | list) and len(window) == 2 and all(isinstance(x, int | float) for x in window)


def _check_range(splits: Mapping[str, Split]) -> None:
    """Published data has a few bad rows. A mistaken unit spoils most."""
    queries = [(query, split) for split in splits.values() for query in split.queries if query.windows]
    for advice, is_wrong in {
        "reach outside their video": lambda query, split: not split.is_inside(query),
        "end before they start": lambda query, split: query.windows[0][1] < query.windows[0][0],
        "end within the first second": lambda query, split: (
            query.windows[0][1] <= 1 < split.videos[query.video].duration / 5
        ),
    }.items():
        if len(wrong := [query for query, split in queries if is_wrong(query, split)]) > len(queries) / 2:
            raise Fault(
                f"{len(wrong):,} of {len(queries):,} moments {advice}, such as {list(wrong[0].windows[0])} in "
                f"{wrong[0].video}. Windows are (start, end) in seconds, and so are durations."
            )


def _check_repeatable(dataset: Dataset, splits: Mapping[str, Split]) -> None:
    for name, split in splits.items():
        if read_split(dataset, name).digest != split.digest:
            raise Fault(
                f"The split {name} differs from one reading to the next, so no finished run is found again. "
                "Seed any shuffling, and sort what comes from a set or a folder."
            )

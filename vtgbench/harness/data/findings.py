"""Small things that took a pass over all of a dataset's features to find out, kept in the cache."""

from collections.abc import Callable, Iterable
from typing import Any

from vtgbench import __version__
from vtgbench.api import UserError, Video
from vtgbench.api.digests import digest
from vtgbench.api.files import read_json
from vtgbench.harness.data.features import Source
from vtgbench.io.cache import cache_folder
from vtgbench.io.files import write_json

FINDINGS_FORMAT = 1


def key_of(question: Any, source: Source, videos: Iterable[Video]) -> str:
    about = [(video.id, video.duration, source.key(video)) for video in videos]
    return digest([__version__, question, source.stored_as, about])


def remembered(question: Any, source: Source, videos: Iterable[Video], find: Callable[[], Any]) -> Any:
    """`question` and what `find` returns are JSON. An error is not remembered."""
    if not source.lasting:
        return find()
    path = cache_folder() / "findings" / f"v{FINDINGS_FORMAT}" / f"{key_of(question, source, videos)}.json"
    try:
        return read_json(path)
    except UserError:
        write_json(path, found := find(), indent=None)
        return found

"""Aggregated-subtitle sampling, and the cleaning of its text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from vtgbench.api import Corpus, Query

# Words of place and direction (in, out, up, down, on, off) tell one action from another, so they stay.
STOP_WORDS = frozenset(
    """a an the and or but so if as of to for at by with then than that this these those there here
    is are was were be been being am do does did has have had will would can could should
    i me my we us our you your he him his she her it its they them their s t just very""".split()  # noqa: SIM905
)


def clean(sentence: str) -> str:
    """Reduce a sentence to lower-case ASCII without punctuation or stop words, unless nothing would be left."""
    ascii_only = unicodedata.normalize("NFKD", sentence).encode("ascii", "ignore").decode().lower()
    return " ".join(word for word in re.findall(r"[a-z0-9]+", ascii_only) if word not in STOP_WORDS) or sentence


def sample_queries(
    corpus: Corpus, rng: np.random.Generator, max_clips: int, max_seconds: float, trimmed: bool = False
) -> Iterator[Query]:
    """Yield a query per video: consecutive subtitles, in a random window of clips around them unless `trimmed`."""
    subtitles: dict[str, list[Query]] = defaultdict(list)
    for query in corpus.queries:
        subtitles[query.video].append(query)
    for video in corpus.videos:
        if not (lines := sorted(subtitles[video.id], key=lambda line: line.windows[0])):
            continue
        clips = corpus.length(video)
        step = video.duration / clips
        # The query: a random first subtitle, and a random number of those after it that fit the limits.
        lines = lines[rng.integers(len(lines)) :]
        start = lines[0].windows[0][0]
        first = min(int(start / step), clips - 1)
        ends = np.maximum.accumulate([line.windows[0][1] for line in lines])  # subtitles overlap
        limit = min(start + max_seconds, (first + max_clips) * step)
        count = int(rng.integers(1, max(1, int((ends <= limit).sum())) + 1))
        end = min(float(ends[count - 1]), limit)

        # The crop, in clips: a random size and offset that hold the query's clips, `first` to `stop`.
        stop = min(max(int(np.ceil(end / step - 1e-9)), first + 1), clips, first + max_clips)
        size = stop - first if trimmed else int(rng.integers(stop - first, min(max_clips, clips) + 1))
        offset = int(rng.integers(max(0, stop - size), min(first, clips - size) + 1))
        text = " ".join(line.text for line in lines[:count])
        yield Query(video.id, video.id, text, ((start, end),), crop=(offset * step, (offset + size) * step))

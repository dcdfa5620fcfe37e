"""Pairs imported rows with a split's queries, and accounts for every row and every query."""

import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vtgbench.api import Query, Span
from vtgbench.errors import Problems
from vtgbench.harness.data.splits import Split
from vtgbench.harness.evaluate.importing.formats import Row
from vtgbench.io.ids import bare_id

_NOT_LETTERS = re.compile(r"[\W_]+")


@dataclass
class Matching:
    rows: dict[int, Row] = field(default_factory=dict)  # by the place of their query
    unknown: list[Row] = field(default_factory=list)
    surplus: list[Row] = field(default_factory=list)


def match(path: Path, rows: Sequence[Row], split: Split, optional: set[int]) -> list[Row | None]:
    """Each query's row. Only the queries at the `optional` places may lack one."""
    queries = split.queries
    found, unnamed = _by_id([row for row in rows if row.qid], queries), [row for row in rows if not row.qid]
    # Where a dataset has no ids, ours are row numbers, and another tool's are something else.
    numbered = all(query.id == number for number, query in enumerate(queries))
    if found.unknown and numbered and all(row.video and row.query for row in rows):
        found, unnamed = Matching(), list(rows)
    if unnamed:
        _by_sentence(unnamed, queries, found)

    problems = Problems()
    for strays, fault in (
        (found.unknown, f"match no query of the split {split.name}. Check data= and split="),
        (found.surplus, "are surplus: their query has one already. Keep one for each query"),
    ):
        if strays:
            example = _described(strays[0].qid, strays[0].video, strays[0].query)
            problems.append(
                f"{path}: {len(strays):,} of {len(rows):,} predictions {fault}. First, {strays[0].place}: {example}."
            )
    missing = [query for place, query in enumerate(queries) if place not in found.rows and place not in optional]
    if missing:
        example = _described(str(missing[0].id), missing[0].video, missing[0].text)
        problems.append(
            f"{path}: predictions are missing for {len(missing):,} of the {len(queries):,} queries. First: {example}. "
            "To score them as misses, add score.missing=miss."
        )
    problems.check()
    return [found.rows.get(place) for place in range(len(queries))]


def _described(qid: str | None, video: str | None, query: str | None) -> str:
    return ", ".join(filter(None, [qid and f"qid {qid}", video and f"video {video}", query and f"{query!r:.100}"]))


def _video(name: str) -> str:
    return bare_id(name.replace("\\", "/").rpartition("/")[2])


def _exact(sentence: str) -> str:
    return " ".join(unicodedata.normalize("NFC", sentence).split())


def _loose(sentence: str) -> str:
    """Tools change a sentence's case and punctuation on the way."""
    return _NOT_LETTERS.sub("", unicodedata.normalize("NFKC", sentence).casefold())


def _by_id(rows: Sequence[Row], queries: Sequence[Query]) -> Matching:
    """An id counts only if the row's video and sentence, where it has them, are that query's."""
    places, found = {str(query.id): place for place, query in enumerate(queries)}, Matching()
    for row in rows:
        place = places.get(str(row.qid), -1)
        if place < 0 or not _agrees(row, queries[place]):
            found.unknown.append(row)
        elif found.rows.setdefault(place, row) is not row:
            found.surplus.append(row)
    return found


def _agrees(row: Row, query: Query) -> bool:
    same_video = row.video is None or row.video == query.video or _video(row.video) == _video(query.video)
    return same_video and (row.query is None or row.query == query.text or _loose(row.query) == _loose(query.text))


def _by_sentence(rows: Sequence[Row], queries: Sequence[Query], found: Matching) -> None:
    names = {query.video for query in queries}
    spellings = Counter(map(_video, names))
    bare = {_video(name): name for name in names if spellings[_video(name)] == 1}
    places, claims = defaultdict(list), defaultdict(list)
    for place, query in enumerate(queries):
        places[query.video, _loose(query.text)].append(place)
    for row in rows:
        video = str(row.video)
        claims[video if video in names else bare.get(_video(video), video), _loose(str(row.query))].append(row)

    for key, claimants in claims.items():
        free = [place for place in places[key] if place not in found.rows]
        if not places[key]:
            found.unknown += claimants
        elif len(claimants) == len(free) == 1:
            found.rows[free[0]] = claimants[0]
        else:
            _share_out(claimants, {place: queries[place] for place in free}, found)


def _share_out(rows: list[Row], queries: dict[int, Query], found: Matching) -> None:
    """Sentences of one video that read alike: by exact wording if that settles it, else in order."""
    wordings = [_exact(str(row.query)) for row in rows]
    exact = Counter(wordings) <= Counter(_exact(query.text) for query in queries.values())
    moments = {query.windows[0] for query in queries.values() if query.windows}
    labelled = bool(moments) and all(row.truth for row in rows)
    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for place, query in queries.items():
        waiting[exact and _exact(query.text), labelled and query.windows[0]].append(place)
    last = {}
    for row, wording in zip(rows, wordings, strict=True):
        key = exact and wording, labelled and row.truth and _nearest(moments, row.truth)
        if waiting[key]:
            found.rows[waiting[key].popleft()] = last[key] = row
        else:
            found.surplus.append(row)
    if labelled:  # a file keyed by video, sentence and label holds a dataset's exact repeats only once
        found.rows |= {place: row for key, row in last.items() for place in waiting[key]}


def _nearest(moments: set[Span], truth: Span) -> Span:
    return truth if truth in moments else min(moments, key=lambda m: abs(m[0] - truth[0]) + abs(m[1] - truth[1]))

"""Pairs a prediction file's entries with a split's queries, and accounts for every entry."""

import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path

from vtgbench.api import Query, Span
from vtgbench.errors import Problems
from vtgbench.harness.data.splits import Split
from vtgbench.harness.evaluate.importing.fields import repeated_label
from vtgbench.harness.evaluate.importing.formats import Entry
from vtgbench.harness.evaluate.importing.units import seconds_per_unit
from vtgbench.io.ids import bare_name

LABEL_SLACK = 1.0  # seconds by which a tool may have rounded a label
SIMILAR_SENTENCES, SIMILAR_WORDS = 0.9, 0.6
MAX_LEFTOVERS = 10  # of one video, since each is compared with each

_NOT_LETTERS = re.compile(r"[\W_]+")
_COUNTED_ID = re.compile(r".+_(\d{1,9})")  # NAME_12, as Time-R1 writes


@dataclass
class Matching:
    """Where each entry went."""

    entries: dict[int, Entry] = field(default_factory=dict)  # by the position of their query
    unknown: list[Entry] = field(default_factory=list)
    surplus: list[Entry] = field(default_factory=list)

    def add(self, position: int | None, entry: Entry) -> None:
        """Give an entry to the query at a position, or count it as unknown or surplus."""
        if position is None:
            self.unknown.append(entry)
        elif self.entries.setdefault(position, entry) is not entry:
            self.surplus.append(entry)


def match(path: Path, entries: Sequence[Entry], split: Split) -> dict[int, Entry]:
    """Return the entries by the position of their query in the split. Refuse unknown and surplus ones."""
    matcher = _Matcher(split)
    with_ids = [entry for entry in entries if entry.query is None or entry.qid]
    found = matcher.by_id(with_ids, range(len(split.queries)))
    if found.unknown and _COUNTED_ID.fullmatch(str(found.unknown[0].qid)):  # they may be counted video by video
        found = matcher.by_id(with_ids, [position for group in matcher.by_video.values() for position in group])
    by_text = [entry for entry in entries if entry.query is not None and not entry.qid]
    foreign_ids = matcher.numbered or any(entry.loose_id for entry in entries)
    if found.unknown and foreign_ids and all(entry.video and entry.query for entry in entries):
        found, by_text = Matching(), list(entries)
    if by_text:
        matcher.by_sentence(by_text, found)

    problems = Problems()
    for strays, fault in (
        (found.unknown, f"match no query of the split {split.name}. Check data= and split="),
        (found.surplus, "are surplus: their query has one already. Keep one for each query"),
    ):
        if strays:
            first = strays[0]
            example = describe(first.qid, first.video, first.query)
            if label := repeated_label(first):
                example += f", label {label[0]:g} to {label[1]:g}"
            problems.append(
                f"{path}: {len(strays):,} of {len(entries):,} predictions {fault}. First, {first.place}: {example}."
            )
    problems.check()
    return found.entries


def describe(qid: str | None, video: str | None, query: str | None) -> str:
    """Name a query in a message."""
    return ", ".join(filter(None, [qid and f"qid {qid}", video and f"video {video}", query and f"{query!r:.100}"]))


class _Matcher:
    def __init__(self, split: Split) -> None:
        self.queries, self.videos = split.queries, split.videos
        # Where a dataset has no ids, ours are positions, and another tool's may be anything.
        self.numbered = all(query.id == position for position, query in enumerate(self.queries))
        self.by_video: dict[str, list[int]] = defaultdict(list)
        for position, query in enumerate(self.queries):
            self.by_video[query.video].append(position)
        self._bare: dict[str, str | None] = {}

    def video(self, name: str | None) -> str:
        """Return the split's id for a video that a file names, perhaps with a folder or an ending."""
        if name in self.by_video:
            return str(name)
        if not self._bare:
            for known in self.by_video:
                self._bare[bare_name(known)] = None if bare_name(known) in self._bare else known
        return self._bare.get(bare_name(str(name))) or str(name)

    def by_id(self, entries: Sequence[Entry], order: Sequence[int]) -> Matching:
        """Match by id, which counts only if what else the entry says of its query is true of that one.

        An id such as `NAME_12` counts the queries in `order`, and needs a repeated label to confirm it.
        """
        positions, found = {str(query.id): position for position, query in enumerate(self.queries)}, Matching()
        for entry in entries:
            position = positions.get(str(entry.qid))
            if entry.number is not None:
                position = _item(self.by_video.get(self.video(entry.video), ()), entry.number)
            elif position is None and (counted := _COUNTED_ID.fullmatch(str(entry.qid))) and repeated_label(entry):
                position = _item(order, int(counted[1]))
            agrees = position is not None and self._agrees(entry, self.queries[position])
            found.add(position if agrees else None, entry)
        return found

    def _agrees(self, entry: Entry, query: Query) -> bool:
        if entry.query is not None and entry.loose_id and entry.video == entry.qid:  # a query's id, or a video's
            return _loose(entry.query) == _loose(query.text) and self.video(entry.video) not in self.by_video
        if entry.video not in (None, query.video) and bare_name(str(entry.video)) != bare_name(query.video):
            return False
        if entry.query is not None:
            same = entry.query == query.text or _loose(entry.query) == _loose(query.text)
            return same or (not self.numbered and _respelt(entry.query, query.text))
        if not query.windows or (not self.numbered and entry.qid == str(query.id)):
            return True
        label = repeated_label(entry)
        return label is None or self._is_label_of(label, query)

    def _is_label_of(self, label: Span, query: Query) -> bool:
        """Tell whether a repeated label is a query's, in any units."""
        duration = self.videos[query.video].duration
        scales = (seconds_per_unit(units, duration) for units in ("seconds", "ms", "percent", "fraction"))
        return any(
            _distance([min(time * scale, duration) for time in label], [min(time, duration) for time in window])
            <= LABEL_SLACK
            for scale in scales
            for window in query.windows
        )

    def by_sentence(self, entries: Sequence[Entry], found: Matching) -> None:
        """Match by video and sentence, whatever the case and punctuation."""
        positions, claims = defaultdict(list), defaultdict(list)
        leftovers: dict[str, list[Entry]] = defaultdict(list)
        for position, query in enumerate(self.queries):
            positions[query.video, _loose(query.text)].append(position)
        for entry in entries:
            claims[self.video(entry.video), _loose(str(entry.query))].append(entry)
        for key, claimants in claims.items():
            free = [position for position in positions[key] if position not in found.entries]
            if not positions[key]:
                leftovers[key[0]] += claimants
            elif len(claimants) == len(free) == 1:
                found.entries[free[0]] = claimants[0]
            else:
                _share_out(claimants, {position: self.queries[position] for position in free}, found)
        for video, strays in leftovers.items():
            free = [position for position in self.by_video.get(video, ()) if position not in found.entries]
            for entry in strays:  # copies of a dataset differ in a few spellings
                few = max(len(strays), len(free)) <= MAX_LEFTOVERS
                near = [each for each in free if few and _respelt(str(entry.query), self.queries[each].text)]
                found.add(near[0] if len(near) == 1 else None, entry)


def _item(positions: Sequence[int], number: int) -> int | None:
    return positions[number] if number < len(positions) else None


def _exact(sentence: str) -> str:
    return " ".join(unicodedata.normalize("NFC", sentence).split())


def _loose(sentence: str, separator: str = "") -> str:
    """Return a sentence without its case and punctuation, which tools change."""
    return _NOT_LETTERS.sub(separator, unicodedata.normalize("NFKC", sentence).casefold())


def _respelt(a: str, b: str) -> bool:
    """Tell whether two sentences differ only a little, as "runing" from "running", but not as "on" from "off"."""
    a, b = _loose(a[:1000], " ").strip(), _loose(b[:1000], " ").strip()
    letters = SequenceMatcher(None, a, b, autojunk=False)
    if any(ratio() < SIMILAR_SENTENCES for ratio in (letters.real_quick_ratio, letters.quick_ratio, letters.ratio)):
        return False
    these, those = a.split(), b.split()
    return all(
        SequenceMatcher(None, "".join(these[i:j]), "".join(those[k:n])).ratio() >= SIMILAR_WORDS
        for change, i, j, k, n in SequenceMatcher(None, these, those).get_opcodes()
        if change == "replace"
    )


def _share_out(entries: list[Entry], queries: dict[int, Query], found: Matching) -> None:
    """Match one video's sentences that read alike: by exact wording and repeated labels if possible, else in order."""
    wordings = [_exact(str(entry.query)) for entry in entries]
    exact = Counter(wordings) <= Counter(_exact(query.text) for query in queries.values())
    moments = {query.windows[0] for query in queries.values() if query.windows}
    labels = [_nearest(moments, repeated_label(entry)) for entry in entries]
    labelled = all(labels)

    def key(wording: str, label: Span | None) -> Hashable:
        return wording if exact else None, label if labelled else None

    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for position, query in queries.items():
        waiting[key(_exact(query.text), query.windows[0] if query.windows else None)].append(position)
    last = {}
    for entry, its_key in zip(entries, map(key, wordings, labels), strict=True):
        if waiting[its_key]:
            found.entries[waiting[its_key].popleft()] = last[its_key] = entry
        else:
            found.surplus.append(entry)
    if labelled:  # a file keyed by video, sentence and label holds a dataset's exact repeats only once
        found.entries |= {position: entry for each, entry in last.items() for position in waiting[each]}


def _nearest(moments: set[Span], label: Span | None) -> Span | None:
    if label is None or not moments or label in moments:
        return label if moments else None
    nearest = min(moments, key=lambda moment: _distance(moment, label))
    return nearest if _distance(nearest, label) <= LABEL_SLACK else None


def _distance(a: Sequence[float], b: Sequence[float]) -> float:
    return max(abs(a[0] - b[0]), abs(a[1] - b[1]))

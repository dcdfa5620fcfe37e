"""Tells which results were trained on the same data. Only those are ranked together and paired."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Self

from vtgbench.formats.results import Result, TrainedOn
from vtgbench.reports.document import counted


@dataclass(eq=False)
class TrainingData:
    """A training split. The rows of a board that were trained on it share one instance."""

    record: TrainedOn
    file: tuple[str, ...] = ()  # the parts of its path, if the user named one
    skips: bool = False  # videos without features were left out, if there were any
    text: str = ""  # how tables describe it

    @classmethod
    def of(cls, result: Result) -> Self | None:
        """Return a result's training data, or None if it is unknown or played no part."""
        record, settings = result["trained_on"], result["settings"]
        if record is None or (result["blind"] and result["supervision"] == "none"):
            return None
        file = settings.get("data.train") if record["same_data"] else None
        return cls(record, PurePath(str(file)).parts if file else (), settings.get("data.missing") == "skip")

    @property
    def is_foreign(self) -> bool:
        """Whether it belongs to another dataset than the one evaluated on."""
        return not self.record["same_data"]

    @property
    def is_subset(self) -> bool:
        """Whether videos are missing from it, or may be."""
        published = self.record["published"]
        return self.skips if published is None else published != self.record["queries"]

    def matches(self, other: Self) -> bool:
        """Return whether the two are the same: by digest, or else by everything that both have recorded."""
        ours, theirs = self.record, other.record
        if self.is_foreign != other.is_foreign:
            return False
        if ours["digest"] and theirs["digest"]:
            return ours["digest"] == theirs["digest"]
        # One path may be relative and the other absolute.
        same_file = all(a == b for a, b in zip(reversed(self.file), reversed(other.file), strict=False))
        query_counts = {ours["queries"], theirs["queries"]} - {None}
        our_videos, their_videos = (set(each.get("possible_videos", [each["videos"]])) for each in (ours, theirs))
        same_size = len(query_counts) <= 1 and bool(our_videos & their_videos)
        return same_file and same_size and (not self.is_foreign or ours["label"] == theirs["label"])

    def describe(self) -> str:
        """Return its dataset or file, and its size."""
        record = self.record
        queries, published, videos = record["queries"], record["published"], record["videos"]
        parts = [f"trained on {record['label']}"] if self.is_foreign else []
        if self.file:  # a record with a digest names the file in its label, whatever an evaluation's settings say
            parts.append(record["label"] if record["digest"] else self.file[-1])
        if queries and published and self.is_subset:
            parts.append(f"a subset, {queries:,} of {published:,} queries")
        elif queries:
            parts.append(counted(queries, "query", "queries"))
        if videos:
            parts.append(counted(videos, "video"))
        elif not queries and (possible := record.get("possible_videos")):
            parts.append(f"about {possible[0]:,} videos")
        if self.is_subset and published is None:
            parts.append("perhaps a subset (data.missing=skip)")
        return ", ".join(parts) or record["label"]


def identify_training_data(results: Sequence[Result]) -> list[TrainingData | None]:
    """Return each result's training data, as one instance for results that share it.

    Data without a digest joins a set only if it matches that set alone, and everything in it.
    """
    found = [TrainingData.of(result) for result in results]
    shared: dict[TrainingData | None, TrainingData | None] = {None: None}
    members: dict[TrainingData, list[TrainingData]] = {}
    for data in sorted(filter(None, found), key=lambda data: (not data.record["digest"], not data.record["queries"])):
        alike = [known for known in members if known.record == data.record and known.file == data.file]
        matching = alike or [known for known, group in members.items() if all(map(data.matches, group))]
        shared[data] = known = matching[0] if len(matching) == 1 else data
        if not any(member.record == data.record and member.file == data.file for member in members.get(known, ())):
            members.setdefault(known, []).append(data)
    texts = Counter(data.describe() for data in members)
    for data in members:
        data.text = data.describe()
        if texts[data.text] > 1:
            digest = data.record["digest"]
            data.text += f" (digest {digest[:8]})" if digest else f" ({'/'.join(data.file[-3:]) or 'no digest'})"
    return [shared[data] for data in found]

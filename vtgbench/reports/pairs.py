"""Chooses the rows to compare. Their number grows with the rows, not with its square."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from vtgbench.reports.leaderboard import Board
from vtgbench.reports.rows import Row, distance_from_recipe
from vtgbench.reports.settings import differing_settings

Axis = Literal["backbone", "head", "settings", "baseline"]
PARTS: tuple[Axis, Axis] = ("backbone", "head")


@dataclass(frozen=True)
class Pair:
    """A row, and the reference that it is compared with."""

    axis: Axis  # what differs
    row: Row
    reference: Row

    @cached_property
    def also(self) -> list[str]:
        """What else differs, and so shares in the gain."""
        row, reference = self.row, self.reference
        if self.axis == "baseline":
            sets = {row.training_data, reference.training_data} - {None}
            return ["training data"] if len(sets) > 1 else []
        also = differing_settings(row, reference)
        if self.axis == "backbone":  # where its features come from is what a backbone is
            also = [key for key in also if not (key.startswith("backbone.") and key.endswith((".path", ".base")))]
        elif self.axis == "settings":  # the pair's names show these
            also = [key for key in also if key not in {"text", *row.overrides, *reference.overrides}]
        if row.supervision != reference.supervision:
            also.append("supervision")
        if row.release != reference.release:  # whose digests of the same features differ
            also.append("vtgbench version")
        elif self.axis != "backbone" and row.result["digests"]["features"] != reference.result["digests"]["features"]:
            named = any(key.startswith("backbone.") for key in differing_settings(row, reference))
            also += [] if named else ["video features"]
        return also


def choose_pairs(board: Board) -> Iterator[Pair]:
    """Yield the pairs among rows with the same training data, and each ranking's best row with a blind guess."""
    for data, rows in board.groups.items():
        rows = [row for row in rows if not (row.blind or row.control)]
        models: dict[tuple[str, str, str | None], list[Row]] = defaultdict(list)
        for row in rows:
            if not row.imported:
                models[row.backbone, row.head, row.supervision].append(row)
        for axis in PARTS:
            yield from _across(axis, list(models.values()))
        for variants in models.values():
            plain = min(variants, key=distance_from_recipe)
            yield from (Pair("settings", row, plain) for row in variants if row is not plain)
        if blind := board.blind_rows(data):
            guess = board.ranked([row for row in blind if row.training_data in (data, None)] or blind)[0]
            leaders = {row.supervision: row for row in reversed(rows)}
            yield from (Pair("baseline", row, guess) for row in rows if row in leaders.values())


def _across(axis: Axis, models: Sequence[list[Row]]) -> Iterator[Pair]:
    """Under one head, or one backbone, pair each model with the one it builds on, and then the best with the rest."""
    groups = defaultdict(list)
    for model in models:
        if model[0].backbone:
            groups[model[0].head if axis == "backbone" else model[0].backbone].append(model)
    related = {
        (new[0], old[0]): (new, old)
        for group in groups.values()
        for new in group
        for old in group
        if _builds_on(axis, new[0], old[0])
    }
    for new, old in related.values():
        yield from (Pair(axis, *match) for match in _nearest(new, old))
    for group in groups.values():
        leaders: dict[str | None, list[Row]] = {}
        for model in group:
            best = leaders.setdefault(model[0].supervision, model)
            if best is not model and not related.keys() & {(best[0], model[0]), (model[0], best[0])}:
                yield Pair(axis, *min(_nearest(best, model), key=lambda match: distance_from_recipe(match[0])))


def _builds_on(axis: Axis, new: Row, old: Row) -> bool:
    """Return whether `new` is pre-trained over the features of `old`, or its head's class extends that of `old`."""
    origin = new.result["provenance"]
    if axis == "backbone":
        base = origin.get("base_features")
        return base != new.result["digests"]["features"] and base == old.result["digests"]["features"]
    own = old.result["provenance"].get("head_classes", [None])[0]
    return own in origin.get("head_classes", [])[1:]


def _nearest(these: Sequence[Row], those: Sequence[Row]) -> list[tuple[Row, Row]]:
    """Return the rows of two models that are each other's closest in their settings."""
    distances = [[_distance(a, b) for b in those] for a in these]
    across, down = list(map(min, distances)), list(map(min, zip(*distances, strict=True)))
    return [(a, b) for i, a in enumerate(these) for j, b in enumerate(those) if across[i] == distances[i][j] == down[j]]


def _distance(a: Row, b: Row) -> int:
    """Count the overridden settings that differ, the text encoder and the release."""
    overridden = sum(a.settings.get(key) != b.settings.get(key) for key in a.overrides | b.overrides)
    return overridden + (a.text != b.text) + (a.release != b.release)

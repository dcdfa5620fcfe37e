"""Answers a split's queries from a prediction file."""

from functools import cached_property
from pathlib import Path

from vtgbench.api import Answer, Query, UserError
from vtgbench.api.digests import digest
from vtgbench.configs.score import ImportScoring
from vtgbench.harness.data.splits import Split
from vtgbench.harness.evaluate.importing.fields import Field
from vtgbench.harness.evaluate.importing.formats import read_entries
from vtgbench.harness.evaluate.importing.matching import describe, match
from vtgbench.harness.evaluate.importing.selection import FieldSelector, Matched
from vtgbench.harness.evaluate.importing.units import MANY, check_saliency, check_times, seconds_per_unit
from vtgbench.io.documents import list_of, reading
from vtgbench.io.times import seconds


class FilePredictor:
    """The predictions of a file, for a published split or for any subset of it.

    `missing` and `unparsable` count the queries of the latest `predict` that got an empty answer for those reasons.
    """

    def __init__(self, path: Path, settings: ImportScoring, published: Split) -> None:
        self.path, self.settings, self._clip_seconds = path, settings, published.measures.saliency_seconds
        self.missing = self.unparsable = 0
        self._unparsable: set[int | str] = set()
        found = match(path, read_entries(path), published)
        if not found:
            raise UserError(f"{path} holds no predictions.")
        matched = [
            Matched(found[position], query, published.videos[query.video].duration)
            for position, query in enumerate(published.queries)
            if position in found
        ]
        selector = FieldSelector(path, matched, settings.units)
        self.fields: list[Field] = [selector.named(settings.field)] if settings.field else selector.select()
        self._saliency = selector.saliency
        self.videos = {each.query.video for each in matched}  # those with a prediction
        self.answers = {each.query.id: self._read(each) for each in matched}
        if self.fields:
            self._check(matched)

    @cached_property
    def digest(self) -> str:
        """A hash of the answers, whatever the file's name and layout."""
        return digest([(qid, answer.windows, answer.saliency) for qid, answer in self.answers.items()])

    def predict(self, split: Split) -> list[Answer]:
        """Return an answer for each query, in order. Refuse missing ones, unless they are to count as misses."""
        missing = [query for query in split.queries if query.id not in self.answers]
        if missing and self.settings.missing == "error":
            raise UserError(self._describe_missing(missing, len(split.queries)))
        self.missing = len(missing)
        self.unparsable = sum(query.id in self._unparsable for query in split.queries)
        return [self.answers.get(query.id) or Answer([]) for query in split.queries]

    def _read(self, matched: Matched) -> Answer:
        entry, query, duration = matched
        windows, saliency = [], None
        with reading(self.path, entry.place):
            for field in self.fields:
                if field is self.fields[-1] or field.is_in(entry):
                    scale = seconds_per_unit(field.units or self.settings.units, duration)
                    windows = field.read(entry.fields, scale, query.text)
                    if not windows and entry.fields.get(field.name) != []:
                        self._unparsable.add(query.id)
                    break
            if self._saliency and (scores := entry.fields.get(self._saliency)) is not None:
                try:
                    saliency = list(map(seconds, list_of(scores, self._saliency)))
                except ValueError:
                    raise ValueError(f"'{self._saliency}' should be a list of finite numbers") from None
                if query.saliency and self._clip_seconds:
                    check_saliency(len(saliency), len(query.saliency), duration, self._clip_seconds)
        return Answer(windows, saliency)

    def _check(self, matched: list[Matched]) -> None:
        field = self.fields[0]
        if len(self._unparsable) == len(matched) >= MANY and not self.settings.field:
            entry = matched[0].entry
            raise UserError(
                f"{self.path}: no answer in '{field.name}' names a span in seconds. First, {entry.place}: "
                f"{entry.fields.get(field.keys[0])!r:.100}. Choose another field with score.field=NAME, add "
                f"score.units=percent for percentages, or score these as misses with score.field={field.name}."
            )
        answered = [(windows[0], each) for each in matched if (windows := self.answers[each.query.id].windows)]
        spans, durations = [span for span, _ in answered], [each.duration for _, each in answered]
        check_times(self.path, spans, durations, field.units or self.settings.units)

    def _describe_missing(self, missing: list[Query], total: int) -> str:
        first = missing[0]
        return (
            f"{self.path}: predictions are missing for {len(missing):,} of the {total:,} queries. "
            f"First: {describe(str(first.id), first.video, first.text)}. To score them as misses, add "
            "score.missing=miss. To score a subset, add subset=RUN_FOLDER for the queries of a run, or "
            "data.missing=skip for the videos that this file answers or that a backbone=... has features for."
        )


def read_answers(path: Path, split: Split) -> list[Answer | None]:
    """Return each query's answer, or None where it has none, from a file that is known to be in seconds."""
    answers = FilePredictor(path, ImportScoring(units="seconds"), split).answers
    return [answers.get(query.id) for query in split.queries]

"""Decides which field of a file is the prediction, so that labels which the file repeats are never scored."""

from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, NoReturn

from vtgbench.api import Query, Span, UserError
from vtgbench.harness.evaluate.importing.fields import Field, Kind, span_fields
from vtgbench.harness.evaluate.importing.formats import KEY_LABEL, Entry
from vtgbench.harness.evaluate.importing.units import MANY, seconds_per_unit
from vtgbench.io.fields import COLUMNS, find_columns, span_end, words_of
from vtgbench.io.layouts import KEY

OUR_FIELD = "pred_relevant_windows"
ACCEPTED = (
    f"{OUR_FIELD}, pred, prediction, pred_start with pred_end, response, output, answer, timestamp, start with end"
)
SAMPLE = 300  # entries by which a field is judged
ROUNDING = 0.051  # seconds; a label that was written with one decimal is still that label
LABEL_SHARE = 0.9


class Matched(NamedTuple):
    """An entry with the query that it answers."""

    entry: Entry
    query: Query
    duration: float


class FieldSelector:
    """Judges a file's fields by their names and by a sample of their values."""

    def __init__(self, path: Path, matched: Sequence[Matched], units: str | None) -> None:
        self.path, self.units = path, units
        self.names = tuple(dict.fromkeys(chain.from_iterable(each.entry.fields for each in matched)))
        self.fields = span_fields(self.names)
        self.sample = matched[:: len(matched) // SAMPLE + 1]
        # No model hits this many different labels exactly.
        self.many_labels = len({each.query.windows for each in self.sample}) >= MANY

    @property
    def saliency(self) -> str | None:
        """The field with predicted saliency, if there is one."""
        return next((name for name in self.names if {"pred", "saliency"} <= set(words_of(name))), None)

    def named(self, name: str) -> Field:
        """Return the field that the user names. A pair goes by either of its names, or by both as START/END."""
        keys = tuple(name.split("/"))
        for field in self.fields:
            stem = (half := span_end(field.keys[0])) and len(field.keys) == 2 and list(half[1])
            if name in (field.name, *field.keys) or stem == words_of(name):
                return field
        if len(keys) <= 2 and set(keys) <= set(self.names):
            return Field(keys, Kind.UNKNOWN)
        raise UserError(f"{self.path} has no field '{name}' for score.field. It has: {self._listing()}.")

    def select(self) -> list[Field]:
        """Return the prediction's field; several if entries differ in which they have; none beside saliency alone."""
        known = sorted(filter(self._is_candidate, self.fields), key=self._preference)
        if KEY_LABEL in self.names and "answers" in self.names:  # TimeLens' `timestamps` are parsed from these
            return known
        unknown = [field for field in self.fields if field.kind is Kind.UNKNOWN and self._holds_spans(field)]
        copies = [field for field in known + unknown if self._repeats_labels(field)]
        rivals = [field for field in unknown if field not in copies]
        fresh = [field for field in known if field not in copies]
        if any(field.kind < Kind.NEUTRAL for field in copies) and fresh + rivals:
            self._refuse_ambiguity(known + unknown, copies)
        if fresh:
            return self._among(fresh, rivals, copies)
        if self.saliency and not rivals and all(field.kind is Kind.NEUTRAL for field in known):
            return []
        if not known:
            raise UserError(
                f"{self.path} has no field that is known to hold predictions. It has: {self._listing()}. "
                f"Accepted: {ACCEPTED}, and similar names. Choose another with score.field=NAME."
            )
        if rivals:
            self._refuse_ambiguity(known + unknown, copies)
        if not self._may_be_perfect(known, copies):
            raise UserError(
                f"{self.path} repeats the labels in '{known[0].name}', and no other field is a known prediction. "
                f"It has: {self._listing()}. Choose the prediction with score.field=NAME, or with "
                f"score.field=START/END for two fields. score.field={known[0].name} scores the labels as an oracle."
            )
        return known[:1]

    def _is_candidate(self, field: Field) -> bool:
        """Go by the name, except that a `timestamp` or `segment` may also be a date or a number."""
        if field.kind is not Kind.NEUTRAL or len(field.keys) == 2 or "answer" in field.name.lower():
            return field.kind <= Kind.NEUTRAL
        scalars = all(isinstance(each.entry.fields.get(field.name), str | int | float) for each in self.sample)
        return not scalars or any(self._span(field, each, self.units) for each in self.sample)

    def _among(self, fresh: list[Field], rivals: list[Field], copies: list[Field]) -> list[Field]:
        """Choose among the fields that do not repeat the labels."""
        best, *others = fresh
        in_use = any(best.is_in(each.entry) for each in self.sample)
        apart = [field for field in others if in_use and not self._beside(best, field)]
        contested = [field for field in others if field not in apart]
        if best.name == OUR_FIELD:
            contested = []
        elif any(field.kind is Kind.PREDICTION for field in fresh):
            contested = [field for field in contested if field.kind < Kind.NEUTRAL]
        elif best.kind is Kind.NEUTRAL:
            contested += rivals
        if not all(self._agree(best, field) for field in contested):
            self._refuse_ambiguity([best, *contested, *copies], copies)
        return [best, *apart]

    def _may_be_perfect(self, known: list[Field], copies: list[Field]) -> bool:
        """Tell whether fields that equal the labels are believable as predictions."""
        if KEY_LABEL in self.names or any(field.kind is Kind.PREDICTION for field in known):
            return True
        others = (field for field in self.fields if field not in copies and field.name != self.saliency)
        if self.many_labels or any(field.kind is Kind.UNKNOWN or "pred" in field.name.lower() for field in others):
            return False
        entry = self.sample[0].entry
        is_text = len(known[0].keys) == 1 and isinstance(entry.fields.get(known[0].name), str)
        has_durations = find_columns(self.names, COLUMNS)["duration"]
        like_annotations = entry.video and entry.query and has_durations and KEY not in entry.fields
        return is_text or known[0].kind is Kind.OUTPUT or bool(known[0].score) or not like_annotations

    def _preference(self, field: Field) -> tuple[bool, Kind, bool, bool]:
        """Order fields: a model's own words come before a tool's reading of them, since the tools' parsers differ."""
        return field.name != OUR_FIELD, field.kind, "answer" not in field.name, field.name == "resps"

    def _span(self, field: Field, each: Matched, units: str | None) -> Span | None:
        return field.first_span(each.entry, seconds_per_unit(field.units or units, each.duration), each.query.text)

    def _holds_spans(self, field: Field) -> bool:
        return 2 * sum(bool(self._span(field, each, self.units)) for each in self.sample) >= len(self.sample)

    def _beside(self, a: Field, b: Field) -> bool:
        return any(a.is_in(each.entry) and b.is_in(each.entry) for each in self.sample)

    def _agree(self, a: Field, b: Field) -> bool:
        """Tell whether two fields are one prediction, such as an answer and the span that a tool read from it."""
        spans = [(self._span(a, each, self.units), self._span(b, each, self.units)) for each in self.sample]
        same = [self._equal(first, second) for first, second in spans if first or second]
        return sum(same) >= LABEL_SHARE * len(same)

    def _repeats_labels(self, field: Field) -> bool:
        present = [each for each in self.sample if field.is_in(each.entry)]
        tolerated = int((1 - LABEL_SHARE) * len(present) + 0.01)
        for units in {self.units, None, *(("ms", "percent", "fraction") if self.many_labels else ())}:
            others = (each for each in present if not self._is_label(self._span(field, each, units), each))
            if present and next(islice(others, tolerated, None), None) is None:
                return True
        return False

    def _is_label(self, span: Span | None, each: Matched) -> bool:
        clipped = [(max(start, 0), min(end, each.duration)) for start, end in each.query.windows]
        return any(self._equal(span, label) for label in (*each.query.windows, *clipped))

    def _equal(self, a: Span | None, b: Span | None) -> bool:
        """Compare two spans up to rounding: to whole seconds too, if the sample is large enough to tell."""
        if a is None or b is None:
            return False
        whole = self.many_labels and any(start % 1 == end % 1 == 0 for start, end in (a, b))
        return max(abs(a[0] - b[0]), abs(a[1] - b[1])) < (1 if whole else ROUNDING)

    def _listing(self) -> str:
        return f"{', '.join(name for name in self.names if not name.startswith('(')):.500}"

    def _refuse_ambiguity(self, candidates: list[Field], copies: list[Field]) -> NoReturn:
        listed = (
            f"'{field.name}'" + (" (which repeats the labels)" if field in copies else "") for field in candidates
        )
        raise UserError(
            f"{self.path}: it is unclear which field is the prediction: {' or '.join(listed)}. "
            "Choose one with score.field=NAME."
        )

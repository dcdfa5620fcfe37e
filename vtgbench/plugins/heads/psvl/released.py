"""The two files that PSVL's authors released: pseudo-labels, and test sentences reduced to verbs and nouns."""

from pathlib import Path
from typing import Any, NamedTuple

from vtgbench.api import Span, split_words
from vtgbench.api.files import read_text
from vtgbench.io.documents import list_of, read_records, reading, text_of
from vtgbench.io.ids import bare_id
from vtgbench.io.times import seconds


class Label(NamedTuple):
    """One of the authors' pseudo-labels."""

    video: str
    span: Span  # fractions of the duration
    words: list[str]


def _words(record: dict[str, Any]) -> list[str]:
    """Return a record's tokens. One such as "paper towels" stays one word."""
    tokens = [split_words(text_of(token, "token")) for token in list_of(record["tokens"], "tokens")]
    return ["-".join(word for word in words if word[0].isalnum()) or words[0] for words in tokens]


def read_labels(path: Path) -> list[Label]:
    """Read the authors' pseudo-labels."""
    labels = []
    for place, record in read_records(path, read_text(path)):
        with reading(path, place):
            times = [seconds(time) for time in list_of(record["timestamp"], "timestamp")]
            if len(times) != 2 or not 0 <= times[0] < times[1] <= 1:
                raise ValueError("'timestamp' should be a start and an end, as fractions of the duration")
            labels.append(Label(bare_id(text_of(record["vid"], "vid")), (times[0], times[1]), _words(record)))
    return labels


def read_reductions(path: Path) -> dict[tuple[str, ...], list[str]]:
    """Read the authors' test file: map each sentence's words to its verbs and nouns."""
    reductions = {}
    for place, record in read_records(path, read_text(path)):
        with reading(path, place):
            reductions[tuple(split_words(text_of(record["sentence"], "sentence")))] = _words(record)
    return reductions
